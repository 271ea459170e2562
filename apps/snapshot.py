from pathlib import Path
from typing import Any

import click

from recorder.errors import RecorderError
from recorder.extras import require_extra
from recorder.text import counted

from .common import options
from .common.printing import progress, say, tell
from .common.values import PATH, FiniteFloat


@click.command(context_settings={"show_default": True})
@options.folder
@click.option(
    "--policy",
    type=click.Choice(["act", "diffusion"], case_sensitive=False),
    default="act",
    help="The LeRobot policy to train.",
)
@click.option("--output", metavar="OUT", type=PATH, help="A new folder for the snapshot.")
@click.option("--against", metavar="OLD", type=PATH, help="Fail if anything differs from the snapshot OLD.")
@click.option(
    "--tolerance",
    type=FiniteFloat(0),
    default=1e-5,
    help="For --against: a number may change by this times (1 + |old|).",
)
@click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    callback=options.pairs,
    help="Change a setting of the policy.",
)
@click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", help="Sets the weights and the batch."
)
@click.option("--batch-size", type=click.IntRange(1, 64), default=2, metavar="N", help="Samples in the batch.")
@click.option("--action", metavar="COLUMN", default="action", help="The column to learn.")
@click.option(
    "--camera", "cameras", multiple=True, metavar="NAME", help="A camera to use.  [default: all colour cameras]"
)
def snapshot(folder: Path, output: Path | None, against: Path | None, tolerance: float, **how: Any) -> None:
    """Prove that a dataset trains, with one seeded step of a LeRobot policy."""
    from recorder.dataset.export.new_folder import require_free
    from recorder.dataset.read.dataset import Dataset
    from recorder.training.snapshot.compare import compare
    from recorder.training.snapshot.data import Request
    from recorder.training.snapshot.snapshot import Snapshot, take_snapshot

    if output is None and against is None:
        raise click.UsageError("Give --output OUT, --against OLD, or both.")
    dataset = Dataset(folder)
    request = Request(dataset, **how)
    if output is not None:
        require_free(output := output.absolute(), [dataset])
    require_extra("snapshot", "lerobot", "datasets", *request.packages)
    old = None if against is None else Snapshot.load(against)
    if flagged := len(dataset) - len(dataset.kept):
        tell(f"Leaving out {counted(flagged, 'flagged episode')}. LeRobot would use them: run `recorder export`.")
    tell(f"Training {request.policy} for one step on {', '.join([*request.cameras, *request.columns])}.")
    with progress("Reading episodes") as report:
        new = take_snapshot(request, report)
    outputs = new.results["output_dict"]
    say(f"It trains: loss {outputs['loss']:.6g}, gradient norm {outputs['grad_norm']:.6g}.")
    if output is not None:
        require_free(output, [dataset])
        new.save(output)
        say(f"Wrote {output}.")
    if old is not None:
        notes, moved = compare(old, new, tolerance)
        say(*notes, *moved)
        within = f"a tolerance of {tolerance:g} * (1 + |old|)"
        if moved:
            raise RecorderError(f"This differs from {against}, at {within}. If you expect that, save a new snapshot.")
        say(f"Nothing moved from {against}, at {within}.")
