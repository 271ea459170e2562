"""Reads an episode's rows from a data file that several episodes may share."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from recorder.meta.format.columns import read_parquet
from recorder.meta.format.layouts.base import Entry


class _RowFile:
    """Reads each column of a data file at most once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._table: pa.Table | None = None
        self._asked: set[str] | None = set()  # None stands for all
        self._spans: dict[int, tuple[int, int]] | None = None

    def of_episode(self, entry: Entry, names: Sequence[str] | None) -> pa.Table:
        table = self._read(names)
        if len(table) == entry.length or "episode_index" not in table.column_names:
            return table
        start, end = self._span(table, entry)
        return table.slice(start, end - start)

    def of_run(self, entries: Sequence[Entry], names: Sequence[str]) -> pa.Table | None:
        table = self._read(names)
        if not {*names, "episode_index"} <= {*table.column_names}:
            return None
        start = end = self._span(table, entries[0])[0]
        for entry in entries:
            if self._span(table, entry) != (end, end + entry.length):
                return None
            end += entry.length
        return table.slice(start, end - start)

    def _span(self, table: pa.Table, entry: Entry) -> tuple[int, int]:
        if self._spans is None:
            self._spans = _spans(table["episode_index"])
        return self._spans.get(entry.index, (0, 0))

    def _read(self, names: Sequence[str] | None) -> pa.Table:
        if self._asked is not None and names is None:
            self._table, self._asked = read_parquet(self.path), None
        elif self._asked is not None and (new := {*(names or ()), "episode_index"} - self._asked):
            table = read_parquet(self.path, sorted(new))
            for field in self._table.schema if self._table is not None else ():
                table = table.append_column(field, self._table[field.name])  # type: ignore[index]
            self._table, self._asked = table, self._asked | new
        return self._table


def _spans(column: pa.ChunkedArray) -> dict[int, tuple[int, int]]:
    """Returns the start and end row of each episode, by episode number."""
    numbers = column.to_numpy()
    if numbers.dtype.kind not in "iuf" or not len(numbers):
        return {}
    edges = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(numbers)]
    spans: dict[int, tuple[int, int]] = {}
    for number, start, end in zip(numbers[edges[:-1]].tolist(), edges, edges[1:], strict=False):
        spans[number] = spans.get(number, (start,))[0], end
    return spans


class RowCache:
    """Keeps the last data file, because episodes that share a file are usually read one after another.

    Threads can share it. A pickled copy starts empty.
    """

    def __init__(self) -> None:
        self._locks: dict[int, threading.Lock] = {}  # by process id, because a fork could inherit a held lock
        self._file: _RowFile | None = None

    def __reduce__(self) -> tuple[type[RowCache], tuple[()]]:
        return RowCache, ()

    def of_episode(self, path: Path, entry: Entry, names: Sequence[str] | None) -> pa.Table:
        """Returns the episode's rows. The table may have more columns than `names`, or fewer if the file lacks some."""
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            return self._file_at(path).of_episode(entry, names)

    def of_run(self, path: Path, entries: Sequence[Entry], names: Sequence[str]) -> pa.Table | None:
        """Returns these episodes' rows. None unless they follow one another in the file, with the listed lengths."""
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            return self._file_at(path).of_run(entries, names)

    def _file_at(self, path: Path) -> _RowFile:
        if self._file is None or self._file.path != path:
            self._file = _RowFile(path)
        return self._file
