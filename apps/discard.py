from pathlib import Path

import click

from .common import episodes as typed
from .common import options
from .common.printing import say


@click.command()
@options.folder
@click.argument("episodes", metavar="[EPISODE]...", nargs=-1)
@options.where
@click.option(
    "--reason", default="operator", show_default=True, help="The reason to store. `export --include` can select by it."
)
def discard(folder: Path, episodes: tuple[str, ...], where: str | None, reason: str) -> None:
    """Move episodes to DIR/discarded, and renumber the rest.

    An EPISODE is a number, a range such as 3-7, or an id. Name episodes, or choose them with --where.
    """
    reason = reason.strip().lower()
    if reason in ("", "all") or "," in reason or not reason.isprintable():  # `export --include` could not name it
        raise click.BadParameter("give plain words, without commas, and not `all`.", param_hint="--reason")
    count = typed.edit(folder, episodes, lambda chosen: {"discard": {e.id: reason for e in chosen}}, where=where)
    say(f"Discarded {count}. `recorder restore` brings one back." if count else "No kept episode meets the condition.")
