from pathlib import Path
from typing import Any

import click

from recorder.errors import DatasetError, NeedsOptionsError
from recorder.text import counted

from .common.printing import progress, say, tell
from .common.values import PATH
from .export import OUTPUT_OPTIONS, request_of, write_dataset


@click.command(params=[*OUTPUT_OPTIONS])
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=PATH)
@click.option("--output", metavar="OUT", type=PATH, help="A new folder for the result.")
@click.option(
    "--into", metavar="ALL", type=PATH, help="Add new takes to the dataset ALL, which is created if it is missing."
)
@click.option("--new-options", is_flag=True, help="With --into: accept options that differ from the last run's.")
@click.option("--raw/--no-raw", default=True, show_default=True, help="Copy each episode's raw messages.")
def merge(folders: tuple[Path, ...], output: Path | None, into: Path | None, new_options: bool, **how: Any) -> None:
    """Join several datasets into a new one, or gather their new takes with --into."""
    if into is not None and output is None:
        _gather(folders, into, new_options, how)
    elif into is not None or output is None:
        raise click.UsageError("Give either --output for a new dataset, or --into to add to one.")
    elif new_options:
        raise click.UsageError("--new-options goes with --into.")
    else:
        write_dataset(folders, None, output=output, **how)


def _gather(folders: tuple[Path, ...], into: Path, new_options: bool, how: dict[str, Any]) -> None:
    from recorder.dataset.gather.run import gather

    with progress("Gathering") as report:
        try:
            done = gather(folders, into, request_of(**how), tell, report, new_options)
        except NeedsOptionsError as error:
            error.options += ["--new-options"] * (not new_options and (into / "meta").exists())
            raise
    parts = [f"Added {counted(done.kept, 'episode')} to {into}, which now has {done.episodes}."]
    parts += [f"Set {counted(done.discarded, 'discarded take')} aside there."] * bool(done.discarded)
    parts += [f"Updated the verdict or labels of {counted(len(done.changed), 'take')}."] * bool(done.changed)
    say(
        " ".join(parts)
        if (into / "meta").exists()
        else f"There is no kept take to gather, so {into} is not created yet."
    )
    if done.unread:
        raise DatasetError(" ".join(f"Could not gather from {root}: {why}" for root, why in done.unread.items()))
