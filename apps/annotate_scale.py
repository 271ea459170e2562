"""The options of `recorder annotate` that keep results as shards, and spread the scoring over processes or nodes."""

from __future__ import annotations

import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from recorder.errors import InputError, RecorderError

from .extras import require_extra
from .progress import progress, tell

if TYPE_CHECKING:
    from recorder.annotate.job import Job
    from recorder.annotate.scorer import Result, Scorer
    from recorder.annotate.settings import Settings
    from recorder.dataset.reader import Dataset

_ARRAY_SIZE = 8
_RECORDER = (sys.executable, "-c", "from recorder.apps.main import main; main()")
_FOLDER = click.Path(file_okay=False, path_type=Path)
_OF_SLURM = ("partition", "cpus_per_task", "mem_per_cpu", "time", "job_name")
_OF_SARM = ("head_mode", "device", "stride")
_OPTIONS = (
    click.option("--workers", type=click.IntRange(1), metavar="N", help="Score in N processes, or N SLURM tasks."),
    click.option("--stage", type=click.Choice(["compute", "aggregate"]), help="Only make shards, or only merge them."),
    click.option("--shard-dir", type=_FOLDER, help="Where shards are kept.  [default: beside the dataset]"),
    click.option("--logs-dir", type=_FOLDER, help="Where workers write logs.  [default: beside the dataset]"),
    click.option("--slurm", is_flag=True, help=f"Submit a job array ({_ARRAY_SIZE} tasks by default) and a merge job."),
    click.option("--partition", help="For SLURM.  [default: the cluster's]"),
    click.option("--cpus-per-task", type=click.IntRange(1), default=2, show_default=True, help="For SLURM."),
    click.option("--mem-per-cpu", default="2G", metavar="SIZE", show_default=True, help="For SLURM."),
    click.option("--time", default="04:00:00", show_default=True, help="For SLURM: each task's limit."),
    click.option("--job-name", default="annotate", show_default=True, help="For SLURM."),
)


@dataclass(frozen=True)
class Scale:
    workers: int | None
    stage: str | None
    shard_dir: Path | None
    logs_dir: Path | None
    slurm: bool
    partition: str | None
    cpus_per_task: int
    mem_per_cpu: str
    time: str
    job_name: str

    def compute(self, folder: Path, settings: Settings) -> bool:
        """Makes the shards, if this run has any, without holding the dataset. True if the results are to be written."""
        if not self._uses_shards(settings):
            return True
        from recorder.annotate.settings import make_scorer
        from recorder.annotate.shards import Shards
        from recorder.dataset.reader import Dataset

        with Dataset(folder) as dataset:
            shard_dir = self._shard_dir(dataset, settings)
            if self.stage == "aggregate" and not self.slurm:
                return True
            shards = Shards(shard_dir, dataset, make_scorer(dataset, settings))
            to_do = [] if self.stage == "aggregate" else shards.to_do()
            if self.stage != "aggregate":
                tell(f"{len(to_do)} of {len(dataset)} episodes need scoring. Shards are in {shard_dir}")
            if not self.slurm and (self.workers or 1) == 1:
                with progress("Scoring") as report:
                    for done, episode in enumerate(to_do, 1):
                        shards.compute(episode)
                        report(done, len(to_do))
            elif self.slurm or to_do:
                from recorder.annotate.job import Job, share_out

                shares, logs = share_out(to_do, self.workers or _ARRAY_SIZE), self._new_logs(dataset)
                portable = settings.model_copy(update={"reward_model_path": _anywhere(settings.reward_model_path)})
                self._run(Job(root=dataset.root, settings=portable, shard_dir=shard_dir, logs=logs, shares=shares))
        return self.stage != "compute" and not self.slurm

    def merged(self, dataset: Dataset, scorer: Scorer, settings: Settings) -> Mapping[str, Result] | None:
        """None if this run has no shards."""
        from recorder.annotate.shards import Shards

        if not self._uses_shards(settings):
            return None
        return Shards(self._shard_dir(dataset, settings), dataset, scorer).merged()

    def _uses_shards(self, settings: Settings) -> bool:
        """A model's work is always worth keeping."""
        return any((settings.reward_model_path, (self.workers or 1) > 1, self.stage, self.shard_dir, self.slurm))

    def _shard_dir(self, dataset: Dataset, settings: Settings) -> Path:
        return _place(self.shard_dir, dataset, f"shards/{settings.score_name}")

    def _new_logs(self, dataset: Dataset) -> Path:
        (logs := _place(self.logs_dir, dataset, "logs")).mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=logs))

    def _run(self, job: Job) -> None:
        from recorder.annotate import executors

        if not self.slurm:
            with progress("Scoring") as report:
                return executors.run_here(job, report)
        sbatch, array = {name.replace("_", "-"): getattr(self, name) or None for name in _OF_SLURM}, None
        if job.shares:
            gpus = 1 if (job.settings.device or "").startswith("cuda") else None
            array = executors.submit_array(job, sbatch | {"gpus": gpus})
            tell(f"Submitted job {array}, an array of {len(job.shares)}. Its logs are in {job.logs}")
        if self.stage != "compute":
            sbatch["job-name"] = f"{self.job_name}-merge"
            merge = executors.submit_merge(_merge_command(job), job.logs / "merge", sbatch, array)
            tell(f"Submitted job {merge}, which merges. Its summary or error will be in {job.logs / 'merge'}")
        return None


