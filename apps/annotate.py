from pathlib import Path
from typing import Any

import click

from . import annotate_scale, options
from .progress import progress, tell


@click.command()
@options.folder
@options.subtasks
@click.option("--repo-id", metavar="OWNER/NAME", help="The dataset's name in training.")
@click.option("--reward-model-path", metavar="MODEL", help="Score with this SARM model: a folder or a Hub id.")
@click.option("--head-mode", type=click.Choice(["sparse", "dense", "both"]), default="sparse", show_default=True)
@click.option("--device", help="Where the model runs, such as cuda or cpu.  [default: the best there is]")
@click.option("--stride", type=click.IntRange(1), default=1, metavar="N", help="The model scores every Nth frame.")
@annotate_scale.options
def annotate(folder: Path, repo_id: str | None, scale: annotate_scale.Scale, **chosen: Any) -> None:
    """Label each frame with its task's progress, and each episode with subtasks, idle spans and a rank."""
    from recorder.annotate.here import ScoredHere
    from recorder.annotate.output import write_results
    from recorder.annotate.settings import Settings, make_scorer
    from recorder.dataset.edit import editing

    settings = Settings(**chosen)
    if not scale.compute(folder, settings):
        return
    with editing(folder, tell) as editor, progress("Scoring") as report:
        repo_id = repo_id or f"local/{editor.dataset.root.name}"
        scorer = make_scorer(editor.dataset, settings)
        results = scale.merged(editor.dataset, scorer, settings) or ScoredHere(editor.dataset, scorer, report)
        write_results(editor, results, scorer, settings, repo_id)
