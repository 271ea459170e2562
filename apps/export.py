from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from recorder.text import counted

from .common import episodes as typed
from .common import options
from .common.columns import COLUMN_OPTIONS, pop_column_changes
from .common.frame_options import FRAME_OPTIONS
from .common.printing import progress, say, tell
from .common.values import FORMAT, PATH

if TYPE_CHECKING:
    from recorder.dataset.export.request import ExportRequest

_FORMAT_HELP = "v3.0 for LeRobot; v2.1 for GR00T, openpi and Evo-1.  [default: the source's]"
OUTPUT_OPTIONS = (  # `merge` has them too
    click.Option(["--format", "version"], type=FORMAT, help=_FORMAT_HELP),
    click.Option(["--where"], **options.WHERE),
    click.Option(["--include"], multiple=True, metavar="REASON", help="Add episodes discarded for REASON, or `all`."),
    click.Option(["--link"], is_flag=True, help="Hard-link videos instead of copying them, where possible."),
    click.Option(["--labels"], is_flag=True, help="Write labels as columns: next.success, intervention, subtasks."),
    click.Option(["--trim-idle"], is_flag=True, help="Cut off the idle ends that `recorder annotate` found."),
    click.Option(["--plain"], is_flag=True, help="Leave out the capture.* columns."),
    *COLUMN_OPTIONS,
    *FRAME_OPTIONS,
)


def request_of(include: tuple[str, ...], **how: Any) -> ExportRequest:
    """The options, still without sources."""
    from recorder.dataset.export.frame_options import FrameOptions
    from recorder.dataset.export.request import ExportRequest

    how["columns"] = pop_column_changes(how)
    how["frames"] = FrameOptions.taken_from(how)
    return ExportRequest([], None, include=[word for each in include for word in each.split(",")], **how)


def write_dataset(folders: Sequence[Path], episodes: str | None, *, output: Path, **how: Any) -> None:
    from recorder.dataset.read.dataset import Dataset

    request = request_of(**how)
    sources = [Dataset(folder) for folder in folders]
    if len({source.root for source in sources}) < len(sources):
        raise click.BadParameter("a dataset is named twice.", param_hint="DIR")
    named = None if episodes is None else [sources[0].find(name) for name in typed.expand([episodes])]
    with progress("Writing") as report:
        done = replace(request, sources=sources, episodes=named).write(output, tell, report)
    note = f" Left out {done.left_out} discarded; --include adds them." if done.left_out else ""
    say(f"Wrote {counted(done.episodes, 'episode')}, {done.frames} frames, as {done.version} to {output}.{note}")


def _lags(_context: click.Context, _parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, float]:
    lags = {}
    for pair in given:
        camera, _, number = (part.strip() for part in pair.rpartition("="))
        if camera in lags:
            raise click.BadParameter(f"{camera!r} is given two shifts.")
        with suppress(ValueError):
            lags[camera] = float(number)
        if not camera or camera not in lags:
            raise click.BadParameter(f"write {pair!r} as CAMERA=MS, such as wrist=70.")
    return lags


@click.command(params=[*OUTPUT_OPTIONS])
@options.folder
@click.option("--output", required=True, metavar="OUT", type=PATH, help="A new folder for the result.")
@click.option("--episodes", metavar="0-9,12", help="Only these numbers or ids, in this order.")
@click.option("--raw", is_flag=True, help="Also copy raw/, which may hold more than was chosen for the dataset.")
@click.option(
    "--shift",
    multiple=True,
    metavar="CAMERA=MS",
    callback=_lags,
    help="Correct a camera's lag, as `check --sync` reports it.",
)
def export(folder: Path, episodes: str | None, **how: Any) -> None:
    """Copy a dataset's kept episodes into a new dataset, as v3.0 or v2.1."""
    write_dataset([folder], episodes, **how)
