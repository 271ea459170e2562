"""Writes journals on background threads, so that a slow or full disk never blocks capture."""

from __future__ import annotations

import queue
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from recorder.errors import RecorderError
from recorder.journal.file import JournalFile
from recorder.journal.records import Item, Mark, TakeHeader
from recorder.writers.workspace.workspace import Workspace, make_folder, sync

_SYNC_EVERY_S = 0.5


class JournalWriter:
    """One thread writes. A second syncs and measures free space, so that a slow sync does not delay writes."""

    def __init__(self, workspace: Workspace, on_change: Callable[[], None]) -> None:
        self._workspace, self._moves, folder = workspace, workspace.moves, workspace.journals
        make_folder(folder)
        for leftover in folder.glob("*.new"):
            leftover.unlink()
        self.free_bytes = shutil.disk_usage(folder).free
        self.failures: queue.SimpleQueue[tuple[Path, OSError | RecorderError]] = queue.SimpleQueue()
        self._on_change = on_change  # called when a journal appears or ends
        self._queued_bytes = self._written_bytes = 0  # each counter is changed by one thread only
        self._give_up_at = float("inf")
        self._batches: queue.SimpleQueue[tuple[Path, list[Item] | bytes, int] | None] = queue.SimpleQueue()
        self._to_sync: queue.SimpleQueue[str] = queue.SimpleQueue()  # file names, or "" for the folder
        self._sync_now, self._written = threading.Event(), threading.Event()
        self._files: dict[str, JournalFile] = {}
        self._syncer = threading.Thread(target=self._keep_synced, name="sync", daemon=True)
        self._syncer.start()
        threading.Thread(target=self._keep_writing, name="journal", daemon=True).start()

    @property
    def backlog_bytes(self) -> int:
        return self._queued_bytes - self._written_bytes

    def write(self, path: Path, items: list[Item], size: int) -> None:
        """A TakeHeader opens a journal and an `end` mark closes it. Only `path.name` is used: the dataset may move."""
        self._queued_bytes += size
        self._batches.put((path, items, size))

    def write_whole(self, path: Path, data: bytes) -> None:
        """Writes a small file atomically."""
        self._batches.put((path, data, 0))

    def close(self) -> None:
        """Returns at once. `closed` becomes true when everything is written and synced."""
        self._give_up_at = time.monotonic() + 3
        self._batches.put(None)

    @property
    def closed(self) -> bool:
        return not self._syncer.is_alive()

    def _keep_writing(self) -> None:
        try:
            for path, items, size in iter(self._batches.get, None):
                try:
                    self._follow_dataset()
                    self._write(self._workspace.journals / path.name, items)
                except (OSError, RecorderError) as error:
                    self.failures.put((path, error))
                    self._close_file(path.name)
                self._written_bytes += size
        finally:
            for name in list(self._files):
                self._close_file(name)
            self._written.set()
            self._sync_now.set()

    def _follow_dataset(self) -> None:
        self._workspace.follow()
        if (moves := self._workspace.moves) != self._moves:
            make_folder(self._workspace.journals)
            for name, file in self._files.items():
                file.keep_at(self._workspace.journals / name)
                self._to_sync.put(name)
            self._moves = moves
            self._to_sync.put("")
            self._on_change()

    def _write(self, path: Path, items: list[Item] | bytes) -> None:
        if isinstance(items, bytes):
            make_folder(path.parent)
            (unfinished := path.with_suffix(".new")).write_bytes(items)
            sync(unfinished)
            unfinished.rename(path)
            self._to_sync.put("")
            self._on_change()
            return
        opens, name = isinstance(items[0], TakeHeader), path.name
        if opens:
            make_folder(path.parent)
            self._files[name] = JournalFile(path, lambda: time.monotonic() < self._give_up_at)
        if name not in self._files:
            return  # an earlier write to this journal failed
        self._files[name].add(items)
        self._to_sync.put(name)
        marks = {item.kind for item in items if isinstance(item, Mark)}
        if opens:
            self._to_sync.put("")
            self._on_change()
        if "verdict" in marks:
            self._sync_now.set()
        if "end" in marks:
            self._files[name].finish()
            self._close_file(name)

    def _close_file(self, name: str) -> None:
        if file := self._files.pop(name, None):
            with suppress(OSError):
                file.close()
            self._on_change()

    def _keep_synced(self) -> None:
        last_round = False
        while not last_round:
            self._sync_now.wait(_SYNC_EVERY_S)
            self._sync_now.clear()
            last_round = self._written.is_set()
            for name in {self._to_sync.get() for _ in range(self._to_sync.qsize())}:
                path = self._workspace.journals / name
                try:
                    sync(path)
                except FileNotFoundError:
                    pass  # already committed
                except OSError as error:
                    self.failures.put((path, error))
            with suppress(OSError):
                self.free_bytes = shutil.disk_usage(self._workspace.journals).free
