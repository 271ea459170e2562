"""Chooses what `recorder record` shows on standard output."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

from recorder.capture.events import Display
from recorder.teleop.background import BackgroundDisplay, Presenter
from recorder.teleop.lines import LinePresenter, json_line, plain_line


@contextmanager
def open_display(*, json: bool, dashboard: bool = True) -> Iterator[Display]:
    """JSON lines if asked for, else the dashboard where a terminal can show it, else plain lines."""
    # If stdout was closed at start, descriptor 1 may now be one of our own files. Writes to -1 fail harmlessly.
    descriptor, encoding = (1, sys.__stdout__.encoding) if sys.__stdout__ else (-1, "ascii")
    presenter: Presenter
    if json:
        presenter = LinePresenter(json_line, "ascii")
    elif dashboard and os.isatty(descriptor) and os.environ.get("TERM") not in ("dumb", "unknown"):
        from recorder.teleop.dashboard.screen import DashboardPresenter  # the only mode that pays for importing rich

        presenter = DashboardPresenter(descriptor, encoding)
    else:
        presenter = LinePresenter(plain_line, encoding)
    with closing(BackgroundDisplay(descriptor, presenter)) as display:
        yield display
