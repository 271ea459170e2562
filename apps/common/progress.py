"""Shows the progress of a long job on stderr."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from .printing import tell

_QUIET_S = 1.0  # shorter jobs show no bar
_LINE_EVERY_S = 10.0


@contextmanager
def progress(doing: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function to call with (done, total). Without a terminal, it prints a line every 10 s."""
    due, bar = time.monotonic() + _QUIET_S, None

    def report(done: int, total: int) -> None:
        nonlocal due, bar
        if bar is None and time.monotonic() < due:
            return
        if not sys.stderr.isatty():
            due = time.monotonic() + _LINE_EVERY_S
            tell(f"{doing}: {done} of {total}")
            return
        if bar is None:
            from rich.console import Console
            from rich.progress import Progress

            bar = shown.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
            bar.add_task(doing)
        bar.update(bar.task_ids[0], completed=done, total=total)

    with ExitStack() as shown:
        yield report
