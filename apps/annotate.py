import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from recorder.errors import DatasetError, RecorderError
from recorder.extras import require_extra

from .common import options
from .common.printing import progress, say, tell
from .common.values import PATH, UserPath, user_path
from .push import push_dataset, require_hub

if TYPE_CHECKING:
    from recorder.annotate.cluster.job import ScoringJob

_ARRAY_SIZE = 8
_FOLDER = UserPath(file_okay=False)
_SBATCH_OPTIONS = ("partition", "cpus_per_task", "mem_per_cpu", "time", "job_name")
_CLUSTER_OPTIONS = ("workers", "stage", "shard_dir", "logs_dir", "slurm", *_SBATCH_OPTIONS)


@click.command()
@click.argument("folder", metavar="[DIR]", required=False, type=PATH)
@options.subtasks
@click.option("--repo-id", metavar="OWNER/NAME", help="The dataset's id.  [default: the last used, or local/DIR]")
@click.option("--push-to-hub", is_flag=True, help="Then upload the dataset to --repo-id.")
@click.option("--public", is_flag=True, help="With --push-to-hub: make the dataset public.")
@click.option("--yes", "-y", is_flag=True, help="With --push-to-hub: do not confirm.")
@click.option(
    "--reward-model-path",
    metavar="MODEL",
    type=click.Path(),
    callback=lambda _context, _option, text: None if text is None else user_path(text),
    help="A SARM model: a folder or a Hub id.",
)
@click.option("--head-mode", type=click.Choice(["sparse", "dense", "both"]), default="sparse", show_default=True)
@click.option("--device", help="Where the model runs, such as cuda or cpu.  [default: a GPU if there is one]")
@click.option("--stride", type=click.IntRange(1), default=1, metavar="N", help="Run the model on every Nth frame.")
@click.option("--workers", type=click.IntRange(1), metavar="N", help="Score in N processes, or N SLURM tasks.")
@click.option("--stage", type=click.Choice(["compute", "aggregate"]), help="Only compute or only merge shards.")
@click.option("--shard-dir", type=_FOLDER, help="Where shards are kept.  [default: beside the dataset]")
@click.option("--logs-dir", type=_FOLDER, help="Where workers write logs.  [default: beside the dataset]")
@click.option("--slurm", is_flag=True, help=f"Submit a job array ({_ARRAY_SIZE} tasks by default) and a merge job.")
@click.option("--partition", help="SLURM partition.  [default: the cluster's]")
@click.option("--cpus-per-task", type=click.IntRange(1), default=2, show_default=True, help="SLURM CPUs.")
@click.option("--mem-per-cpu", default="2G", metavar="SIZE", show_default=True, help="SLURM memory.")
@click.option("--time", default="04:00:00", show_default=True, help="SLURM time limit of each task.")
@click.option("--job-name", default="annotate", show_default=True, help="SLURM job name.")
def annotate(
    folder: Path | None, repo_id: str | None, push_to_hub: bool, public: bool, yes: bool, **given: Any
) -> None:
    """Label each frame with its task's progress, and each episode with subtasks, idle spans and a rank.

    With --repo-id and no DIR, the dataset is first downloaded into a folder called NAME.
    """
    from recorder.annotate.run import AnnotationRun
    from recorder.annotate.scorer import AnnotationSettings
    from recorder.meta.text_checks import check_text

    slurm, stage = given["slurm"], given["stage"]
    workers = given["workers"] or (_ARRAY_SIZE if slurm else 1)
    _require_flag(slurm, "--slurm", *_SBATCH_OPTIONS)
    if slurm or (workers > 1 and stage != "aggregate"):
        require_extra("cluster", "datatrove")
    if slurm and not shutil.which("sbatch"):
        raise RecorderError("--slurm needs sbatch, which was not found. Run on a login node, or use --workers.")
    subtasks = [check_text(name, "A subtask") for name in given["subtasks"]]
    settings = AnnotationSettings.model_validate(given | {"subtasks": subtasks})
    if settings.subtasks and settings.reward_model_path is not None:
        raise click.UsageError("A reward model does not label subtasks. Give --subtasks in a run without the model.")
    _require_flag(push_to_hub, "--push-to-hub", "public")
    _require_flag(settings.reward_model_path, "--reward-model-path", "head_mode", "device", "stride")
    if (model := settings.reward_model_path) is not None:
        scoring = () if stage == "aggregate" else ("lerobot", "transformers", "faker")
        require_extra("sarm", *scoring)
        if not Path(model).exists():
            require_extra("hub", "huggingface_hub")
    if push_to_hub:
        _check_hub_id(repo_id, "--push-to-hub needs --repo-id.")
    folder = folder or _pull(_check_hub_id(repo_id, "Name a dataset's folder, or give --repo-id to pull one."))
    run = AnnotationRun(folder, settings, tell, workers, stage, given["shard_dir"], given["logs_dir"])
    if slurm:
        run.submit({name.replace("_", "-"): given[name] or None for name in _SBATCH_OPTIONS}, _merge_command)
        return
    with progress("Scoring") as report:
        run.compute(report)
    if stage == "compute":
        return
    with progress("Merging" if run.uses_shards else "Scoring") as report:
        summary = run.write(repo_id, report)
    say(*summary)
    if push_to_hub and repo_id:
        push_dataset(folder, repo_id, public=public, yes=yes)


def _check_hub_id(repo_id: str | None, if_missing: str) -> str:
    if repo_id is None:
        raise click.UsageError(if_missing)
    require_hub()
    from recorder.dataset.hub.remote import check_id

    check_id(repo_id)
    return repo_id


def _pull(repo_id: str) -> Path:
    from recorder.dataset import hub

    folder = Path(repo_id.partition("/")[2])
    tell(f"Pulling {repo_id} into {folder.resolve()}")
    try:
        with progress("Fetching files") as report:
            hub.pull(repo_id, folder, progress=report)
    except DatasetError as error:
        raise DatasetError(f"{error} To annotate the local copy, run: recorder annotate {folder} ...") from None
    return folder


def _require_flag(given: object, flag: str, *dependants: str) -> None:
    for name in dependants:
        if not given and _was_given(name):
            raise click.UsageError(f"--{name.replace('_', '-')} has no effect without {flag}.")


def _was_given(name: str | None) -> bool:
    return click.get_current_context().get_parameter_source(name or "") is ParameterSource.COMMANDLINE


def _merge_command(job: "ScoringJob") -> list[str]:
    """Rebuilds the current command line, with --stage=aggregate."""
    context, words = click.get_current_context(), ["--stage=aggregate", f"--shard-dir={job.shard_dir}"]
    values = context.params | {"reward_model_path": job.settings.reward_model_path}
    for option in context.command.params:
        if isinstance(option, click.Option) and _was_given(option.name) and option.name not in _CLUSTER_OPTIONS:
            flag, value = option.opts[0], values[option.name or ""]
            words.append(flag if option.is_flag else f"{flag}={','.join(value) if isinstance(value, list) else value}")
    return [sys.executable, "-c", "from recorder.apps.main import main; main()", "annotate", str(job.root), *words]
