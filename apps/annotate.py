from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from recorder.errors import DatasetError
from recorder.extras import require_extra

from .common import annotate_options, options
from .common.printing import say, tell
from .common.progress import progress
from .common.values import PATH, user_path
from .push import push_dataset, require_hub

if TYPE_CHECKING:
    from recorder.annotate.cluster.distribution import Distribution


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
@annotate_options.distribution_options
def annotate(
    folder: Path | None,
    repo_id: str | None,
    push_to_hub: bool,
    public: bool,
    yes: bool,
    distribution: "Distribution",
    **chosen: Any,
) -> None:
    """Label each frame with its task's progress, and each episode with subtasks, idle spans and a rank.

    With --repo-id and no DIR, the dataset is first downloaded into a folder called NAME.
    """
    from recorder.annotate.run import AnnotationRun
    from recorder.annotate.settings import AnnotationSettings
    from recorder.meta.text_checks import check_text

    settings = AnnotationSettings.model_validate(
        chosen | {"subtasks": [check_text(name, "A subtask") for name in chosen["subtasks"]]}
    )
    if settings.subtasks and settings.reward_model_path is not None:
        raise click.UsageError("A reward model does not label subtasks. Give --subtasks in a run without the model.")
    annotate_options.require_flag(push_to_hub, "--push-to-hub", "public")
    annotate_options.require_flag(settings.reward_model_path, "--reward-model-path", "head_mode", "device", "stride")
    if (model := settings.reward_model_path) is not None:
        scoring = () if distribution.stage == "aggregate" else ("lerobot", "transformers", "faker")
        require_extra("sarm", *scoring, python="3.12")
        if not Path(model).exists():
            require_extra("hub", "huggingface_hub")
    if push_to_hub:
        _check_hub_id(repo_id, "--push-to-hub needs --repo-id.")
    folder = folder or _pulled(_check_hub_id(repo_id, "Name a dataset's folder, or give --repo-id to pull one."))
    run = AnnotationRun(folder, settings, distribution, tell)
    if distribution.sbatch:
        run.submit(distribution.sbatch, annotate_options.merge_command)
        return
    with progress("Scoring") as report:
        run.compute(report)
    if distribution.stage == "compute":
        return
    with progress("Merging" if distribution.uses_shards(settings) else "Scoring") as report:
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


def _pulled(repo_id: str) -> Path:
    from recorder.dataset import hub

    folder = Path(repo_id.partition("/")[2])
    tell(f"Pulling {repo_id} into {folder.resolve()}")
    try:
        with progress("Fetching files") as report:
            hub.pull(repo_id, folder, progress=report)
    except DatasetError as error:
        raise DatasetError(f"{error} To annotate the local copy, run: recorder annotate {folder} ...") from None
    return folder
