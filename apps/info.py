from pathlib import Path

import click

from .common import options
from .common.printing import print_all, print_json, tell
from .common.values import PATH


@click.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=PATH)
@options.where
@click.option("--by", multiple=True, metavar="FIELD", help="Compare groups: by operator, task, date or an --info key.")
@click.option("--episodes", is_flag=True, help="Also list each episode, with its number, id, outcome and note.")
@options.json_output
def info(folders: tuple[Path, ...], where: str | None, by: tuple[str, ...], episodes: bool, as_json: bool) -> None:
    """Summarise datasets: episodes, success rate, tasks, cameras, discards and stream health."""
    from recorder.dataset.overview.facts import overview
    from recorder.dataset.overview.show import render
    from recorder.dataset.read.dataset import Dataset

    opened = {dataset.root: (dataset, str(folder)) for folder in folders for dataset in [Dataset(folder)]}
    datasets, names = zip(*opened.values(), strict=True)
    facts = overview(datasets, episodes, where, [name.strip() for each in by for name in each.split(",")], tell)
    if as_json:
        print_json(facts)
    else:
        print_all(render(facts, names))
