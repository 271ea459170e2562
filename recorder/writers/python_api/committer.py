"""Commits the Python writer's episodes in the background, in the order in which they were saved."""

from __future__ import annotations

import logging
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial

from filelock import Timeout

from recorder.errors import DatasetError, cause_of
from recorder.meta.format.schema import Schema
from recorder.meta.ledger.records import Committed, Record
from recorder.writers.episode import EpisodeBuffer
from recorder.writers.python_api.frame_journal import FrameJournal
from recorder.writers.python_api.frame_records import EpisodeHeader
from recorder.writers.python_api.recovery import drop_stored_journals, recover_episode
from recorder.writers.store import Store
from recorder.writers.template import Template
from recorder.writers.workspace import disk_budget
from recorder.writers.workspace.plan import Plan, finish_plan

log = logging.getLogger("recorder")

Saved = Future[Committed | None]
_MAX_ENCODING = 4  # episodes at once; each has its own threads and queue of images


@dataclass
class UncommittedEpisode:
    episode: EpisodeBuffer
    journal: FrameJournal
    record: Record
    moves: int  # `Workspace.moves` when the episode began
    is_encoding: bool = True


class Committer:
    """The thread is a daemon and is started here, so that it can still commit while Python exits."""

    def __init__(self, store: Store, schema: Schema, template: Template) -> None:
        self._store, self._schema, self._template = store, schema, template
        self._workspace, self._moves = store.workspace, store.workspace.moves
        self.stored_rate = disk_budget.guess_stored_rate((spec.size for spec in template.videos.values()), schema.fps)
        self._failures: list[Exception] = []
        self._locks = ExitStack()
        self._slots = threading.Semaphore(_MAX_ENCODING)
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._work_in_order, name="committer", daemon=True)
        self._thread.start()

    def new_draft(self, record: Record) -> UncommittedEpisode:
        """Starts an episode. Waits while too many episodes are still being encoded."""
        self._slots.acquire()
        with ExitStack() as undo:
            undo.callback(self._slots.release)
            self._workspace.follow()
            moves, plan = self._workspace.moves, undo.enter_context(closing(Plan(self._workspace)))
            header = EpisodeHeader(dataset=self._schema, record=record)
            journal = FrameJournal(self._workspace, header, self._template.videos)
            undo.callback(journal.close)
            draft = UncommittedEpisode(EpisodeBuffer(self._template, plan, journal.add_packet), journal, record, moves)
            undo.pop_all()
        return draft

    def hold(self, draft: UncommittedEpisode) -> None:
        """Finishes the videos, but leaves the commit to a later `save`. After a crash, the current verdict applies."""
        self._write_verdict(draft)
        self._jobs.put(partial(self._finish_videos, draft))

    def save(self, drafts: Sequence[UncommittedEpisode]) -> Saved:
        """Returns when the verdicts are in the journals. If writing a verdict fails, waits for the commits instead."""
        saved = Saved()
        saved.set_running_or_notify_cancel()
        try:
            for draft in drafts:
                self._write_verdict(draft)
            is_safe = True
        except (OSError, DatasetError):
            is_safe = False
        if drafts:
            self._jobs.put(partial(self._commit_all, drafts, saved))
        else:
            log.warning("The episode has no frames, so nothing was stored.")
            saved.set_result(None)
        if not is_safe and (error := saved.exception()):
            raise DatasetError(f"The episode could not be saved: {cause_of(error)}")
        return saved

    def finish(self) -> list[Exception]:
        """Waits for every save. Returns the failures since the last call."""
        self._jobs.put(None)
        self._ended.wait()  # up to Python 3.12, Ctrl-C during `join` wrongly marks the thread as ended
        self._thread.join()
        self._locks.close()
        failures, self._failures = self._failures, []
        return failures

    def _write_verdict(self, draft: UncommittedEpisode) -> None:
        self._workspace.follow()
        if draft.moves != self._workspace.moves:
            draft.journal.follow()
        draft.journal.add_verdict(draft.record.reason, len(draft.episode))

    def _work_in_order(self) -> None:
        try:
            for job in iter(self._jobs.get, None):
                job()
                del job  # otherwise its episode would stay in memory until the next save
        finally:
            self._ended.set()

    def _finish_videos(self, draft: UncommittedEpisode) -> None:
        with suppress(Exception):  # the commit hits the same error, and reports it
            draft.episode.finish()
            draft.journal.make_durable()
        self._release(draft)

    def _release(self, draft: UncommittedEpisode) -> None:
        if draft.is_encoding:
            draft.is_encoding = False
            self._slots.release()

    def _commit_all(self, drafts: Sequence[UncommittedEpisode], saved: Saved) -> None:
        committed, failed = None, len(self._failures)
        for draft in drafts:
            try:
                with closing(draft.journal), closing(draft.episode):
                    committed = self._commit_or_recover(draft)
                for note in committed.problem_notes() if committed else ():
                    log.warning(note)
            except Exception as error:
                log.error("An episode could not be saved, and waits in its journal: %s", cause_of(error))
                self._failures.append(error)
            self._release(draft)
        if len(self._failures) > failed:
            saved.set_exception(self._failures[failed])
        else:
            saved.set_result(committed)

    def _commit_or_recover(self, draft: UncommittedEpisode) -> Committed | None:
        """If the dataset has moved, the staged files are lost, so the episode is recovered from its journal."""
        try:
            if draft.moves == self._follow():
                return self._commit(draft)
        except Exception:
            if draft.moves == self._follow():
                raise
        draft.episode.close()
        draft.journal.follow()
        finish_plan(self._workspace)
        stored = drop_stored_journals(self._store).get(draft.record.id)
        return stored or recover_episode(self._store, draft.journal.files[0], log.warning)

    def _follow(self) -> int:
        self._workspace.follow()
        if (moves := self._workspace.moves) != self._moves:
            log.warning(self._workspace.describe_move())
            with suppress(Timeout):  # if the dataset was only renamed, we already hold its lock
                self._locks.enter_context(self._workspace.writer_lock().acquire(timeout=0.5))
            self._store, self._moves = Store(self._workspace, log.info), moves
        return moves

    def _commit(self, draft: UncommittedEpisode) -> Committed | None:
        episode, record = draft.episode, draft.record
        contents = episode.finish()
        if not len(episode):
            for path in reversed(draft.journal.files):
                path.unlink(missing_ok=True)
            return None
        with suppress(FileNotFoundError):  # someone deleted the journal, but the commit does not need it
            draft.journal.make_durable()
        rate = contents.stored_rate(self._schema.fps)
        self._workspace.require_in_place()
        used = dict.fromkeys(draft.journal.files)
        committed = self._store.commit(episode.plan, episode.template, contents, record, used=used)
        self.stored_rate = rate or self.stored_rate
        if note := record.non_finite_note():
            log.warning(note)
        return committed
