from pathlib import Path

import click

from .common import episodes as typed
from .common import options
from .common.printing import say, tell
from .common.progress import progress


@click.command()
@options.folder
@typed.argument
@click.option("--reason", default="operator", show_default=True, help="The reason, for `export --include`.")
def discard(folder: Path, episodes: tuple[str, ...], reason: str) -> None:
    """Move episodes to DIR/discarded, and renumber the rest.

    An EPISODE is a number, a range such as 3-7, or an id.
    """
    from recorder.dataset.edit.editor import editing

    reason = reason.strip().lower()
    if reason in ("", "all") or "," in reason or not reason.isprintable():  # `export --include` could not name it
        raise click.BadParameter("give plain words, without commas, and not `all`.", param_hint="--reason")
    names = typed.resolve(folder, episodes)
    with editing(folder, tell) as editor, progress("Rewriting") as report:
        chosen = [editor.dataset.find(name).id for name in names]
        moves = editor.apply(discard=dict.fromkeys(chosen, reason), progress=report)
    typed.print_moves(moves)
    say(f"Discarded {len(set(chosen))}. `recorder restore` brings one back.")
