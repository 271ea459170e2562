"""Reads a frame table an episode at a time, in little memory however long or wide the file is."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import groupby, pairwise
from pathlib import Path
from tempfile import TemporaryFile, gettempdir

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recorder.errors import DatasetError
from recorder.meta.layout import Entry

_BATCH_ROWS = 250
_PAGE_BYTES = 1 << 20  # Arrow holds about 3.5 of these for each column that it is reading
_PAGES_AT_ONCE = 12


def episodes_in(path: Path, only: Entry | None, shared: bool) -> Iterator[tuple[int, pa.Table]]:
    """Each run of rows with one `episode_index`; or all rows, if the file is just that of the `only` episode."""
    with pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
        if only and (not shared or file.metadata.num_rows == only.length):
            yield only.index, file.read(use_threads=False)
            return
        batches = (batch for group in range(file.num_row_groups) for batch in _batches(file, group))
        pieces = (piece for batch in batches for piece in _runs(batch))
        for index, run in groupby(pieces, lambda piece: int(piece["episode_index"][0].as_py())):
            yield index, pa.Table.from_batches(list(run))


def _runs(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    changes = np.flatnonzero(np.diff(batch["episode_index"].to_numpy(zero_copy_only=False))) + 1
    return (batch.slice(start, end - start) for start, end in pairwise([0, *changes, len(batch)]))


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
