from pathlib import Path

import click

from .common import episodes as typed
from .common import options
from .common.printing import say, tell
from .common.progress import progress


@click.command()
@options.folder
@typed.argument
@click.option("--task", required=True, help="The new task, in words.")
def relabel(folder: Path, episodes: tuple[str, ...], task: str) -> None:
    """Change the task of episodes. Their numbers do not change.

    An EPISODE is a number, a range such as 3-7, or an id. An id may name a discarded episode.
    """
    from recorder.dataset.edit.editor import editing

    names = typed.resolve(folder, episodes)
    with editing(folder, tell) as editor, progress("Rewriting") as report:
        chosen = {editor.dataset.find(name).id: task for name in names}
        moves = editor.apply(relabel=chosen, progress=report)
    typed.print_moves(moves)
    say(f"Relabelled {len(chosen)}.")
