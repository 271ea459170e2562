"""A display that never blocks its caller: a thread of its own turns events into bytes and writes them."""

from __future__ import annotations

import os
import select
import threading
import time
from collections import deque
from typing import Protocol

from recorder.capture.events import Event, Status
from recorder.journal.reports import Notice
from recorder.text import counted

BACKLOG = 10_000
PATIENCE_S = 2.0


class Presenter(Protocol):
    """Says what to write. It is called only on the outlet's thread."""

    def event(self, event: Event, unix_time: float) -> bytes: ...

    def status(self, status: Status) -> bytes: ...

    def closing(self) -> bytes: ...


class BackgroundDisplay:
    """Keeps the newest `BACKLOG` events and the newest status for a reader that is behind."""

    def __init__(self, descriptor: int, presenter: Presenter) -> None:
        self._descriptor = descriptor
        self._presenter = presenter
        self._events: deque[tuple[int, Event, float]] = deque(maxlen=BACKLOG)
        self._queued = 0
        self._presented = 0
        self._status: Status | None = None
        self._closing = False
        self._progress_at = 0.0
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name="display", daemon=True)
        self._thread.start()

    def event(self, event: Event, unix_time: float | None = None) -> None:
        self._events.append((self._queued, event, unix_time or time.time()))
        self._queued += 1
        self._wake.set()

    def status(self, status: Status) -> None:
        self._status = status
        self._wake.set()

    def close(self) -> bool:
        """Writes what is queued, unless the reader takes nothing for `PATIENCE_S`; then it returns False."""
        self._progress_at = time.monotonic()
        self._closing = True
        self._wake.set()
        while self._thread.is_alive() and (left_s := self._progress_at + PATIENCE_S - time.monotonic()) > 0:
            self._thread.join(left_s)
        return not self._thread.is_alive()

    def _run(self) -> None:
        last_round = False
        while not last_round:
            self._wake.wait()
            self._wake.clear()
            last_round = self._closing
            while self._events:
                self._present(*self._events.popleft())
            if self._status is not None:
                self._write(self._presenter.status(self._status))
        self._write(self._presenter.closing())

    def _present(self, serial: int, event: Event, unix_time: float) -> None:
        if skipped := serial - self._presented:
            message = f"Skipped {counted(skipped, 'event')} while standard output was not read. No take was affected."
            self._write(self._presenter.event(Notice(event="warning", message=message), unix_time))
        self._presented = serial + 1
        self._write(self._presenter.event(event, unix_time))

    def _write(self, data: bytes) -> None:
        # Not sys.stdout: a thread stuck in it holds a lock that the interpreter needs in order to exit.
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[os.write(self._descriptor, rest[: select.PIPE_BUF]) :]
                self._progress_at = time.monotonic()
            except BlockingIOError:
                select.select([], [self._descriptor], [])
            except OSError:  # the reader or the terminal is gone, and recording goes on without it
                return
