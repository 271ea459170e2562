"""Reads a frame table an episode at a time, in one pass."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recorder.errors import DatasetError
from recorder.meta.format.arrays import Array
from recorder.meta.format.columns import to_numpy
from recorder.meta.format.layouts.list_damage import PARSE_ERRORS
from recorder.meta.format.schema import STANDARD

_BATCH_ROWS = 250


class RowRun(NamedTuple):
    """Consecutive rows of one episode in a file."""

    number: int
    path: Path
    start: int
    length: int
    file_rows: int

    @property
    def place(self) -> tuple[list[str], int]:
        return path_order(self.path), self.start


def path_order(path: Path) -> list[str]:
    """Sorts as paths do. A path that is compared itself keeps its parts in memory."""
    return str(path).split(os.sep)  # noqa: PTH206


def numbers_in(path: Path, name: str) -> Array | None:
    """Reads a standard integer column. A missing or invalid value becomes -1. None if the file is damaged."""
    try:
        with pq.ParquetFile(str(path), pre_buffer=False) as file:
            table, rows = file.read([name], use_threads=False), file.metadata.num_rows
    except PARSE_ERRORS:
        return None
    return numbers_of(table, name, rows)


def numbers_of(table: pa.Table, name: str, rows: int) -> Array:
    try:
        return whole_numbers(to_numpy(table[name], STANDARD[name]))
    except PARSE_ERRORS:
        return np.full(rows, -1)


def number_runs(numbers: Array) -> list[tuple[int, int]]:
    """The number and the length of each run of equal numbers."""
    edges = [0, *((numbers[1:] != numbers[:-1]).nonzero()[0] + 1).tolist(), len(numbers)] if len(numbers) else []
    return [(int(numbers[start]), end - start) for start, end in pairwise(edges)]


def whole_numbers(column: Array) -> Array:
    """The column as int64. A value that is negative or not whole becomes -1."""
    values = column.ravel()
    if values.dtype == np.int64 and values.view(np.uint64).max(initial=0) < 2**53:
        return values
    return np.where((values >= 0) & (values < 2**53) & (np.floor(values) == values), values, -1).astype(np.int64)


class RunTables:
    """Opens the file only when a run is asked for. Ask in file order."""

    def __init__(self, path: Path, runs: Sequence[RowRun]) -> None:
        self._tables = zip(runs, tables_of(path, runs), strict=False)
        self._last: tuple[RowRun, pa.Table] | None = None

    def of(self, run: RowRun) -> pa.Table:
        """Raises DatasetError if the file is damaged."""
        try:
            while self._last is None or self._last[0] != run:
                self._last = next(self._tables)
        except (StopIteration, *PARSE_ERRORS):
            raise DatasetError from None
        return self._last[1]


def tables_of(path: Path, runs: Sequence[RowRun]) -> Iterator[pa.Table]:
    """One table for each run, which must be in file order. Memory holds one episode, and a few pages of each column."""
    with pq.ParquetFile(str(path), buffer_size=1 << 16, pre_buffer=False) as file:
        if runs[0].length == file.metadata.num_rows:
            yield file.read(use_threads=False)
            return
        groups = range(file.num_row_groups)
        batches = (batch for group in groups for batch in file.iter_batches(_BATCH_ROWS, [group], use_threads=False))
        waiting, pieces, row = deque(runs), [], 0
        for batch in batches:
            while waiting and waiting[0].start < row + len(batch):
                start, end = max(0, waiting[0].start - row), waiting[0].start + waiting[0].length - row
                pieces.append(batch.slice(start, end - start))
                if end > len(batch):
                    break
                yield pa.Table.from_batches(pieces)
                waiting.popleft()
                pieces = []
            row += len(batch)
