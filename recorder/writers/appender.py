"""Adds episodes to one LeRobot folder, as steps of a plan."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic_core import to_json

from recorder.media.stills import read_stills, stills_metadata
from recorder.meta.collection import CollectionInfo
from recorder.meta.format.arrays import Array
from recorder.meta.format.columns import conform, read_parquet, to_arrow, write_parquet
from recorder.meta.format.info import INFO, MODALITY, STATS, Info, json_bytes
from recorder.meta.format.layouts.base import Entry, NewEpisode, Placement
from recorder.meta.format.layouts.versions import layout_type
from recorder.meta.format.modality import Modality
from recorder.meta.format.relative_stats import adopt_relative_stats
from recorder.meta.format.stats import Histogram, Stats, table_stats
from recorder.meta.format.summary import SUMMARY, Summary, episode_hashes, file_hashes, for_stats, read_summary
from recorder.meta.ledger.content import checksum, clip_signature, content_of_rows, identifying_columns, signature
from recorder.meta.ledger.reconcile import Reconciled, reconcile
from recorder.meta.ledger.records import LEDGER, RawLink, Record, read_ledger
from recorder.writers.adoption import (
    inspect,
    require_appendable,
    set_outdated_aside,
    set_strays_aside,
    stage_ledger,
    with_current_content,
)
from recorder.writers.episode import FinishedEpisode
from recorder.writers.survey import summarise, survey
from recorder.writers.workspace.plan import Plan

DERIVED_BY_GROOT = Path("meta/relative_stats.json")  # GR00T reuses this file even if stale, and rebuilds it if absent


@dataclass
class NumberedEpisode:
    """An episode whose index columns are filled in, ready to be written."""

    length: int
    tasks: list[str]
    numeric: dict[str, Array]
    others: dict[str, pa.Array]
    videos: dict[str, tuple[Path | None, Placement]] = field(default_factory=dict)  # staged, unless the file is shared
    histograms: dict[str, Histogram] = field(default_factory=dict)
    extra: dict[str, Any] = field(default_factory=dict)
    stored_stats: dict[str, Stats] = field(default_factory=dict)  # for cameras whose histogram is not this episode's


class RenumberedRows(NamedTuple):
    """An episode's data file, in which only the numbers of the episode and of its rows have changed."""

    file: Path | None  # staged. None if the numbers are the same, so that the old file will do
    signature: str


