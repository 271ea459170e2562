from pathlib import Path
from typing import Any

import click

from recorder.errors import InputError

from .common import episodes as typed
from .common import options
from .common.printing import say


@click.command()
@options.folder
@typed.argument
def restore(folder: Path, episodes: tuple[str, ...]) -> None:
    """Bring discarded episodes back, at the end of the dataset.

    An EPISODE is a number or a range in DIR/discarded, or an id. An episode that is flagged in place is unflagged.
    """
    count = typed.edit(folder, episodes, _restoration, among_discarded=True)
    say(f"Restored {count}.")


def _restoration(chosen: list[Any]) -> dict[str, list[str]]:
    if kept := [episode for episode in chosen if episode.reason is None]:
        raise InputError(f"Episode {kept[0].index} is not discarded. See `recorder info --episodes`.")
    return {"restore": [episode.id for episode in chosen]}
