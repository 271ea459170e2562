"""The builder process: turns journals into episodes, oldest first, at low priority.

The process starts with the terminal's signals blocked. It exits when its input has ended and no journal is left, so it
also finishes the work of a killed recorder. On an error it reports the cause and exits, and the supervisor restarts it.
"""

from __future__ import annotations

import gc
import os
import queue
import shutil
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from recorder.allocator import reuse_freed_memory
from recorder.builder import quality
from recorder.builder.from_journal import build_journal
from recorder.builder.hooks import HookRunner
from recorder.builder.undo import apply_amendments
from recorder.dataset.read.dataset import Dataset
from recorder.errors import cause_of
from recorder.journal.reports import (
    Building,
    Counted,
    Empty,
    Failed,
    Level,
    Notice,
    Prepared,
    Recalled,
    Report,
    Unreadable,
    WorkerSettings,
)
from recorder.meta.format.info import DISCARDED, INFO, read_info
from recorder.meta.format.score_files import OLD_SCORES, score_files
from recorder.meta.format.withheld_scores import is_from_default_scorer
from recorder.meta.ledger.records import Committed
from recorder.meta.profile.setup import RecordingSetup
from recorder.text import canonical
from recorder.writers.preflight import require_same_scaling, require_whole_numbers_fit
from recorder.writers.python_api.recovery import drop_stored_journals, recover_episode
from recorder.writers.store import Store, open_store
from recorder.writers.workspace.disk_budget import RESERVE_BYTES, is_full
from recorder.writers.workspace.journal_names import DAMAGED, FRAMES, take_of
from recorder.writers.workspace.score_guard import guarded_files
from recorder.writers.workspace.workspace import Workspace

_POLL_S = 0.5  # between reads of a growing journal; fewer, longer bursts of work cost less CPU
_RETRY_FULL_DISK_S = 60


