from pathlib import Path

import click

from .common import episodes as typed
from .common import options
from .common.printing import say


@click.command()
@options.folder
@typed.argument
@click.option("--task", required=True, help="The new task, in words.")
def relabel(folder: Path, episodes: tuple[str, ...], task: str) -> None:
    """Change the task of episodes. Their numbers do not change.

    An EPISODE is a number, a range such as 3-7, or an id. An id may name a discarded episode.
    """
    count = typed.edit(folder, episodes, lambda chosen: {"relabel": {episode.id: task for episode in chosen}})
    say(f"Relabelled {count}.")
