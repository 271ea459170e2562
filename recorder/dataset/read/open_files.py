"""What a Dataset keeps open between calls, since episodes that share a file are usually read one after another."""

from __future__ import annotations

import os
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from recorder.media.decode import VideoFile
from recorder.meta.format.columns import read_parquet
from recorder.meta.format.layout import Entry


class RowFile:
    """Each of its columns is read once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._table: pa.Table | None = None
        self._asked: set[str] | None = set()  # None stands for all
        self._spans: dict[int, tuple[int, int]] | None = None

    def of_episode(self, entry: Entry, names: Sequence[str] | None) -> pa.Table:
        """With at least those of the named columns that the file has."""
        table = self._read(names)
        if len(table) == entry.length or "episode_index" not in table.column_names:
            return table
        if self._spans is None:
            self._spans = _spans(table["episode_index"])
        start, end = self._spans.get(entry.index, (0, 0))
        return table.slice(start, end - start)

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
    """From each episode's first row to its last."""
    numbers = column.to_numpy()
    if numbers.dtype.kind not in "iuf" or not len(numbers):
        return {}
    edges = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(numbers)]
    spans: dict[int, tuple[int, int]] = {}
    for number, start, end in zip(numbers[edges[:-1]].tolist(), edges, edges[1:], strict=False):
        spans[number] = spans.get(number, (start,))[0], end
    return spans


class OpenFiles:
    """Left behind by a fork or a pickle, since a child would share their positions with its parent."""

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self.videos: OrderedDict[Path, VideoFile] = OrderedDict()
        self._rows: RowFile | None = None

    def __reduce__(self) -> tuple[type[OpenFiles], tuple[()]]:
        return OpenFiles, ()

    def rows_in(self, path: Path) -> RowFile:
        if self._rows is None or self._rows.path != path:
            self._rows = RowFile(path)
        return self._rows

    @contextmanager
    def for_this_process(self) -> Iterator[OpenFiles]:
        if self._pid != os.getpid():
            self._pid, self._lock, self.videos = os.getpid(), threading.Lock(), OrderedDict()
        with self._lock:
            yield self
