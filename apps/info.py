from pathlib import Path

import click

from .common import options
from .common.printing import print_all, print_json


@click.command()
@options.folder
@click.option("--episodes", is_flag=True, help="Also list each episode, with its number and id.")
@options.json_output
def info(folder: Path, episodes: bool, as_json: bool) -> None:
    """Summarise a dataset: episodes, tasks, cameras, discards and stream health."""
    from recorder.dataset.read.dataset import Dataset
    from recorder.dataset.read.overview import overview, render

    facts = overview(Dataset(folder), episodes)
    if as_json:
        print_json(facts)
    else:
        print_all(render(facts, str(folder)))
