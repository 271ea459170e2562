"""Writes each run's log to DIR/.logs."""

from __future__ import annotations

import os
import time
from collections import deque
from contextlib import suppress

from recorder.capture.events import Event, Finished, Ready, Status
from recorder.teleop.background import BACKLOG, BackgroundDisplay
from recorder.teleop.lines import LinePresenter, plain_line
from recorder.writers.workspace.workspace import Workspace


class RunLog:
    """A display that creates no file until the run is ready, so a dataset that rejects the rig stays untouched."""

    def __init__(self, workspace: Workspace) -> None:
        self._path = workspace.logs / f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{os.getpid()}.log"
        self._early: deque[tuple[Event, float]] = deque(maxlen=BACKLOG)
        self._writer: BackgroundDisplay | None = None

    def event(self, event: Event) -> None:
        self._early.append((event, time.time()))
        if self._writer is None and isinstance(event, Ready | Finished):
            with suppress(OSError):  # other code reports a full disk
                self._path.parent.mkdir(exist_ok=True)
                self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
                self._writer = BackgroundDisplay(self._descriptor, LinePresenter(plain_line, "utf-8"))
        while self._writer and self._early:
            self._writer.event(*self._early.popleft())

    def status(self, status: Status) -> None:
        pass

    def close(self) -> None:
        if self._writer and self._writer.close():
            os.close(self._descriptor)
