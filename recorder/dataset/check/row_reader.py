"""Reads a frame table an episode at a time, in little memory however long or wide the file is."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recorder.meta.format.arrays import Array
from recorder.meta.format.columns import to_numpy
from recorder.meta.format.layouts.list_damage import PARSE_ERRORS
from recorder.meta.format.schema import STANDARD

_BATCH_ROWS = 250
_PAGE_BYTES = 1 << 20  # Arrow holds about 3.5 of these for each column that it is reading
_PAGES_AT_ONCE = 12
_WINDOW_BYTES = 40 << 20


class RowRun(NamedTuple):
    """Consecutive rows of one episode in a file."""

    number: int
    path: Path
    start: int
    length: int
    file_rows: int


def numbers_in(path: Path, name: str) -> Array | None:
    """Reads a standard integer column. A missing or invalid value becomes -1. None if the file is damaged."""
    try:
        with pq.ParquetFile(str(path), pre_buffer=False) as file:
            table, rows = file.read([name], use_threads=False), file.metadata.num_rows
    except PARSE_ERRORS:
        return None
    try:
        return whole_numbers(to_numpy(table[name], STANDARD[name]))
    except PARSE_ERRORS:
        return np.full(rows, -1)


def whole_numbers(column: Array) -> Array:
    """The column as int64. A value that is negative or not whole becomes -1."""
    values = column.ravel()
    return np.where((values >= 0) & (values < 2**53) & (np.floor(values) == values), values, -1).astype(np.int64)


def tables_of(path: Path, runs: Sequence[RowRun]) -> Iterator[pa.Table]:
    """One table for each run. `runs` must be in file order."""
    with pq.ParquetFile(str(path), buffer_size=1 << 16, pre_buffer=False) as file:
        if runs[0].length == file.metadata.num_rows:
            yield file.read(use_threads=False)
            return
        waiting, pieces, row = deque(runs), [], 0
        for batch in (batch for group in range(file.num_row_groups) for batch in _batches(file, group)):
            while waiting and waiting[0].start < row + len(batch):
                start, end = max(0, waiting[0].start - row), waiting[0].start + waiting[0].length - row
                pieces.append(batch.slice(start, end - start))
                if end > len(batch):
                    break
                yield pa.Table.from_batches(pieces)
                waiting.popleft()
                pieces = []
            row += len(batch)


def _batches(file: pq.ParquetFile, group: int) -> Iterator[pa.RecordBatch]:
    """The rows of one row group.

    Streaming many long columns together takes too much memory. So a wide group is read in windows of rows, one
    column at a time. Arrow cannot seek within a group, so each window decodes the rows before it again.
    """
    metadata = file.metadata.row_group(group)
    columns = [metadata.column(number) for number in range(metadata.num_columns)]
    if sum(min(1, column.total_uncompressed_size / _PAGE_BYTES) for column in columns) < _PAGES_AT_ONCE:
        yield from file.iter_batches(_BATCH_ROWS, [group], use_threads=False)
        return
    decoded_bytes = sum(max(column.total_uncompressed_size, 4 * column.num_values) for column in columns)
    window = max(1, metadata.num_rows * _WINDOW_BYTES // decoded_bytes)
    for number in range(-(-metadata.num_rows // window)):
        yield from _window_batches(file, group, window, number)


def _window_batches(file: pq.ParquetFile, group: int, rows: int, number: int) -> Iterator[pa.RecordBatch]:
    columns = [
        next(islice(file.iter_batches(rows, [group], [name], use_threads=False), number, None))[name]
        for name in file.schema_arrow.names
    ]
    window = pa.RecordBatch.from_arrays(columns, schema=file.schema_arrow)
    for start in range(0, len(window), _BATCH_ROWS):
        yield window.take(np.arange(start, min(start + _BATCH_ROWS, len(window))))  # a slice would keep it all alive
