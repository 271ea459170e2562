"""Gives new numbers to the episodes that an edit does not otherwise change.

Their statistics, digests and measures stay as they are stored. That holds only for files that we wrote.
It uses no threads: passing the GIL at each of a small file's many system calls costs more CPU.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.read.dataset import Dataset
from recorder.meta.format.arrays import Array
from recorder.meta.format.columns import parquet_bytes, read_own_parquet, to_numpy
from recorder.meta.format.stats import Histogram
from recorder.meta.ledger.content import signature, signature_of, video_signatures
from recorder.writers.appender import Appender, RenumberedRows
from recorder.writers.survey import cameras_with_stats
from recorder.writers.workspace.plan import Plan

_BATCH_ROWS = 1000


class _Due(NamedTuple):
    copy: EpisodeCopy
    number: int
    first_row: int


@dataclass
class _RenumberedRun:
    last: int  # the new number of the last episode that was tried
    rows: dict[int, RenumberedRows] = field(default_factory=dict)  # by new number
    columns: dict[str, Array] = field(default_factory=dict)  # of the episodes that the dataset's statistics cover
    histograms: list[dict[str, Histogram]] = field(default_factory=list)


class Renumberer:
    def __init__(self, old: Dataset, schema: pa.Schema, copies: Sequence[EpisodeCopy], appender: Appender, plan: Plan):
        """`copies` are the episodes that `appender` gets next. `schema` comes from `renumberable_schema`."""
        self._old, self._schema, self._appender, self._plan = old, schema, appender, plan
        self._numeric = {key: feature for key, feature in old.info.columns.items() if feature.is_numeric}
        self._cameras, self._batch = cameras_with_stats(old.info), _RenumberedRun(-1)
        self._waiting = _in_batches(old, copies, appender.info.total_episodes, appender.info.total_frames)

    def finished(self, index: int) -> RenumberedRows | None:
        """None if that episode must be composed anew. Call it with each new number in order."""
        if index > self._batch.last and (episodes := next(self._waiting, None)):
            self._batch = self._renumber_all(episodes)
            self._appender.add_stats(self._batch.columns, {})
            for histograms in self._batch.histograms:
                self._appender.add_stats({}, histograms)
        return self._batch.rows.get(index)

    def _renumber_all(self, episodes: list[_Due]) -> _RenumberedRun:
        batch, counted = _RenumberedRun(episodes[-1].number), []
        for due in episodes:
            if (histograms := self._histograms(due.copy)) is None or (table := self._read(due.copy)) is None:
                continue
            table, batch.rows[due.number] = self._renumber(due, table)
            if self._appender.counts(due.copy.record):
                counted.append(table)
                batch.histograms.append(histograms)
        if counted:
            joined = pa.concat_tables(counted)
            batch.columns = {key: to_numpy(joined[key], feature) for key, feature in self._numeric.items()}
        return batch

    def _histograms(self, copy: EpisodeCopy) -> dict[str, Histogram] | None:
        """None unless the videos are the ones that were recorded, which the listed statistics describe."""
        record, now = copy.record, video_signatures(self._old.layout, copy.episode.entry)
        recorded = {key: f"{checksum.partition(' ')[0]}@0" for key, checksum in record.checksums.items()}
        if not record.content or now != recorded or now != record.content.videos:
            return None
        try:
            return {key: Histogram.unpack(record.pixels[key], record.length) for key in self._cameras}
        except (KeyError, ValueError, zlib.error):
            return None

    def _read(self, copy: EpisodeCopy) -> pa.Table | None:
        """None unless we wrote the file, and the list of episodes describes it."""
        entry = copy.episode.entry
        if not (content := copy.record.content) or content.is_adopted:
            return None
        with self._old.reading(entry.data):
            table = read_own_parquet(self._old.file(entry.data))
        if table is None or len(table) != entry.length or table.schema != self._schema:
            return None
        is_as_listed = table["index"][0].as_py() == entry.first_row and table["episode_index"][0].as_py() == entry.index
        tasks = {self._old.tasks.get(number) for number in table["task_index"].unique().to_pylist()}
        return table if is_as_listed and tasks.issubset(entry.tasks) else None

    def _renumber(self, due: _Due, table: pa.Table) -> tuple[pa.Table, RenumberedRows]:
        entry = due.copy.episode.entry
        if (due.number, due.first_row) == (entry.index, entry.first_row):
            return table, RenumberedRows(None, signature(f"{self._old.root}/{entry.data}"))
        numbers = {"index": np.arange(entry.length) + due.first_row, "episode_index": np.full(entry.length, due.number)}
        for key, values in numbers.items():
            table = table.set_column(self._schema.get_field_index(key), self._schema.field(key), pa.array(values))
        (staged := self._plan.new_file()).write_bytes(content := parquet_bytes(table))
        return table, RenumberedRows(staged, signature_of(content))


def renumberable_schema(old: Dataset, appender: Appender) -> pa.Schema | None:
    """The schema of `old`'s data files, if its episodes can be renumbered as they go to `appender`."""
    info = old.info
    if not len(old) or info.stills or old.damaged_files or any(episode.index != n for n, episode in enumerate(old)):
        return None
    table = read_own_parquet(old.file(old.episodes[-1].entry.data))
    if table is None or table.column_names != list(info.columns):
        return None
    types = {key: feature.dtype for key, feature in info.columns.items() if feature.is_numeric}
    try:
        stored = {key: str(to_numpy(table[key], info.features[key]).dtype) for key in types}
    except ValueError:
        return None
    fits = stored == types and types.get("index") == types.get("episode_index") == "int64"
    fits = fits and "task_index" in types and pa.types.is_integer(table["task_index"].type)
    fits = fits and appender.layout.can_renumber(old.layout, [*types, *cameras_with_stats(info)])
    return table.schema if fits and appender.use_schema(table.schema) else None


def _in_batches(old: Dataset, copies: Sequence[EpisodeCopy], first: int, first_row: int) -> Iterator[list[_Due]]:
    """The unchanged episodes of `old`, as far as they keep their order."""
    batch, latest = list[_Due](), first - 1
    for index, copy in enumerate(copies, first):
        episode = copy.episode
        if episode.dataset is old and episode.index > latest and copy.is_unchanged and "rows" not in copy.record.edited:
            batch.append(_Due(copy, index, first_row))
            latest = episode.index
        first_row += len(copy.rows)
        if batch and first_row - batch[0].first_row >= _BATCH_ROWS:
            yield batch
            batch = []
    if batch:
        yield batch
