from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from recorder.errors import DatasetError
from recorder.extras import require_extra

from .common import options
from .common.cluster import ARRAY_SIZE, RECORDER, SBATCH_OPTIONS, require_flag, sbatch_options, slurm_options, was_given
from .common.printing import progress, say, tell
from .common.values import PATH, UserPath, user_path
from .push import push_dataset, require_hub

if TYPE_CHECKING:
    from recorder.annotate.cluster.job import ScoringJob

_FOLDER = UserPath(file_okay=False)
_CLUSTER_OPTIONS = ("workers", "stage", "shard_dir", "logs_dir", "slurm", *SBATCH_OPTIONS)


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
@click.option(
    "--head-mode",
    type=click.Choice(["sparse", "dense", "both"]),
    default="sparse",
    show_default=True,
    help="Which of the SARM model's heads gives the scores.",
)
@click.option("--device", help="Where the model runs, such as cuda or cpu.  [default: a GPU if there is one]")
@click.option("--stride", type=click.IntRange(1), default=1, metavar="N", help="Run the model on every Nth frame.")
@click.option("--workers", type=click.IntRange(1), metavar="N", help="Score in N processes, or N SLURM tasks.")
@click.option("--stage", type=click.Choice(["compute", "aggregate"]), help="Only compute or only merge shards.")
@click.option("--shard-dir", type=_FOLDER, help="Where shards are kept.  [default: beside the dataset]")
@click.option("--logs-dir", type=_FOLDER, help="Where workers write logs.  [default: beside the dataset]")
@slurm_options("annotate")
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
    workers = given["workers"] or (ARRAY_SIZE if slurm else 1)
    sbatch = sbatch_options(given)
    if workers > 1 and stage != "aggregate":
        require_extra("cluster", "datatrove")
    subtasks = [check_text(name, "A subtask") for name in given["subtasks"]]
    settings = AnnotationSettings.model_validate(given | {"subtasks": subtasks})
    if settings.subtasks and settings.reward_model_path is not None:
        raise click.UsageError("A reward model does not label subtasks. Give --subtasks in a run without the model.")
    require_flag(push_to_hub, "--push-to-hub", "public")
    require_flag(settings.reward_model_path, "--reward-model-path", "head_mode", "device", "stride")
    if (model := settings.reward_model_path) is not None:
        scoring = () if stage == "aggregate" else ("lerobot", "transformers", "faker")
        require_extra("sarm", *scoring)
        if not Path(model).exists():
            require_extra("hub", "huggingface_hub")
    if push_to_hub:
        _check_hub_id(repo_id, "--push-to-hub needs --repo-id.")
    folder = folder or _pull(_check_hub_id(repo_id, "Name a dataset's folder, or give --repo-id to pull one."))
    run = AnnotationRun(folder, settings, tell, workers, stage, given["shard_dir"], given["logs_dir"])
    if sbatch:
        run.submit(sbatch, _merge_command)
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


def _merge_command(job: "ScoringJob") -> list[str]:
    """Rebuilds the current command line, with --stage=aggregate."""
    context, words = click.get_current_context(), ["--stage=aggregate", f"--shard-dir={job.shard_dir}"]
    values = context.params | {"reward_model_path": job.settings.reward_model_path}
    for option in context.command.params:
        if isinstance(option, click.Option) and was_given(option.name) and option.name not in _CLUSTER_OPTIONS:
            flag, value = option.opts[0], values[option.name or ""]
            words.append(flag if option.is_flag else f"{flag}={','.join(value) if isinstance(value, list) else value}")
    return [*RECORDER, "annotate", str(job.root), *words]
