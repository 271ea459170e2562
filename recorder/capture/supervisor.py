"""Runs the builder process, and starts it again when it dies."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

import recorder
from recorder.capture.events import Event
from recorder.capture.report_handler import ReportHandler
from recorder.capture.signals import STOP_SIGNALS
from recorder.errors import RecorderError
from recorder.journal.reports import (
    REPORT,
    Building,
    Empty,
    Failed,
    Notice,
    Prepared,
    Report,
    Unreadable,
    WorkerSettings,
)
from recorder.meta.ledger.records import Committed
from recorder.meta.profile.setup import RecordingSetup
from recorder.writers.workspace.workspace import Workspace

TAKES_LEFT = 1
BUILDER_RESTARTED = 3
_ATTEMPTS = 3  # for one take in one run; the next run tries again
_DISMISS_S = 5
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}


class Supervisor:
    """Call `poll` whenever `descriptor` is readable. Only `poke` may be called from another thread."""

    _process: subprocess.Popen[bytes]
    _unread: bytes

    def __init__(
        self, workspace: Workspace, emit: Callable[[Event], None], hook: str | None, count_tasks: bool = False
    ) -> None:
        self._relay = ReportHandler(emit)
        self.tracker = self._relay.tracker
        self.prepared = False
        self.done = False
        self._workspace, self._emit, self._hook = workspace, emit, hook
        self._count_tasks = count_tasks
        self._setup: RecordingSetup | None = None
        self._finishing = False
        self._deaths: Counter[str | None] = Counter()  # by the take that it was building
        self._restarted = False
        self._input_lock = threading.Lock()
        self._start()

    @property
    def descriptor(self) -> int:
        assert self._process.stdout
        return self._process.stdout.fileno()

    def prepare(self, setup: RecordingSetup) -> None:
        self._setup = setup
        self._send(setup.model_dump_json())

    def poke(self) -> None:
        self._send("")

    def finish(self) -> None:
        """No more journals will come: `done` follows when the last is committed."""
        self._finishing = True
        assert self._process.stdin
        with self._input_lock:
            self._process.stdin.close()

    def wait(self) -> None:
        self.finish()
        while not self.done:
            select.select([self.descriptor], [], [])
            self.poll()

    def poll(self) -> None:
        data = os.read(self.descriptor, 65536)
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            self._handle(REPORT.validate_json(line))
        if not data:
            self._ended(self._process.wait())

    def conclude(self, hours: float | None = None, problems: Mapping[str, Mapping[str, int]] = {}) -> int:
        """Says how the run went, and returns its exit status."""
        if not self._relay.conclude(self._workspace, hours, problems):
            return TAKES_LEFT
        return BUILDER_RESTARTED if self._restarted else 0

    def dismiss(self) -> None:
        """After an error. A builder with takes to store goes on alone; an idle one would keep the folder locked."""
        self.finish()
        if not self._workspace.has_unfinished_work():
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_DISMISS_S)

    def _start(self) -> None:
        self._moves = self._workspace.moves
        skip = [take for take, deaths in self._deaths.items() if take and deaths >= _ATTEMPTS]
        pause_s = min(max(0, self._deaths[None] - _ATTEMPTS + 1), 10)
        orders = WorkerSettings(
            root=str(self._workspace.root),
            hook=self._hook,
            count_tasks=self._count_tasks,
            skip=skip,
            unreported=self.tracker.pending,
            pause_s=pause_s,
        )
        self._unread = b""
        self._building: str | None = None
        self._last_words: str | None = None
        package_home = Path(recorder.__file__).parents[1]
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # the builder inherits this
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "recorder.builder.worker", orders.model_dump_json()],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,  # a temporary file would need room on a disk that may be full
                cwd=package_home,  # `-m` imports from there, and the user's folder may hold anything
                env=os.environ | _ENVIRONMENT,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self._printed: deque[bytes] = deque(maxlen=1)
        self._drain = threading.Thread(target=self._printed.extend, args=[self._process.stderr], daemon=True)
        self._drain.start()
        if self._finishing:
            self.finish()
        elif self._setup and not self.prepared:
            self.prepare(self._setup)

    def _send(self, line: str) -> None:
        with self._input_lock, suppress(OSError, ValueError):  # a builder that has died is noticed by `poll`
            assert self._process.stdin
            rest = memoryview(line.encode() + b"\n")
            while rest:
                rest = rest[self._process.stdin.write(rest) :]

    def _handle(self, report: Report) -> None:
        match report:
            case Prepared():
                self.prepared = True
            case Failed():
                self._last_words = report.message
            case Building():
                self._building = report.take
            case Committed():
                self._building, self._deaths[None] = None, 0
            case Empty() | Unreadable():
                self._building = None
        self._relay.pass_on(report)

    def _ended(self, status: int) -> None:
        self._drain.join(1)
        with self._input_lock, self._process:
            printed = b"".join(self._printed)[-300:].decode(errors="replace").strip()
        self._workspace.follow()
        if self._workspace.moves != self._moves:
            level: Literal["error", "warning"] = "error" if self._workspace.lost_root else "warning"
            self._emit(Notice(event=level, message=self._workspace.describe_move()))
            self._start()
            return
        if status == 0 and self._finishing:
            self.done = True
            return
        take = self._building
        if self._last_words and take is None and not self.prepared:
            raise RecorderError(self._last_words)  # a refusal: nothing has been recorded yet
        cause = self._last_words or (signal.strsignal(-status) if status < 0 else printed) or f"exit status {status}"
        self._restarted = True
        self._deaths[take] += 1
        if self._deaths[take] < _ATTEMPTS:
            message = (
                f"The builder stopped ({cause.rstrip('.')}). It is restarted; capture goes on and no take is lost."
            )
        elif take:
            self.tracker.settle(take, "failed")
            message = f"Take {take} cannot be built ({cause.rstrip('.')}). Its journal is kept, and later takes go on."
        elif self._finishing or not self.prepared:
            raise RecorderError(f"The builder cannot run ({cause}). Takes are safe in {self._workspace.journals}.")
        else:
            message = f"The builder keeps stopping ({cause.rstrip('.')}). Takes are safe, and wait in their journals."
        if take or self._deaths[take] <= _ATTEMPTS or not self._last_words:
            self._emit(Notice(event="error", message=message, take=take))
        self._start()


def recover(workspace: Workspace, emit: Callable[[Event], None], hook: str | None = None) -> int:
    """Commits whatever a crash left, and returns the exit status."""
    with workspace.claim():
        supervisor = Supervisor(workspace, emit, hook)
        supervisor.wait()
        return supervisor.conclude()
