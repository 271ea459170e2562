"""Commits the Python writer's episodes in the background, in the order in which they were saved."""

from __future__ import annotations

import logging
import queue
import threading
from concurrent.futures import Future

from recorder.meta.ledger import Committed, Record
from recorder.writers import room
from recorder.writers.episode import Episode
from recorder.writers.store import Store
from recorder.writers.template import Template

log = logging.getLogger("recorder")

Saved = Future[Committed | None]
_MAX_UNCOMMITTED = 4  # episodes, each with its own threads and queue of pictures


class Committer:
    """Its thread is a daemon and is started here, so that it can still commit while Python exits."""

    def __init__(self, store: Store, template: Template) -> None:
        self._store, self._template = store, template
        self._fps = round(template.info.fps)
        self.stored_rate = room.guess_stored_rate((spec.size for spec in template.videos.values()), self._fps)
        self._failures: list[Exception] = []
        self._slots = threading.Semaphore(_MAX_UNCOMMITTED)
        self._saves: queue.SimpleQueue[tuple[Episode, Record, Saved] | None] = queue.SimpleQueue()
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._commit_in_order, name="committer", daemon=True)
        self._thread.start()

    def new_episode(self) -> Episode:
        """Waits while too many are uncommitted."""
        self._slots.acquire()
        try:
            return self._store.new_episode(self._template)
        except BaseException:
            self._slots.release()
            raise

    def save(self, episode: Episode | None, record: Record) -> Saved:
        saved = Saved()
        saved.set_running_or_notify_cancel()
        if episode is None:
            log.warning("The episode has no frames, so nothing was stored.")
            saved.set_result(None)
        else:
            self._saves.put((episode, record, saved))
        return saved

    def finish(self) -> list[Exception]:
        """Waits for every save. Returns the failures that it has not returned before."""
        self._saves.put(None)
        self._ended.wait()  # a join that Ctrl-C interrupts leaves the thread marked as ended, up to Python 3.12
        self._thread.join()
        failures, self._failures = self._failures, []
        return failures

    def _commit_in_order(self) -> None:
        try:
            while self._commit_next():
                pass
        finally:
            self._ended.set()

    def _commit_next(self) -> bool:
        if (save := self._saves.get()) is None:
            return False
        episode, record, saved = save
        try:
            try:
                committed = self._commit(episode, record)
            finally:
                self._slots.release()
                episode.close()
        except Exception as error:
            log.error("An episode could not be saved: %s", error)
            self._failures.append(error)
            saved.set_exception(error)
        else:
            saved.set_result(committed)
        return True

    def _commit(self, episode: Episode, record: Record) -> Committed | None:
        contents = episode.finish()
        if not len(episode):
            return None
        rate = contents.stored_rate(self._fps)
        committed = self._store.commit(episode, contents, record)
        self.stored_rate = rate or self.stored_rate
        if note := record.non_finite_note():
            log.warning(note)
        return committed
