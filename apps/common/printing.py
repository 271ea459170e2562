"""`say` prints results to stdout. `tell` prints progress and warnings to stderr."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from recorder.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

_PIPE_WIDTH = 1000  # wide, so that grep finds whole lines


def say(*lines: str) -> None:
    for line in lines:
        click.echo(printable(line))


def tell(text: str) -> None:
    click.echo(printable(text), err=True)


def print_json(result: object) -> None:
    click.echo(json.dumps(result))


def print_all(parts: Iterable[RenderableType]) -> None:
    from rich.console import Console

    console = Console(highlight=False, width=None if sys.stdout.isatty() else _PIPE_WIDTH)
    with console.capture() as captured:
        for part in parts:
            console.print(part, soft_wrap=getattr(part, "no_wrap", None))
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))
