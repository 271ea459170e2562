from pathlib import Path

import click

from recorder.text import counted

from .common import options
from .common.printing import progress, say, tell
from .push import require_hub


@click.command()
@click.argument("repo_id")
@options.folder
@click.option("--revision", help="A branch, tag or commit.  [default: the last finished push]")
def pull(repo_id: str, folder: Path, revision: str | None) -> None:
    """Download a dataset from the Hugging Face Hub.

    REPO_ID is OWNER/NAME. DIR must be new or empty. To resume an interrupted download, run the command again.
    """
    require_hub()
    from recorder.dataset import hub

    with progress("Fetching files") as report:
        info = hub.pull(repo_id, folder, revision=revision, progress=report, tell=tell)
    say(f"{folder} holds {repo_id}: {counted(info.total_episodes, 'episode')}.")
