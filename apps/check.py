import sys
from pathlib import Path

import click

from .common import options
from .common.printing import print_all, print_json, progress, tell


@click.command()
@options.folder
@click.option("--deep", is_flag=True, help="Decode every frame, not only a few per episode.")
@click.option("--repair", is_flag=True, help="Rebuild the dataset from its readable episodes. Deletes nothing.")
@click.option("--sync", is_flag=True, help="Also measure how far each camera lags the state, and the state the action.")
@options.json_output
def check(folder: Path, deep: bool, repair: bool, sync: bool, as_json: bool) -> None:
    """Find what would break or mislead training, and say which trainers can use a dataset.

    The exit status is 1 if the dataset has a fault. Poor takes are only warnings.
    """
    from recorder.cluster.job import cores
    from recorder.dataset.check import run
    from recorder.dataset.check.show import render
    from recorder.dataset.check.sync.run import check_sync

    if repair:
        with progress("Repairing") as step:
            repaired, set_aside = run.repair(folder, tell, deep=deep, workers=cores(), progress=step)
    with progress("Checking") as step:
        report = run.check(folder, deep=deep, workers=cores(), progress=step)
    if repair:
        report.repaired, report.set_aside = repaired, set_aside
    with progress("Measuring sync") as step:
        lags = check_sync(folder, report, tell, step) if sync else None
    if as_json:
        print_json(report.model_dump() | (lags.model_dump() if lags else {"sync": {}} if sync else {}))
    else:
        print_all(render(report, str(folder), lags))
    sys.exit(not report.sound)