class Appender:
    """From `add` until the commit, an Appender is ahead of the disk. If the commit fails, make a new Appender."""

    def __init__(self, root: Path, info: Info, all_discarded: bool) -> None:
        self.root = root
        self.info = info
        self.layout = layout_type(info.codebase_version)(root, info)
        self._all_discarded = all_discarded  # if so, the statistics cover the discarded episodes
        self._new_records: list[Record] = []
        self._new_entries: list[tuple[Entry, Record] | bytes] = []  # or the hashes of a renumbered episode's files
        self._renumbered: dict[int, str] = {}  # by new number: the data file's signature, which its record lacks
        self._replaces_ledger = False
        self._hashes = b""  # of the episodes' files, at the last flush
        self._strays: list[Path] = []
        self._surveyed = Reconciled()
        self._tell: Callable[[str], None] = lambda _: None
        self._schema: pa.Schema | None = None
        self._summary = Summary(info)
        self.packed_summary = b""  # as last read or flushed

    @classmethod
    def empty(cls, root: Path, info: Info, all_discarded: bool) -> Appender:
        """Starts a dataset that will replace whatever is at `root`."""
        appender = cls(root, info, all_discarded)
        appender.layout.start_empty()
        appender._replaces_ledger = True
        return appender

    @classmethod
    def resume(cls, root: Path, info: Info, all_discarded: bool, tell: Callable[[str], None]) -> Appender:
        """Opens the dataset without changing it. The first `add` sets aside what another tool left."""
        self = cls(root, info, all_discarded)
        layout = self.layout
        entries, _ = layout.episodes(), layout.tasks  # read now, to find damage before a take is recorded
        adopt_relative_stats(layout)
        self._hashes, self.packed_summary = episode_hashes(root, entries), read_summary(root)
        summary = Summary.unpack(self.packed_summary, info, self._hashes) if (root / LEDGER).exists() else None
        found = None if summary else reconcile(layout, entries, read_ledger(root), all_discarded)
        self._strays, self._tell = inspect(layout, entries, found), tell
        require_appendable(layout, entries)
        if entries:
            self._schema = read_parquet(root / entries[-1].data, schema_only=True).schema
        if found:
            if entries:
                tell(f"Reading the {len(entries)} episodes in {root} once, for their statistics.")
            summary, self._surveyed = survey(layout, found, all_discarded), found
            self._new_records, self._replaces_ledger = list(self._surveyed.records), True
            info.discarded_episode_indices = [record.episode_index for record in self._new_records if record.reason]
            for record in reversed(self._new_records):
                self._fill_missing_info(record)
        self._summary = summary or self._summary
        return self

    def keep(self, entries: list[Entry], records: list[Record], summaries: Iterable[bytes]) -> bool:
        """Starts with the dataset's first episodes, and keeps their files. Returns False if they must be rewritten.

        Their rows are read again, unless one of the packed `summaries` covers exactly these episodes.
        """
        if not self.layout.keep(entries):
            return False
        self._schema = read_parquet(self.root / entries[-1].data, schema_only=True).schema
        self.info.discarded_episode_indices = [record.episode_index for record in records if record.reason is not None]
        self._hashes = episode_hashes(self.root, entries)
        summary = next(filter(None, (Summary.unpack(packed, self.info, self._hashes) for packed in summaries)), None)
        self._summary = summary or summarise(self.layout, entries, records, self._all_discarded)
        self._new_records = with_current_content(self.layout, Reconciled(entries, records))
        return True

    def add(self, plan: Plan, contents: FinishedEpisode, record: Record) -> None:
        """Adds a newly recorded episode."""
        features = self.info.columns
        columns = contents.columns | self._standard_columns(contents.tasks)
        numeric = {key: columns[key].astype(f.dtype, copy=False) for key, f in features.items() if f.is_numeric}
        others = {key: to_arrow(columns[key], f) for key, f in features.items() if not f.is_numeric}
        others |= {key: read_stills(contents.videos[key]) for key in self.info.stills}
        rows = NumberedEpisode(len(contents.tasks), list(dict.fromkeys(contents.tasks)), numeric, others)
        rows.videos = {key: (contents.videos[key], Placement()) for key in self.info.videos}
        rows.histograms = contents.histograms
        record.checksums = {key: checksum(contents.videos[key]) for key in self.info.videos}
        self.describe(record)
        set_strays_aside(plan, self.root, self._strays, self._tell)
        set_outdated_aside(plan, self.root, self._surveyed, self._tell)
        self._strays, self._surveyed = [], Reconciled()
        self.add_rows(plan, rows, record)
        if contents.raw and record.content:
            record.raw = RawLink(rows=record.content.rows)
            plan.put(self.root / record.raw_file, contents.raw)

    def add_rows(self, plan: Plan, rows: NumberedEpisode, record: Record) -> Entry:
        """Adds an episode, and sets the record's index, length, content and statistics."""
        features, numeric = self.info.features, rows.numeric
        shapes = {key: self.layout.stats_shape(features[key].shape, features[key].is_window) for key in numeric}
        stats = table_stats(for_stats(numeric, self.info), shapes)
        stats |= {key: rows.stored_stats.get(key) or histogram.stats() for key, histogram in rows.histograms.items()}
        placements = {key: placement for key, (_, placement) in rows.videos.items()}
        entry = self.layout.add(NewEpisode(rows.length, rows.tasks, stats, placements, rows.extra))

        arrays = {key: to_arrow(values, features[key]) for key, values in numeric.items()} | rows.others
        if self._schema is None:
            ordered = {key: arrays[key] for key in features if key in arrays}
            self._schema = pa.table(ordered, metadata=stills_metadata(list(self.info.stills))).schema
        write_parquet(conform(arrays, self._schema, entry.length), staged_rows := plan.new_file())
        files = {entry.videos[key].path: staged for key, (staged, _) in rows.videos.items() if staged}
        for path, staged in ({entry.data: staged_rows} | files).items():
            plan.put(self.root / path, staged)

        record.episode_index, record.length = entry.index, entry.length
        if record.measures and (task := self.layout.spelling(record.measures.task)) != record.measures.task:
            record.measures = record.measures.model_copy(update={"task": task})
        own = [key for key in rows.histograms if key not in rows.stored_stats]
        record.pixels = {key: record.pixels.get(key) or rows.histograms[key].pack() for key in own}
        finite = {key: np.isfinite(values) for key, values in numeric.items() if values.dtype.kind == "f"}
        bad_rows = {key: ~each.reshape(entry.length, -1).all(axis=1) for key, each in finite.items() if not each.all()}
        record.non_finite = {key: int(each.sum()) for key, each in bad_rows.items()}
        record.content = content_of_rows([numeric[key] for key in identifying_columns(features) if key in numeric])
        self._new_entries.append((entry, record))
        self._note(entry, record)
        if self.counts(record):
            self.add_stats(numeric, rows.histograms)
        return entry

    def add_renumbered(self, plan: Plan, old: Entry, record: Record, rows: RenumberedRows) -> Entry:
        """Adds an episode that is at `root` now. The caller moves its videos, and calls `add_stats`."""
        entry = self.layout.add_renumbered(old)
        target, stored = self.root / entry.data, rows.file or self.root / old.data
        if rows.file is None and entry.data == old.data:
            plan.cancel_delete(target)
        elif rows.file is None:
            plan.keep_copy(stored, target)
        else:
            plan.put(target, rows.file)
        self._renumbered[entry.index] = rows.signature
        self._new_entries.append(file_hashes([stored, *(f"{self.root}/{c.path}" for c in old.videos.values())]))
        self._note(entry, record)
        return entry

    def counts(self, record: Record) -> bool:
        """Whether the dataset's statistics cover the episode."""
        return record.reason is None or self._all_discarded

    def add_stats(self, columns: Mapping[str, Array], cameras: Mapping[str, Histogram]) -> None:
        self._summary.add(columns, cameras)

    def use_schema(self, schema: pa.Schema) -> bool:
        """Fixes the schema of the data files. Returns False if they have another one already."""
        self._schema = schema if self._schema is None else self._schema
        return bool(self._schema == schema)

    def describe(self, record: Record) -> None:
        """Copies the record's collection info and script config to `info.json`, if the record has them."""
        if record.script_config:
            self.info.script_config = None
        if any(record.collection.model_dump(exclude={"robot_type"}).values()):
            self.info.data_collection_info = None
        self._fill_missing_info(record)

    def flush(self, plan: Plan, modality: Modality | None) -> None:
        """Adds the metadata files to the plan. `info.json` comes last, because readers trust its totals."""
        info, root = self.info, self.root
        info.discarded_episode_indices = info.discarded_episode_indices or []
        info.script_config = info.script_config or {}
        for change in self.layout.changes():
            (plan.append if change.append else plan.write)(root / change.path, change.data)
        if modality and not (root / MODALITY).exists():
            plan.write(root / MODALITY, json_bytes(modality.model_dump(mode="json", exclude_none=True)))
        if self._new_records:
            self._record_signatures(plan)
            stage_ledger(plan, root, self._ledger_records(), replace=self._replaces_ledger)
            self.packed_summary = self._summary.pack(info, self._hashes)
            plan.write(root / SUMMARY, self.packed_summary)
            if (stats := self.layout.whole_set_stats(self._summary.stats())) is None:
                plan.delete(root / STATS)
            else:
                plan.write(root / STATS, to_json(stats, indent=4) + b"\n")
            plan.delete(root / DERIVED_BY_GROOT)
            self._new_records, self._renumbered, self._replaces_ledger = [], {}, False
        plan.write(root / INFO, json_bytes(info.model_dump(mode="json")))

    def _note(self, entry: Entry, record: Record) -> None:
        self._new_records.append(record)
        if record.reason is not None:
            self.info.discarded_episode_indices = [*(self.info.discarded_episode_indices or ()), entry.index]
        self._fill_missing_info(record)

    def _ledger_records(self) -> Iterator[Record]:
        """A renumbered episode's record is copied only now, so that a large edit does not hold every record twice."""
        for number, record in enumerate(self._new_records):
            if number in self._renumbered and record.content:
                content = record.content.model_copy(update={"data": self._renumbered[number]})
                yield record.model_copy(update={"episode_index": number, "content": content})
            else:
                yield record

    def _record_signatures(self, plan: Plan) -> None:
        """Records the signatures of the new episodes' files, which are now complete."""
        hashes, of_file, source_of = [], cache(signature), cache(lambda path: plan.source_of(self.root / path))
        for added in self._new_entries:
            if isinstance(added, bytes):
                hashes.append(added)
                continue
            entry, record = added
            data, *videos = map(source_of, entry.files)
            assert record.content
            record.content.data = of_file(data)
            clips = zip(entry.videos.items(), videos, strict=True)
            record.content.videos = {
                key: clip_signature(file, clip, self.info.fps, of_file) for (key, clip), file in clips
            }
            hashes.append(file_hashes([data, *videos]))
        self._hashes, self._new_entries = self._hashes + b"".join(hashes), []

    def _fill_missing_info(self, record: Record) -> None:
        self.info.script_config = self.info.script_config or record.script_config
        if not self.info.data_collection_info and (record.recorded_at or record.collection != CollectionInfo()):
            self.info.data_collection_info = record.collection.for_info()

    def _standard_columns(self, tasks: list[str]) -> dict[str, Array]:
        frames = np.arange(len(tasks)).reshape(-1, 1)
        numbers = self.layout.task_indices(tasks)
        return {
            "timestamp": frames / self.info.fps,
            "frame_index": frames,
            "episode_index": np.full_like(frames, self.info.total_episodes),
            "index": frames + self.info.total_frames,
            "task_index": np.array([[numbers[text]] for text in tasks]),
        }
