"""Stores rows of numbers on disk, for random access that uses no process memory."""

from __future__ import annotations

import os
import tempfile
import weakref
from typing import Any

import numpy as np

from recorder.errors import RecorderError
from recorder.meta.format.arrays import Array


class RowStore:
    """Uses an unnamed temporary file. Forked workers share the file, and it is deleted when the last one exits."""

    def __init__(self, dtype: str, content: bytes = b"") -> None:
        self.dtype = np.dtype(dtype)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._values = 0
        self.add(np.frombuffer(content, dtype))

    def __reduce__(self) -> tuple[Any, ...]:
        self._file.seek(0)
        return RowStore, (self.dtype.name, self._file.read())

    def add(self, *parts: Array) -> int:
        """Joins the parts on their last axis. Returns the offset of the first value, for `read`."""
        try:
            with np.errstate(over="ignore"):
                rows = np.concatenate(parts, -1, dtype=self.dtype)
            self._file.write(rows.tobytes())
            self._file.flush()
        except OSError as error:
            why = f"{tempfile.gettempdir()} cannot hold the states and actions ({error.strerror})"
            raise RecorderError(f"{why}. Set TMPDIR to a larger folder.") from None
        self._values += rows.size
        return self._values - rows.size

    def read(self, offset: int, rows: int, width: int) -> Array:
        size = self.dtype.itemsize
        content = os.pread(self._file.fileno(), rows * width * size, offset * size)
        return np.frombuffer(content, self.dtype).reshape(rows, width)
