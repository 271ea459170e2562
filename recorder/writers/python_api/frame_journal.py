"""Keeps the Python writer's episode on disk from its first frame until its commit. See docs/architecture.md."""

from __future__ import annotations

import errno
import os
import threading
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recorder.files import contents, sync_descriptor
from recorder.media.encode import Packet
from recorder.writers.python_api.frame_records import (
    EpisodeHeader,
    FrameRecord,
    PacketRecord,
    RowRecord,
    VerdictRecord,
    checksum_of,
    pack,
)
from recorder.writers.workspace.journal_names import BACKLOG, FRAMES, journal_name, last_number
from recorder.writers.workspace.workspace import Workspace, make_folder, sync

_SYNC_EVERY_S = 0.5
_SPARE = bytes(256)  # follows each record, so that a full disk still has room for the verdict


@dataclass
class _Slot:
    offset: int
    size: int
    waiting: set[str]  # the cameras that have not encoded this row


class FrameJournal:
    """Rows and encoded packets are appended to the journal file. Images that are not encoded yet are kept in reusable
    slots of the backlog file. The backlog is not synced, so it costs a copy in memory and little disk traffic.

    The caller's thread adds rows, and each encoder's thread adds packets.
    """

    def __init__(self, workspace: Workspace, header: EpisodeHeader, cameras: Collection[str]) -> None:
        self._workspace, self._cameras = workspace, cameras
        self._lock = threading.RLock()  # reentrant, because a signal handler may call `save_episode`
        self._end = self._backlog_end = 0
        self._slots: dict[int, _Slot] = {}  # by row
        self._free: dict[int, list[int]] = defaultdict(list)  # offsets, by size
        make_folder(workspace.journals)
        self._name = journal_name(last_number(workspace.journals) + 1, header.record.id, FRAMES)
        with ExitStack() as opened:
            self._journal, self._backlog = (opened.enter_context(path.open("x+b", 0)).fileno() for path in self.files)
            self._append(header)
            self._opened = opened.pop_all()
        self._stop_syncing = threading.Event()
        self._syncer = threading.Thread(target=self._keep_synced, name="sync", daemon=True)
        self._syncer.start()

    @property
    def files(self) -> tuple[Path, Path]:
        path = self._workspace.journals / self._name
        return path, path.with_suffix(BACKLOG)

    def add_row(self, number: int, row: Mapping[str, Any], task: str) -> None:
        """`row` comes from `check_frame`. It replaces any earlier row with the same number."""
        images = {key: row[key] for key in self._cameras}
        values = {
            key: value if isinstance(value, str) else (value.dtype.str, value.tobytes())
            for key, value in row.items()
            if key not in images
        }
        arrays = list(images.values())
        offset = self._take_slot(number, sum(array.nbytes for array in arrays)) if arrays else 0
        _write(self._backlog, arrays, offset)
        forms = {key: (array.dtype.str, array.shape) for key, array in images.items()}
        self._append(RowRecord(number, task, values, forms, offset, checksum_of(arrays)))

    def add_packet(self, camera: str, packet: Packet) -> None:
        with self._lock:
            self._append(PacketRecord(camera, *packet))
            if slot := self._slots.get(packet.row):
                slot.waiting.discard(camera)
                if not slot.waiting:
                    self._free_slot(packet.row)

    def add_verdict(self, reason: str | None, rows: int) -> None:
        self._append(VerdictRecord(reason, rows), spare=b"")

    def make_durable(self) -> None:
        """Call this when the encoders have finished. The episode then also survives a power cut."""
        self._stop_syncer()
        sync_descriptor(self._journal)
        sync(self._workspace.journals)
        if not self._slots:
            os.ftruncate(self._backlog, 0)

    def follow(self) -> None:
        """Call this after the dataset has moved. Copies any file that did not move with it."""
        make_folder(self._workspace.journals)
        with self._lock:
            for descriptor, path in zip((self._journal, self._backlog), self.files, strict=True):
                if not path.exists():
                    with path.open("x+b") as copy:
                        copy.writelines(contents(descriptor))
                        os.dup2(copy.fileno(), descriptor, inheritable=False)

    def close(self) -> None:
        """Syncs and closes the files, but does not delete them."""
        self._stop_syncer()
        with self._opened, suppress(OSError):
            if self.files[0].exists():
                sync_descriptor(self._backlog)
                self.make_durable()

    def _append(self, item: FrameRecord, spare: bytes = _SPARE) -> None:
        record = pack(item)
        with self._lock:
            _write(self._journal, [record, spare], self._end)
            self._end += len(record)  # only now, so that the next record replaces a torn one

    def _take_slot(self, row: int, size: int) -> int:
        with self._lock:
            self._free_slot(row)
            if not self._free[size]:
                self._free[size].append(self._backlog_end)
                self._backlog_end += size
            self._slots[row] = _Slot(self._free[size].pop(), size, set(self._cameras))
            return self._slots[row].offset

    def _free_slot(self, row: int) -> None:
        if slot := self._slots.pop(row, None):
            self._free[slot.size].append(slot.offset)

    def _keep_synced(self) -> None:
        synced = 0
        while not self._stop_syncing.wait(_SYNC_EVERY_S):
            if (end := self._end) != synced:
                with suppress(OSError):  # the commit hits the same error, and reports it
                    sync_descriptor(self._journal)
                    if not synced:
                        sync(self._workspace.journals)
                    synced = end

    def _stop_syncer(self) -> None:
        self._stop_syncing.set()
        self._syncer.join()


def _write(descriptor: int, parts: Sequence[Any], offset: int) -> None:
    if parts and os.pwritev(descriptor, parts, offset) < sum(memoryview(part).nbytes for part in parts):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
