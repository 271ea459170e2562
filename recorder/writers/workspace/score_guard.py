"""The part of every commit that keeps a trainer from using scores that do not cover the dataset."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from recorder.meta.format.score_files import DEFAULT_SCORES, score_files
from recorder.meta.format.withheld_scores import (
    Withheld,
    is_from_default_scorer,
    must_be_whole,
    why_withheld,
    with_mark,
    with_totals,
)


class ScoreFile(NamedTuple):
    path: Path
    schema: pa.Schema
    rows: int

    @property
    def withheld(self) -> Withheld | None:
        return why_withheld(self.schema)

    def mark_for(self, frames: int) -> Withheld | None:
        """The mark that the file must have in a dataset of this many frames."""
        return (
            self.withheld if self.withheld is Withheld.OUTDATED else Withheld.INCOMPLETE if self.rows < frames else None
        )

    def copy(self, target: Path, why: Withheld | None, *, empty: bool = False) -> None:
        """An empty copy may stand in a smaller dataset, where the old totals would make it look stale."""
        schema = with_mark(with_totals(self.schema, 0, 0) if empty else self.schema, why)
        with pq.ParquetFile(self.path) as source, pq.ParquetWriter(target, schema) as copy:
            for group in range(0 if empty else source.num_row_groups):
                copy.write_table(pa.table(source.read_row_group(group, use_threads=False).columns, schema=schema))


def guarded(name: Path, path: Path) -> ScoreFile | None:
    """The file at `path`, if scores of that name must be whole. No trainer reads a damaged file either."""
    with suppress(OSError, pa.ArrowException):
        if path.is_file():
            status = path.stat()
            file = _read_footer(path, (status.st_ino, status.st_size, status.st_mtime_ns))
            return file if must_be_whole(name, file.schema) else None
    return None


def guarded_files(root: Path) -> Iterator[ScoreFile]:
    return filter(None, (guarded(name, root / name) for name in score_files(root)))


def default_scores(path: Path) -> ScoreFile | None:
    file = guarded(DEFAULT_SCORES, path)
    return file if file and is_from_default_scorer(file.schema) else None


@lru_cache(8)  # a footer grows with the dataset, and a recording would read it at every commit
def _read_footer(path: Path, _stamp: object) -> ScoreFile:
    with pq.ParquetFile(path) as file:
        return ScoreFile(path, file.schema_arrow, file.metadata.num_rows)
