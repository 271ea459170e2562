"""Collects the rows of one numeric column: in memory while they are few, and then in a file."""

from __future__ import annotations

import mmap
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np

from recorder.meta.format.arrays import Array

MOST_IN_MEMORY = 16_000_000  # bytes. A window of audio adds 1 MB a second


class ColumnBuffer:
    def __init__(self, folder: Path) -> None:
        """The file has no name, so a crash leaves nothing in `folder`."""
        self._folder = folder
        self._held = bytearray()
        self._file: IO[bytes] | None = None

    def add(self, row: bytes) -> None:
        self._held += row
        if len(self._held) > MOST_IN_MEMORY:
            self._write()

    def finish(self, dtype: str) -> Array:
        """All values, flat. They stay readable after `close`. The system can drop a file's pages when it needs room."""
        if self._file is None:
            return np.frombuffer(self._held, dtype)
        return np.frombuffer(mmap.mmap(self._write().fileno(), 0, access=mmap.ACCESS_COPY), dtype)

    def close(self) -> None:
        if self._file:
            with suppress(OSError):  # a full disk, which a write has already reported
                self._file.close()

    def _write(self) -> IO[bytes]:
        self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        self._file.write(self._held)
        self._file.flush()
        self._held.clear()
        return self._file
