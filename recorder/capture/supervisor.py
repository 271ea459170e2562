"""Runs the builder process, and starts it again when it dies."""

from __future__ import annotations

import os
import shlex
import signal
import subprocess
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import recorder
from recorder.capture.events import Event
from recorder.capture.signals import STOP_SIGNALS
from recorder.capture.takes.tracker import TakeTracker
from recorder.errors import RecorderError
from recorder.journal.reports import (
    REPORT,
    Building,
    Empty,
    Failed,
    Level,
    Notice,
    Prepared,
    Report,
    Unreadable,
    WorkerSettings,
)
from recorder.meta.ledger.records import Committed
from recorder.meta.profile.rig import Hook
from recorder.meta.profile.setup import RecordingSetup
from recorder.writers.workspace.journal_names import take_of
from recorder.writers.workspace.workspace import Workspace

TAKES_LEFT = 1
BUILDER_RESTARTED = 3
_ATTEMPTS = 3  # to build one take in one run; the next run tries again
_DISMISS_S = 5
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}


class Supervisor:
    """`poll` blocks unless `descriptor` is readable. Only `poke` may be called from another thread."""

    _unread: bytes  # the start of a report whose line has not ended yet

    def __init__(
        self,
        workspace: Workspace,
        emit: Callable[[Event], None],
        hook: Hook | None,
        count_tasks: bool = False,
        recall: str | None = None,
    ) -> None:
        self.tracker = TakeTracker(emit, recall)
        self.prepared = False
        self.done = False
        self._workspace, self._emit, self._hook = workspace, emit, hook
        self._count_tasks = count_tasks
        self._setup: RecordingSetup | None = None
        self._finishing = False
        self._crashes: Counter[str | None] = Counter()  # builder exits, by the take that was being built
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
        """Tells the builder that a journal has changed."""
        self._send("")

    def finish(self) -> None:
        """Tells the builder that no more journals will come. `done` is set after its last commit."""
        self._finishing = True
        assert self._process.stdin
        with self._input_lock:
            self._process.stdin.close()

    def poll(self) -> None:
        data = os.read(self.descriptor, 65536)
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            self._handle(REPORT.validate_json(line))
        if not data:
            self._ended(self._process.wait())

    def conclude(self, hours: float | None = None, problems: Mapping[str, Mapping[str, int]] = {}) -> int:
        """Reports the run's summary, and returns its exit status."""
        root, journals = self._workspace.root, self._workspace.journals
        if left := self._workspace.journal_files():
            message = (
                f"Takes that could not be stored: {len(left)}. They are safe in {journals}. "
                f"Fix the cause, then run `recorder recover {shlex.quote(str(root))}`."
            )
            self._emit(Notice(event="error", message=message))
        unbuilt = set(self.tracker.pending) - set(map(take_of, left))
        if missing := sorted(unbuilt | _not_in(root, self.tracker.stored)):
            message = (
                f"Takes of this run that are not in {root}: {len(missing)} ({', '.join(missing[:5])}). "
                "Their files were deleted or moved, or could not be written. Look for a copy, or record them again."
            )
            self._emit(Notice(event="error", message=message))
        self._emit(self.tracker.summary(str(root), hours, problems))
        if left or missing or self._workspace.lost_root or self.tracker.has_failures:
            return TAKES_LEFT
        return BUILDER_RESTARTED if self._restarted else 0

    def dismiss(self) -> None:
        """After an error, waits for an idle builder to release the dataset. A busy one goes on alone."""
        self.finish()
        if not self._workspace.has_unfinished_work():
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_DISMISS_S)

    def _start(self) -> None:
        self._moves = self._workspace.moves
        skip = [take for take, crashes in self._crashes.items() if take and crashes >= _ATTEMPTS]
        pause_s = min(max(0, self._crashes[None] - _ATTEMPTS + 1), 10)
        settings = WorkerSettings(
            root=str(self._workspace.root),
            hook=self._hook,
            count_tasks=self._count_tasks,
            skip=skip,
            unreported=list(self.tracker.pending),
            recall=self.tracker.recall,
            pause_s=pause_s,
        )
        self._unread = b""
        self._building: str | None = None
        self._failure: str | None = None
        package_home = Path(recorder.__file__).parents[1]
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # the builder inherits this
        try:
            self._process: subprocess.Popen[bytes] = subprocess.Popen(
                [sys.executable, "-m", "recorder.builder.worker", settings.model_dump_json()],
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
                self._failure = report.message
            case Building():
                self._building = report.take
            case Committed():
                self._building, self._crashes[None] = None, 0
            case Empty() | Unreadable():
                self._building = None
        self.tracker.handle(report)

    def _ended(self, status: int) -> None:
        self._drain.join(1)
        with self._input_lock, self._process:
            printed = b"".join(self._printed)[-300:].decode(errors="replace").strip()
        self._workspace.follow()
        if self._workspace.moves != self._moves:
            level: Level = "error" if self._workspace.lost_root else "warning"
            self._emit(Notice(event=level, message=self._workspace.describe_move()))
            self._start()
            return
        if status == 0 and self._finishing:
            self.done = True
            return
        take = self._building
        if self._failure and take is None and not self.prepared:
            raise RecorderError(self._failure)  # a refusal: nothing has been recorded yet
        cause = self._failure or (signal.strsignal(-status) if status < 0 else printed) or f"exit status {status}"
        cause = cause.rstrip(".")
        self._restarted = True
        self._crashes[take] += 1
        if self._crashes[take] < _ATTEMPTS:
            message = f"The builder stopped ({cause}). It is restarted; capture goes on and no take is lost."
        elif take:
            self.tracker.settle(take, "failed")
            message = f"Take {take} cannot be built ({cause}). Its journal is kept, and later takes go on."
        elif self._finishing or not self.prepared:
            raise RecorderError(f"The builder cannot run ({cause}). Takes are safe in {self._workspace.journals}.")
        else:
            message = f"The builder keeps stopping ({cause}). Takes are safe, and wait in their journals."
        if take or self._crashes[take] <= _ATTEMPTS or not self._failure:
            self._emit(Notice(event="error", message=message, take=take))
        self._start()


def _not_in(root: Path, takes: set[str]) -> set[str]:
    """The committed takes whose files have been removed since."""
    if not takes:
        return takes
    from recorder.dataset.read.dataset import Dataset  # only now, so that capture loads neither Arrow nor FFmpeg

    try:
        with Dataset(root) as dataset:
            ours = [episode for episode in dataset.everything if episode.id in takes]
            return takes - {e.id for e in ours if all((e.dataset.root / name).is_file() for name in e.entry.files)}
    except (RecorderError, OSError):
        return takes


def recover(workspace: Workspace, emit: Callable[[Event], None], hook: Hook | None = None) -> int:
    """Commits whatever a crash left, and returns the exit status."""
    with workspace.claim():
        supervisor = Supervisor(workspace, emit, hook)
        supervisor.finish()
        while not supervisor.done:
            supervisor.poll()
        return supervisor.conclude()