def options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command all of them as one argument, `scale`."""

    @wraps(command)
    def with_scale(**given: Any) -> None:
        scale = Scale(**{field.name: given.pop(field.name) for field in fields(Scale)})
        _require(given["reward_model_path"], "--reward-model-path", _OF_SARM)
        _require(scale.slurm, "--slurm", _OF_SLURM)
        if given["reward_model_path"] is not None:
            merging = scale.stage == "aggregate"
            require_extra("sarm", *(() if merging else ("lerobot", "transformers", "faker")), python="3.12")
            if not Path(given["reward_model_path"]).expanduser().exists():
                require_extra("hub", "huggingface_hub")
        if scale.slurm or ((scale.workers or 1) > 1 and scale.stage != "aggregate"):
            require_extra("cluster", "datatrove")
        if scale.slurm and not shutil.which("sbatch"):
            raise RecorderError("--slurm needs sbatch, which is not here. Run it on a login node, or use --workers.")
        command(scale=scale, **given)

    for option in reversed(_OPTIONS):
        with_scale = option(with_scale)
    return with_scale


def _typed(name: str | None) -> bool:
    return click.get_current_context().get_parameter_source(name or "") is ParameterSource.COMMANDLINE


def _require(given: object, flag: str, dependants: tuple[str, ...]) -> None:
    for name in dependants:
        if not given and _typed(name):
            raise click.UsageError(f"--{name.replace('_', '-')} has no effect without {flag}.")


def _place(chosen: Path | None, dataset: Dataset, default: str) -> Path:
    from recorder.annotate.shards import work_folder

    folder = chosen.expanduser().resolve() if chosen else work_folder(dataset) / default
    if any(folder.is_relative_to(dataset.root / name) for name in ("data", "videos", "meta", ".recorder")):
        raise InputError(f"Files in {folder} would be taken for the dataset's own. Choose a folder outside it.")
    return folder


def _anywhere(model: str | None) -> str | None:
    """As a process in another working folder must name it."""
    return str(Path(model).expanduser().resolve()) if model and Path(model).expanduser().exists() else model


def _merge_command(job: Job) -> list[str]:
    """This very command, for its second half."""
    context, words = click.get_current_context(), ["--stage=aggregate", f"--shard-dir={job.shard_dir}"]
    values = context.params | {"reward_model_path": job.settings.reward_model_path}
    ours = {field.name for field in fields(Scale)}
    for option in context.command.params:
        if isinstance(option, click.Option) and _typed(option.name) and option.name not in ours:
            value = values[option.name or ""]
            if option.is_flag:
                words.append((option.opts if value == option.flag_value else option.secondary_opts)[0])
            else:
                words.append(f"{option.opts[0]}={','.join(value) if isinstance(value, list) else value}")
    return [*_RECORDER, "annotate", str(job.root), *words]
