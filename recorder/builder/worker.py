"""The builder process: turns journals into episodes, oldest first, at low priority.

It starts with the terminal's signals blocked, and ends when its input does and no journal is left, so it also
finishes the work of a recorder that was killed. On any error it says why and exits, and is started again.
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

from recorder.builder.from_journal import build_journal
from recorder.builder.hooks import Derivation
from recorder.builder.undo import apply_amendments
from recorder.dataset.read.dataset import Dataset
from recorder.errors import cause_of
from recorder.journal.reports import (
    Building,
    Counted,
    Empty,
    Failed,
    Notice,
    Prepared,
    Report,
    Unreadable,
    WorkerSettings,
)
from recorder.meta.format.score_files import score_files
from recorder.meta.ledger.records import Committed
from recorder.meta.profile.setup import RecordingSetup
from recorder.writers.preflight import require_whole_numbers_fit
from recorder.writers.python_api.recovery import drop_stored_journals, recover_episode
from recorder.writers.store import Store, open_store
from recorder.writers.workspace.disk_budget import RESERVE_BYTES, is_full
from recorder.writers.workspace.journal_names import DAMAGED, FRAMES, take_of
from recorder.writers.workspace.workspace import Workspace

_NAP_S = 0.5  # between looks at a journal that is being written; fewer, longer bursts of work cost less
_RETRY_FULL_DISK_S = 60


class BuilderWorker:
    def __init__(self, orders: WorkerSettings, lines: Iterable[bytes], output: int) -> None:
        self._orders, self._output = orders, output
        self._workspace = Workspace(orders.root)
        self._unreported = dict.fromkeys(orders.unreported)
        self._setups: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._news, self._input_ended = threading.Event(), threading.Event()
        threading.Thread(target=self._listen, args=[lines], name="input", daemon=True).start()

    def report(self, report: Report) -> None:
        if isinstance(report, Committed):
            self._unreported.pop(report.take, None)
        line = memoryview(report.model_dump_json().encode() + b"\n")
        with suppress(BrokenPipeError):  # the recorder is gone, and its takes still count
            while line:
                line = line[os.write(self._output, line) :]

    def run(self) -> None:
        with self._workspace.pinned():
            self._input_ended.wait(self._orders.pause_s)
            self._work_while_there_is_room()

    def _work_while_there_is_room(self) -> None:
        while True:
            self._workspace.require_in_place()
            # Noted first: an interrupted plan, or an earlier run's builder, is about to store some of them.
            self._unreported |= dict.fromkeys(map(take_of, self._workspace.journal_files()))
            try:
                with open_store(self._workspace, lambda text: self.report(Notice(event="info", message=text))) as store:
                    self._work(store)
                return
            except OSError as error:
                if not is_full(error) or not self._wait_for_room():
                    raise

    def _work(self, store: Store) -> None:
        self._count(store)
        if self._unreported:
            self._settle_committed(store)
        while True:
            ended = self._input_ended.is_set()
            self._amend(store)
            journal = next((path for path in self._workspace.journal_files() if self._is_wanted(path)), None)
            if journal:
                self._unreported[take_of(journal)] = None
                self.report(Building(take=take_of(journal)))
                self._build(store, journal)
            elif ended:
                return
            elif not self._setups.empty():
                self._prepare(store, RecordingSetup.model_validate_json(self._setups.get()))
            else:
                self._nap(5)

    def _build(self, store: Store, journal: Path) -> None:
        if journal.suffix != FRAMES:
            build_journal(journal, store, self.report, partial(self._catch_up, store), self._orders.hook)
            return
        take, aside = take_of(journal), journal.with_suffix(DAMAGED)
        committed = recover_episode(store, journal, lambda text: self.report(Notice(event="warning", message=text)))
        self._count(store)
        self.report(committed or (Unreadable(take=take, kept_at=str(aside)) if aside.exists() else Empty(take=take)))

    def _count(self, store: Store) -> None:
        root, episodes = self._workspace.root, store.episodes
        kept = Dataset(root).unflagged if self._orders.count_tasks and episodes else []
        self.report(Counted(episodes=episodes, tasks=Counter(episode.task for episode in kept)))

    def _amend(self, store: Store) -> None:
        self._workspace.require_in_place()  # the next builder is started at the new place
        if apply_amendments(store, self.report):
            self._count(store)

    def _catch_up(self, store: Store) -> None:
        """While a take is being recorded, so that an undo does not wait for its end."""
        self._nap()
        self._amend(store)

    def _prepare(self, store: Store, setup: RecordingSetup) -> None:
        if setup.profile.hook:
            Derivation(setup.profile, self._orders.hook)
        template = store.adopt(schema := setup.dataset_schema())
        require_whole_numbers_fit(schema, template)
        for note in template.notes:
            self.report(Notice(event="warning", message=note))
        if score_files(self._workspace.root):
            message = "This dataset has scores. Annotate it again afterwards, or LeRobot gives new takes full weight."
            self.report(Notice(event="info", message=message))
        self.report(Prepared())

    def _settle_committed(self, store: Store) -> None:
        """Reports takes that are stored though nobody was told, and makes sure that none is stored again."""
        stored = drop_stored_journals(store)
        for take in list(self._unreported):
            if take in stored:
                self.report(stored[take])

    def _is_wanted(self, journal: Path) -> bool:
        return take_of(journal) not in self._orders.skip

    def _wait_for_room(self) -> bool:
        """False if the session ends first."""
        free, retry_at = shutil.disk_usage(self._workspace.root).free, time.monotonic() + _RETRY_FULL_DISK_S
        self.report(Notice(event="error", message="The disk is full. Free some space; takes wait in their journals."))
        while shutil.disk_usage(self._workspace.root).free < free + RESERVE_BYTES and time.monotonic() < retry_at:
            if self._input_ended.is_set():
                return False
            time.sleep(_NAP_S)
        return True

    def _nap(self, seconds: float = _NAP_S) -> None:
        self._news.wait(seconds)
        self._news.clear()

    def _listen(self, lines: Iterable[bytes]) -> None:
        for line in lines:
            if line.strip():
                self._setups.put(line)
            self._news.set()
        self._input_ended.set()
        self._news.set()


def main() -> int:
    os.nice(10)
    gc.freeze()  # or each full collection walks all that has been imported
    output = os.dup(1)
    os.dup2(2, 1)  # whatever an encoder prints is not a report
    lines = os.fdopen(os.dup(0), "rb")  # not sys.stdin, whose lock a thread would still hold as the interpreter exits
    builder = BuilderWorker(WorkerSettings.model_validate_json(sys.argv[1]), lines, output)
    try:
        builder.run()
    except Exception as error:
        builder.report(Failed(message=cause_of(error)))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
