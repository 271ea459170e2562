from pathlib import Path

import click

from recorder.errors import InputError

from .common import episodes as typed
from .common import options
from .common.printing import say, tell
from .common.progress import progress


@click.command()
@options.folder
@typed.argument
def restore(folder: Path, episodes: tuple[str, ...]) -> None:
    """Bring discarded episodes back, at the end of the dataset.

    An EPISODE is a number or a range in DIR/discarded, or an id. An episode that is flagged in place is unflagged.
    """
    from recorder.dataset.edit.editor import editing

    names = typed.resolve(folder, episodes, among_discarded=True)
    with editing(folder, tell) as editor, progress("Rewriting") as report:
        chosen = [editor.dataset.find(name, among_discarded=True) for name in names]
        if kept := [episode for episode in chosen if episode.reason is None]:
            raise InputError(f"Episode {kept[0].index} is not discarded. See `recorder info --episodes`.")
        moves = editor.apply(restore=[episode.id for episode in chosen], progress=report)
    typed.print_moves(moves)
    say(f"Restored {len(set(chosen))}.")
