"""`say` prints results to stdout. `tell` and `progress` print to stderr."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import click

from recorder.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

_PIPE_WIDTH = 1000  # wide, so that grep finds whole lines
_QUIET_S = 1.0  # shorter jobs show no progress bar
_LINE_EVERY_S = 10.0
_REDRAW_EVERY_S = 0.1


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


@contextmanager
def progress(doing: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function to call with (done, total). Without a terminal, it prints a line every 10 s."""
    due, bar = time.monotonic() + _QUIET_S, None

    def report(done: int, total: int) -> None:
        nonlocal due, bar
        if time.monotonic() < due:
            return
        if not sys.stderr.isatty():
            due = time.monotonic() + _LINE_EVERY_S
            tell(f"{doing}: {done}%" if total == 100 else f"{doing}: {done} of {total}")
            return
        if bar is None:
            from rich.console import Console
            from rich.progress import Progress

            # No thread redraws it. A forked worker could inherit that thread's lock, and hang when it prints.
            bar = Progress(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
            shown.enter_context(bar)
            bar.add_task(doing)
        due = time.monotonic() + _REDRAW_EVERY_S
        bar.update(bar.task_ids[0], completed=done, total=total, refresh=True)

    with ExitStack() as shown:
        yield report