class BuilderWorker:
    def __init__(self, settings: WorkerSettings, lines: Iterable[bytes], output: int) -> None:
        self._settings, self._output = settings, output
        self._workspace = Workspace(settings.root)
        self._unreported = dict.fromkeys(settings.unreported)
        self._recall = settings.recall
        self._setups: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._woken, self._input_ended = threading.Event(), threading.Event()
        threading.Thread(target=self._listen, args=[lines], name="input", daemon=True).start()

    def report(self, report: Report) -> None:
        if isinstance(report, Committed):
            self._unreported.pop(report.take, None)
        line = memoryview(report.model_dump_json().encode() + b"\n")
        with suppress(BrokenPipeError):  # the recorder has died, but its takes must still be stored
            while line:
                line = line[os.write(self._output, line) :]

    def run(self) -> None:
        with self._workspace.pinned():
            self._input_ended.wait(self._settings.pause_s)
            self._work_until_done()

    def _work_until_done(self) -> None:
        while True:
            self._workspace.require_in_place()
            # List these takes first: an interrupted plan, or an earlier run's builder, may be about to store some.
            self._unreported |= dict.fromkeys(map(take_of, self._workspace.journal_files()))
            try:
                with open_store(self._workspace, partial(self._notify, "info")) as store:
                    self._work(store)
                return
            except OSError as error:
                if not is_full(error) or not self._wait_for_space():
                    raise

    def _work(self, store: Store) -> None:
        self._count(store)
        quality.watch_sync(store)
        if self._unreported:
            self._report_stored_takes(store)
        while True:
            ended = self._input_ended.is_set()
            self._amend(store)
            journals = (path for path in self._workspace.journal_files() if take_of(path) not in self._settings.skip)
            if journal := next(journals, None):
                self._unreported[take_of(journal)] = None
                self.report(Building(take=take_of(journal)))
                self._build(store, journal)
            elif self._recall:
                self.report(_recalled(store, self._recall))
                self._recall = None
            elif ended:
                for notice in quality.sync_notices(store):
                    self.report(notice)
                return
            elif not self._setups.empty():
                self._prepare(store, RecordingSetup.model_validate_json(self._setups.get()))
            else:
                self._wait(5)

    def _build(self, store: Store, journal: Path) -> None:
        if journal.suffix != FRAMES:
            build_journal(journal, store, self.report, partial(self._wait_for_journal, store), self._settings.hook)
            return
        take, aside = take_of(journal), journal.with_suffix(DAMAGED)
        committed = recover_episode(store, journal, partial(self._notify, "warning"))
        self._count(store)
        self.report(committed or (Unreadable(take=take, kept_at=str(aside)) if aside.exists() else Empty(take=take)))

    def _count(self, store: Store) -> None:
        root, episodes = self._workspace.root, store.episodes
        kept = Dataset(root).unflagged if self._settings.count_tasks and episodes else []
        self.report(Counted(episodes=episodes, tasks=Counter(canonical(episode.task) for episode in kept)))

    def _amend(self, store: Store) -> None:
        self._workspace.require_in_place()  # if the dataset has moved, a new builder starts at the new path
        if apply_amendments(store, self.report):
            self._count(store)

    def _wait_for_journal(self, store: Store) -> None:
        """Waits for the journal to grow. Applies undos meanwhile, so that they do not wait for the take to end."""
        self._wait()
        self._amend(store)

    def _prepare(self, store: Store, setup: RecordingSetup) -> None:
        if setup.profile.hook:
            HookRunner(setup.profile, self._settings.hook)
        template = store.adopt(schema := setup.dataset_schema())
        require_whole_numbers_fit(schema, template)
        require_same_scaling(self._workspace.root, setup.profile.scaling())
        for note in template.notes:
            self._notify("warning", note)
        for file in guarded_files(root := self._workspace.root):
            if file.path != root / OLD_SCORES or len(score_files(root)) == 1:
                is_default = is_from_default_scorer(file.schema)
                until = "it is updated, in the background after this session" if is_default else "you annotate again"
                self._notify("info", f"After a new take, LeRobot refuses {file.path.relative_to(root)} until {until}.")
        self.report(Prepared())

    def _report_stored_takes(self, store: Store) -> None:
        """Reports takes that were stored but never reported, and deletes their journals."""
        stored = drop_stored_journals(store)
        for take in list(self._unreported):
            if take in stored:
                self.report(stored[take])

    def _notify(self, level: Level, message: str) -> None:
        self.report(Notice(event=level, message=message))

    def _wait_for_space(self) -> bool:
        """Returns False if the recording ends before there is free space."""
        free, retry_at = shutil.disk_usage(self._workspace.root).free, time.monotonic() + _RETRY_FULL_DISK_S
        self._notify("error", "The disk is full. Free some space; takes wait in their journals.")
        while shutil.disk_usage(self._workspace.root).free < free + RESERVE_BYTES and time.monotonic() < retry_at:
            if self._input_ended.is_set():
                return False
            time.sleep(_POLL_S)
        return True

    def _wait(self, seconds: float = _POLL_S) -> None:
        self._woken.wait(seconds)
        self._woken.clear()

    def _listen(self, lines: Iterable[bytes]) -> None:
        for line in lines:
            if line.strip():
                self._setups.put(line)
            self._woken.set()
        self._input_ended.set()
        self._woken.set()


def _recalled(store: Store, take: str) -> Recalled:
    if (record := store.records().get(take)) is None:
        return Recalled(take=take, stored=None)
    root = store.workspace.root
    fps = read_info(root if (root / INFO).exists() else root / DISCARDED).fps
    return Recalled(take=take, stored=Committed.of(record), seconds=record.length / fps)


def main() -> int:
    os.nice(10)
    reuse_freed_memory()
    gc.freeze()  # otherwise each full garbage collection scans every imported module
    output = os.dup(1)
    os.dup2(2, 1)  # keeps an encoder's prints out of the reports
    lines = os.fdopen(os.dup(0), "rb")  # not sys.stdin: the input thread would still hold its lock when Python exits
    builder = BuilderWorker(WorkerSettings.model_validate_json(sys.argv[1]), lines, output)
    try:
        builder.run()
    except Exception as error:
        builder.report(Failed(message=cause_of(error)))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
