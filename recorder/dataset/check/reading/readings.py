"""Answers the checks' questions about a file: from the cache if its content is the same, or else by reading it."""

from __future__ import annotations

import os
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np
from pydantic import TypeAdapter

from recorder.dataset.check.checked_dataset import CheckedDataset
from recorder.dataset.check.reading.cache import ReadingCache, key_of
from recorder.dataset.check.reading.image_sample import ClipSample, read_clip
from recorder.dataset.check.reading.row_facts import RowExaminer, RowFacts
from recorder.dataset.check.row_reader import RowRun, RunTables, number_runs, numbers_in
from recorder.dataset.quality.cameras import ImageFacts, Pause
from recorder.errors import DatasetError
from recorder.media.frame_times import FrameTimes, read_frame_times
from recorder.media.pool import VideoPool
from recorder.meta.ledger.content import checksum, signature

Value = TypeVar("Value")

SETTLED_S = 2.5  # a file system's clock may be so coarse that a newer file can change again and keep its times
RUNS = TypeAdapter(list[tuple[int, int]])
FACTS = TypeAdapter(RowFacts)
IMAGES: TypeAdapter[ImageFacts | None] = TypeAdapter(ImageFacts | None)
NUMBERS = TypeAdapter(list[float])
_VIDEO_HEADER = struct.Struct("<dII32s")


