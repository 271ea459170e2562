"""The options that spread a command over processes, or over a SLURM cluster."""

import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from recorder.errors import RecorderError
from recorder.extras import require_extra

from .printing import tell

if TYPE_CHECKING:
    from recorder.cluster.job import Job

ARRAY_SIZE = 8
SBATCH_OPTIONS = ("partition", "cpus_per_task", "mem_per_cpu", "time", "job_name")
RECORDER = (sys.executable, "-c", "from recorder.apps.main import main; main()")

Command = Callable[..., None]


def slurm_options(job_name: str) -> Callable[[Command], Command]:
    about = f"Submit a job array ({ARRAY_SIZE} tasks by default) and a merge job."
    options = [
        click.option("--slurm", is_flag=True, help=about),
        click.option("--partition", help="SLURM partition.  [default: the cluster's]"),
        click.option(
            "--cpus-per-task", type=click.IntRange(1), default=2, show_default=True, help="CPUs for each SLURM task."
        ),
        click.option(
            "--mem-per-cpu", default="2G", metavar="SIZE", show_default=True, help="SLURM memory for each CPU."
        ),
        click.option("--time", default="04:00:00", show_default=True, help="SLURM time limit of each task."),
        click.option("--job-name", default=job_name, show_default=True, help="SLURM job name."),
    ]

    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def worker_options(job_name: str) -> Callable[[Command], Command]:
    """For a command whose merge job is the same command again. Give their values to `WorkerChoice`."""
    about = "Use N processes, or N SLURM tasks.  [default: one for each core]"
    workers = click.option("--workers", type=click.IntRange(1), metavar="N", help=about)
    merging = click.option("--merge-job", is_flag=True, hidden=True)
    return lambda command: workers(slurm_options(job_name)(merging(command)))


def sbatch_options(given: Mapping[str, Any]) -> dict[str, object] | None:
    """None without --slurm."""
    require_flag(given["slurm"], "--slurm", *SBATCH_OPTIONS)
    if not given["slurm"]:
        return None
    require_extra("cluster", "datatrove")
    if not shutil.which("sbatch"):
        raise RecorderError("--slurm needs sbatch, which was not found. Run on a login node, or use --workers.")
    return {name.replace("_", "-"): given[name] or None for name in SBATCH_OPTIONS}


class WorkerChoice:
    def __init__(self, given: Mapping[str, Any]) -> None:
        from recorder.cluster.job import cores

        self.sbatch = None if given["merge_job"] else sbatch_options(given)
        self.count: int = (
            cores() if given["merge_job"] else given["workers"] or (ARRAY_SIZE if self.sbatch else cores())
        )

    def submit(self, job: "Job", more_arguments: Sequence[str] = ()) -> None:
        from recorder.cluster.executors import submit

        name, *arguments = sys.argv[1:]
        submit(job, self.sbatch or {}, [*RECORDER, name, "--merge-job", *more_arguments, *arguments], tell, Path.cwd())


def require_flag(given: object, flag: str, *dependants: str) -> None:
    for name in dependants:
        if not given and was_given(name):
            raise click.UsageError(f"--{name.replace('_', '-')} has no effect without {flag}.")


def was_given(name: str | None) -> bool:
    return click.get_current_context().get_parameter_source(name or "") is ParameterSource.COMMANDLINE
