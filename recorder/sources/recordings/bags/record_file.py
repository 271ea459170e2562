"""A file that is a series of records with an index at its end, as MCAP files and ROS 1 bags are."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import TypeVar

from recorder.sources.recordings.bags.compression import ZSTD_SUFFIX, write_plain
from recorder.sources.recordings.bags.storage import CHUNK_TOO_LARGE, MAX_CHUNK_BYTES, Storage, UnreadableError

T = TypeVar("T")
MAX_CHUNK_RECORDS = 500_000
BAD_RECORD = "a record is damaged"
INCOMPLETE = "a chunk is incomplete"


class RecordFile(Storage):
    def __init__(self, path: Path, note: Callable[[str], None]) -> None:
        super().__init__(path, note)
        if not path.stat().st_size:
            raise UnreadableError("it is empty")
        with ExitStack() as held:
            if path.suffix == ZSTD_SUFFIX:
                file = held.enter_context(TemporaryFile())
                write_plain(path, file, note)
                self._descriptor = file.fileno()
            else:
                self._descriptor = held.enter_context(path.open("rb", buffering=0)).fileno()
            self._size = os.fstat(self._descriptor).st_size
            self._find_chunks()
            self._held = held.pop_all()

    @abstractmethod
    def _find_chunks(self) -> None:
        """Fills `channels` and `chunks`."""

    def close(self) -> None:
        self._held.close()

    def _bytes(self, place: int, length: int) -> memoryview:
        """Fewer at the end of the file."""
        if (length := min(length, self._size - place)) > MAX_CHUNK_BYTES:
            raise UnreadableError(CHUNK_TOO_LARGE)
        return memoryview(os.pread(self._descriptor, length, place) if length > 0 else b"")


def limited(records: Iterator[T]) -> Iterator[T]:
    yield from islice(records, MAX_CHUNK_RECORDS)
    if next(records, None):
        raise UnreadableError(f"a chunk is over the limit of {MAX_CHUNK_RECORDS:,} messages")