class Readings:
    """An answer is kept under a checksum of the file, so it follows the file through a renumbering.

    The checksum itself is kept under the file's inode, size and times. A failure to read is never kept.
    """

    def __init__(self, checked: CheckedDataset, cache: ReadingCache, *, deep: bool, measures: bool) -> None:
        self.checked, self.cache, self.deep, self.measures = checked, cache, deep, measures
        self.rows = RowExaminer(checked, measures)
        self.earlier_damage = set[str]()  # signatures of files, which are read as a deep check reads them
        self.damage = set[str]()
        self._videos = VideoPool(max(1, len(checked.info.videos)))
        self._files: dict[Path, tuple[bytes, str]] = {}  # each file's status, and its checksum

    def checksum(self, path: Path, may_read: bool = True) -> str:
        """Empty if the file cannot be read, or is not known and may not be read."""
        if path not in self._files:
            status, is_settled = self._status(path)
            if known := status and self.cache.get(key_of(status)):
                self._files[path] = status, known.decode()
            elif status and may_read and not self.checked.obstacle(path):
                with suppress(OSError):
                    if found := checksum(self.checked.root / path):
                        self._files[path] = status, found
                    if found and is_settled:
                        self.keep(key_of(status), found.encode(), path)
        return self._files.get(path, (b"", ""))[1]

    def signature(self, path: Path) -> str:
        return self.checksum(path, may_read=False).partition(" ")[0] or signature(self.checked.root / path)

    def was_damaged(self, path: Path) -> bool:
        return bool(self.earlier_damage) and self.signature(path) in self.earlier_damage

    def note_damage(self, path: Path) -> None:
        self.damage.add(self.signature(path))

    def keep(self, key: int, value: bytes, *paths: Path) -> None:
        """Keeps nothing if a file has changed since its checksum was taken."""
        if all(path in self._files and self._files[path][0] == self._status(path)[0] for path in paths):
            self.cache.put(key, value)

    def correct(self, other: ReadingCache) -> None:
        """After a deep check, tells the lasting cache of damage, also where a disk changed a file and not its times."""
        if sound := other.damaged() - self.damage:  # but a file that has moved to `discarded/` was not read
            files = [*self._files, *(episode.record.raw_file for episode in self.checked)]
            sound &= set(map(self.signature, files))
        other.note_damage(self.damage, sound)
        for status, found in self._files.values():
            if other.get(key := key_of(status)) not in (None, found.encode()):
                other.put(key, found.encode())

    def answer(self, kind: TypeAdapter[Value], key: int, read: Callable[[], Value], *paths: Path) -> Value:
        if (known := self.cache.get(key)) is not None:
            return kind.validate_json(known)
        value = read()
        self.keep_answer(kind, key, value, *paths)
        return value

    def keep_answer(self, kind: TypeAdapter[Value], key: int, value: Value, *paths: Path) -> None:
        with suppress(ValueError):  # a name is not Unicode
            self.keep(key, kind.dump_json(value), *paths)

    def key(self, path: Path, *question: object) -> int:
        return key_of(self.checksum(path), self.checked.fps, *question)

    def facts_key(self, run: RowRun, every_row: bool) -> int:
        return self.key(run.path, "rows", run.number, run.start, run.length, self.rows.settings, every_row)

    def motion_key(self, run: RowRun, pauses: list[Pause]) -> int:
        return self.key(run.path, "motion", run.start, run.length, self.rows.settings, pauses)

    def runs(self, path: Path) -> list[tuple[int, int]] | None:
        """The `episode_index` and the length of each run of rows in a frame table. None if it cannot be read."""

        def read() -> list[tuple[int, int]]:
            if (numbers := numbers_in(self.checked.root / path, "episode_index")) is None:
                raise DatasetError
            return number_runs(numbers)

        try:
            return None if self.checked.obstacle(path) else self.answer(RUNS, self.key(path, "runs"), read, path)
        except DatasetError:
            return None

    def row_facts(self, run: RowRun, tables: RunTables, every_row: bool) -> RowFacts:
        """Raises DatasetError if the rows cannot be read."""

        def read() -> RowFacts:
            return self.rows.examine([(run.number, tables.of(run))], every_row)[0][0]

        return self.answer(FACTS, self.facts_key(run, every_row), read, run.path)

    def motion(self, run: RowRun, tables: RunTables, pauses: list[Pause]) -> dict[Pause, float]:
        def read() -> list[float]:
            return self.rows.motion(self.rows.columns(tables.of(run)), pauses)

        found = self.answer(NUMBERS, self.motion_key(run, pauses), read, run.path) if pauses else []
        return dict(zip(pauses, found, strict=True))

    def frame_times(self, path: Path) -> FrameTimes:
        checked = self.checked
        if not checked.obstacle(path):
            if known := self.cache.get(self.key(path, "times")):
                first_s, width, height, codec = _VIDEO_HEADER.unpack_from(known)
                seconds = np.frombuffer(known, "<f8", offset=_VIDEO_HEADER.size)
                return FrameTimes(checked.fps, seconds, first_s, (width, height), codec.rstrip(b"\0").decode())
            with suppress(DatasetError), self._videos.video(checked.root / path, checked.fps) as video:
                self.keep_frame_times(path, times := read_frame_times(video))
                return times
        return FrameTimes(checked.fps)

    def keep_frame_times(self, path: Path, times: FrameTimes) -> None:
        header = _VIDEO_HEADER.pack(times.first_s, *times.size, times.codec.encode())
        self.keep(self.key(path, "times"), header + times.seconds.astype("<f8").tobytes(), path)

    def images(self, path: Path, sample: ClipSample) -> ImageFacts | None:
        """Raises DatasetError if an image does not decode."""

        def read() -> ImageFacts | None:
            with self._videos.video(self.checked.root / path, self.checked.fps) as video:
                return read_clip(video, sample)

        return self.answer(IMAGES, self.key(path, *sample), read, path)

    def close(self) -> None:
        self._videos.close()

    def _status(self, path: Path) -> tuple[bytes, bool]:
        """What changes with any write to the file, or nothing if there is no file; and whether the file is old."""
        try:
            it = os.stat(f"{self.checked.root}/{path}")  # noqa: PTH116
        except OSError:
            return b"", False
        status = b"%x %x %x %x %x" % (it.st_dev, it.st_ino, it.st_size, it.st_mtime_ns, it.st_ctime_ns)
        return status, time.time() - it.st_ctime > SETTLED_S
