"""Chooses what `recorder record` shows on standard output."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

from recorder.capture.events import Display, Event, Status
from recorder.teleop.background import BackgroundDisplay, Presenter
from recorder.teleop.lines import Lines, json_line, plain_line

STDOUT = 1


class NoDisplay:
    def event(self, event: Event) -> None:
        pass

    def status(self, status: Status) -> None:
        pass


@contextmanager
def open_display(*, json: bool, dashboard: bool = True) -> Iterator[Display]:
    """JSON lines if asked for, else the dashboard where a terminal can show it, else plain lines."""
    if sys.__stdout__ is None:  # closed from the start, so descriptor 1 may by now be one of our own files
        yield NoDisplay()
        return
    presenter: Presenter
    if json:
        presenter = Lines(json_line, "ascii")
    elif dashboard and os.isatty(STDOUT) and os.environ.get("TERM") not in ("dumb", "unknown"):
        from recorder.teleop.dashboard.screen import Screen  # the only mode that pays for importing rich

        presenter = Screen(STDOUT, sys.__stdout__.encoding)
    else:
        presenter = Lines(plain_line, sys.__stdout__.encoding)
    with closing(BackgroundDisplay(STDOUT, presenter)) as outlet:
        yield outlet
