"""The options of `recorder annotate` for shards, worker processes and SLURM."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from recorder.errors import RecorderError
from recorder.extras import require_extra

from .values import UserPath

if TYPE_CHECKING:
    from recorder.annotate.cluster.job import ScoringJob

_ARRAY_SIZE = 8
_RECORDER = (sys.executable, "-c", "from recorder.apps.main import main; main()")
_FOLDER = UserPath(file_okay=False)
_SLURM_NAMES = ("partition", "cpus_per_task", "mem_per_cpu", "time", "job_name")
_NAMES = ("workers", "stage", "shard_dir", "logs_dir", "slurm", *_SLURM_NAMES)
_OPTIONS = (
    click.option("--workers", type=click.IntRange(1), metavar="N", help="Score in N processes, or N SLURM tasks."),
    click.option("--stage", type=click.Choice(["compute", "aggregate"]), help="Only compute or only merge shards."),
    click.option("--shard-dir", type=_FOLDER, help="Where shards are kept.  [default: beside the dataset]"),
    click.option("--logs-dir", type=_FOLDER, help="Where workers write logs.  [default: beside the dataset]"),
    click.option("--slurm", is_flag=True, help=f"Submit a job array ({_ARRAY_SIZE} tasks by default) and a merge job."),
    click.option("--partition", help="SLURM partition.  [default: the cluster's]"),
    click.option("--cpus-per-task", type=click.IntRange(1), default=2, show_default=True, help="SLURM CPUs."),
    click.option("--mem-per-cpu", default="2G", metavar="SIZE", show_default=True, help="SLURM memory."),
    click.option("--time", default="04:00:00", show_default=True, help="SLURM time limit of each task."),
    click.option("--job-name", default="annotate", show_default=True, help="SLURM job name."),
)


def distribution_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds these options to the command, and passes them to it as one argument, `distribution`."""

    @wraps(command)
    def with_distribution(**given: Any) -> None:
        from recorder.annotate.cluster.distribution import Distribution

        own = {name: given.pop(name) for name in _NAMES}
        slurm, stage = own["slurm"], own["stage"]
        require_flag(slurm, "--slurm", *_SLURM_NAMES)
        workers = own["workers"] or (_ARRAY_SIZE if slurm else 1)
        if slurm or (workers > 1 and stage != "aggregate"):
            require_extra("cluster", "datatrove")
        if slurm and not shutil.which("sbatch"):
            raise RecorderError("--slurm needs sbatch, which was not found. Run on a login node, or use --workers.")
        sbatch = {name.replace("_", "-"): own[name] or None for name in _SLURM_NAMES} if slurm else None
        command(distribution=Distribution(workers, stage, own["shard_dir"], own["logs_dir"], sbatch), **given)

    for option in reversed(_OPTIONS):
        with_distribution = option(with_distribution)
    return with_distribution


def require_flag(given: object, flag: str, *dependants: str) -> None:
    for name in dependants:
        if not given and _was_given(name):
            raise click.UsageError(f"--{name.replace('_', '-')} has no effect without {flag}.")


def _was_given(name: str | None) -> bool:
    return click.get_current_context().get_parameter_source(name or "") is ParameterSource.COMMANDLINE


def merge_command(job: ScoringJob) -> list[str]:
    """Rebuilds the current command line, with --stage=aggregate."""
    context, words = click.get_current_context(), ["--stage=aggregate", f"--shard-dir={job.shard_dir}"]
    values = context.params | {"reward_model_path": job.settings.reward_model_path}
    for option in context.command.params:
        if isinstance(option, click.Option) and _was_given(option.name) and option.name not in _NAMES:
            value = values[option.name or ""]
            if option.is_flag:
                words.append((option.opts if value == option.flag_value else option.secondary_opts)[0])
            else:
                words.append(f"{option.opts[0]}={','.join(value) if isinstance(value, list) else value}")
    return [*_RECORDER, "annotate", str(job.root), *words]
