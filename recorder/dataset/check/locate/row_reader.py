"""Reads a frame table an episode at a time, in little memory however long or wide the file is."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recorder.dataset.check.locate.listing import Unreadable
from recorder.errors import DatasetError
from recorder.meta.format.arrays import Array
from recorder.meta.format.columns import to_numpy
from recorder.meta.format.schema import STANDARD

_BATCH_ROWS = 250
_PAGE_BYTES = 1 << 20  # Arrow holds about 3.5 of these for each column that it is reading
_PAGES_AT_ONCE = 12


class RowRun(NamedTuple):
    """Rows of one episode that follow each other in a file."""

    number: int
    path: Path
    start: int
    length: int
    file_rows: int


def numbers_in(path: Path, name: str) -> Array:
    """A standard column, with -1 for each row that has no such number."""
    try:
        with pq.ParquetFile(str(path), pre_buffer=False) as file:
            table, rows = file.read([name], use_threads=False), file.metadata.num_rows
    except Unreadable:
        raise DatasetError(f"{path} is damaged.") from None
    try:
        return whole_numbers(to_numpy(table[name], STANDARD[name]))
    except Unreadable:
        return np.full(rows, -1)


def whole_numbers(column: Array) -> Array:
    """With -1 for any other value."""
    values = column.ravel()
    return np.where((values >= 0) & (values < 2**53) & (np.floor(values) == values), values, -1).astype(np.int64)


def tables_of(path: Path, runs: Sequence[RowRun]) -> Iterator[pa.Table]:
    """One for each run. They are in the file's order."""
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
    """Many long columns are read a few at a time, and all but the last few wait in temporary files."""

    def read(columns: list[str] | None) -> Iterator[pa.RecordBatch]:
        yield from file.iter_batches(_BATCH_ROWS, [group], columns, use_threads=False)

    facts = file.metadata.row_group(group)
    pages = sum(min(1, facts.column(n).total_uncompressed_size / _PAGE_BYTES) for n in range(facts.num_columns))
    if not (spooled := int(pages // _PAGES_AT_ONCE)):
        yield from read(None)
        return
    schema = file.schema_arrow
    *waiting, last = (schema.names[start :: spooled + 1] for start in range(spooled + 1))
    with ExitStack() as spools:
        readers = [spools.enter_context(_spooled(read(names))) for names in waiting]
        for batches in zip(*readers, read(last), strict=True):
            columns = {name: batch[name] for batch in batches for name in batch.schema.names}
            yield pa.RecordBatch.from_pydict(columns, schema)


@contextmanager
def _spooled(batches: Iterator[pa.RecordBatch]) -> Iterator[Iterator[pa.RecordBatch]]:
    with _writing_spool():
        spool = TemporaryFile(buffering=0)  # noqa: SIM115
    with spool:
        writer = None
        for batch in batches:
            with _writing_spool():
                writer = writer or pa.ipc.new_stream(spool, batch.schema)
                writer.write_batch(batch)
        spool.seek(0)
        yield pa.ipc.open_stream(spool)


@contextmanager
def _writing_spool() -> Iterator[None]:
    """Or a full disk would pass for damage to the dataset."""
    try:
        yield
    except OSError as error:
        raise DatasetError(
            f"Checking needs room in {gettempdir()} ({error}). Set TMPDIR to a folder with more."
        ) from None
