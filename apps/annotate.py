from pathlib import Path
from typing import Any

import click

from recorder.errors import DatasetError, InputError
from recorder.text import printable

from . import annotate_scale, options
from .progress import progress, tell
from .push import push_dataset, require_hub


@click.command()
@click.argument("folder", metavar="DIR", required=False, type=click.Path(path_type=Path))
@options.subtasks
@click.option("--repo-id", metavar="OWNER/NAME", help="Its name in training.  [default: as last time, or local/DIR]")
@click.option("--push-to-hub", is_flag=True, help="Then upload the dataset to --repo-id.")
@click.option("--public", is_flag=True, help="With --push-to-hub: let everyone see it.")
@click.option("--yes", "-y", is_flag=True, help="With --push-to-hub: do not ask.")
@click.option("--reward-model-path", metavar="MODEL", help="Score with this SARM model: a folder or a Hub id.")
@click.option("--head-mode", type=click.Choice(["sparse", "dense", "both"]), default="sparse", show_default=True)
@click.option("--device", help="Where the model runs, such as cuda or cpu.  [default: the best there is]")
@click.option("--stride", type=click.IntRange(1), default=1, metavar="N", help="The model scores every Nth frame.")
@annotate_scale.options
def annotate(
    folder: Path | None,
    repo_id: str | None,
    push_to_hub: bool,
    public: bool,
    yes: bool,
    scale: annotate_scale.Scale,
    **chosen: Any,
) -> None:
    """Label each frame with its task's progress, and each episode with subtasks, idle spans and a rank.

    With --repo-id and no DIR, it first pulls that dataset into a folder of its NAME.
    """
    from recorder.annotate.here import ScoredHere
    from recorder.annotate.output import usual_repo_id, write_results
    from recorder.annotate.settings import Settings, make_scorer
    from recorder.annotate.summary import summary
    from recorder.dataset.edit import editing
    from recorder.meta.text import check_text

    settings = Settings.model_validate(
        chosen | {"subtasks": [check_text(name, "A subtask") for name in chosen["subtasks"]]}
    )
    if settings.subtasks and settings.reward_model_path is not None:
        raise click.UsageError("A reward model only scores. Give --subtasks in a run without it.")
    if public and not push_to_hub:
        raise click.UsageError("--public has no effect without --push-to-hub.")
    if push_to_hub:
        _check_hub_id(repo_id, "--push-to-hub needs --repo-id.")
    folder = folder or _pulled(_check_hub_id(repo_id, "Name a dataset's folder, or give --repo-id to pull one."))
    if not scale.compute(folder, settings):
        return
    with editing(folder, tell) as editor:
        dataset = editor.dataset
        if not len(dataset):
            raise InputError(f"{dataset.root} has no episodes to annotate. Record some first.")
        repo_id, scorer = repo_id or usual_repo_id(dataset), make_scorer(dataset, settings)
        with progress("Scoring") as report:
            results = scale.merged(dataset, scorer, settings) or ScoredHere(dataset, scorer, report)
            write_results(editor, results, scorer, settings, repo_id, tell)
        for line in summary(editor.dataset, settings, list(scorer.describe()), repo_id):
            click.echo(printable(line))
    if push_to_hub:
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
        raise DatasetError(f"{error} To annotate what is there now, name it: recorder annotate {folder} ...") from None
    return folder
