from pathlib import Path
from typing import Any

import click

from recorder.text import counted

from .common import options
from .common.columns import COLUMN_OPTIONS, pop_column_changes
from .common.printing import progress, say, tell


@click.command(params=[*COLUMN_OPTIONS])
@options.folder
def reshape(folder: Path, **how: Any) -> None:
    """Rename, drop or rearrange features in place, also in discarded/. No video is encoded.

    `recorder export` has the same options, and leaves the dataset as it is.
    """
    from recorder.dataset.edit.editor import editing

    if not (changes := pop_column_changes(how)):
        raise click.UsageError("Say what to change, such as --rename OLD=NEW or --drop FEATURE.")
    with editing(folder, tell) as editor, progress("Rewriting") as report:
        count = editor.reshape(progress=report, **vars(changes))
    say(f"Reshaped {counted(count, 'episode')}.")
