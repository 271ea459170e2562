from pathlib import Path

import click

from .common.values import PATH


@click.command()
@click.argument("keys", metavar="KEY...", nargs=-1, required=True)
@click.option("--dir", "folder", metavar="DIR", type=PATH, help="The recorder's dataset, if several are running.")
def send(keys: tuple[str, ...], folder: Path | None) -> None:
    """Press keys on a recorder that you are running on this machine.

    A KEY is any key that `recorder record --help` lists, or 'prompt:TEXT' to set the task.
    """
    from recorder.teleop.controls import remote

    remote.send(list(keys), folder)
