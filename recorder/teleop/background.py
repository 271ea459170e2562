"""A display that never blocks the capture loop: a background thread formats the events and writes them."""

from __future__ import annotations

import os
import select
import threading
import time
from abc import ABC, abstractmethod
from collections import deque

from recorder.capture.events import Event, Status
from recorder.journal.reports import Notice
from recorder.text import counted

BACKLOG = 10_000
STALL_TIMEOUT_S = 2.0


class Presenter(ABC):
    """Formats events and statuses as bytes. Only the display's background thread calls it."""

    @abstractmethod
    def event(self, event: Event, unix_time: float) -> bytes: ...

    def status(self, status: Status) -> bytes:
        return b""

    def closing(self) -> bytes:
        return b""


class BackgroundDisplay:
    """If the reader of the output is slow, keeps only the newest `BACKLOG` events and the newest status."""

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
        """Writes what is queued. Gives up and returns False if nothing can be written for `STALL_TIMEOUT_S`."""
        self._progress_at = time.monotonic()
        self._closing = True
        self._wake.set()
        while self._thread.is_alive() and (left_s := self._progress_at + STALL_TIMEOUT_S - time.monotonic()) > 0:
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
        # Avoids sys.stdout: a thread that is blocked there holds a lock that Python needs to exit.
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[os.write(self._descriptor, rest[: select.PIPE_BUF]) :]
                self._progress_at = time.monotonic()
            except BlockingIOError:
                select.select([], [self._descriptor], [])
            except OSError:  # the reader or the terminal is gone; recording continues
                return
