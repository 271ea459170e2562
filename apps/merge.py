from pathlib import Path
from typing import Any

import click

from .common.values import PATH
from .export import OUTPUT_OPTIONS, write_dataset


@click.command(params=[*OUTPUT_OPTIONS])
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=PATH)
@click.option("--raw/--no-raw", default=True, show_default=True, help="Copy each episode's raw messages.")
def merge(folders: tuple[Path, ...], **how: Any) -> None:
    """Join the kept episodes of several datasets into a new one."""
    write_dataset(folders, None, **how)
