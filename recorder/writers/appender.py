"""Adds episodes to one LeRobot folder, as steps of a plan."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa

from recorder.meta.arrays import Array
from recorder.meta.columns import conform, read_parquet, to_arrow, write_parquet
from recorder.meta.info import INFO, MODALITY, STATS, Info, json_bytes
from recorder.meta.layout import layout_type
from recorder.meta.ledger import HEADER, LEDGER, Record
from recorder.meta.modality import Modality
from recorder.meta.stats import column_stats
from recorder.meta.summary import SUMMARY, Summary
from recorder.writers.episode import Contents
from recorder.writers.plan import Plan
from recorder.writers.stills import read_stills, stills_metadata
from recorder.writers.survey import survey
from recorder.writers.workspace import make_folder

STRAYS = Path(".strays")
_DERIVED_BY_GROOT = Path("meta/relative_stats.json")  # reused by training however stale, and remade when absent


class Appender:
    """Runs ahead of the disk from `add` until the plan is committed; if that fails, make a new one."""

    def __init__(self, root: Path, info: Info, all_discarded: bool, on_slow: Callable[[str], None]) -> None:
        self.root = root
        self.info = info
        self._layout = layout_type(info.codebase_version)(root, info)
        self._all_discarded = all_discarded  # then the statistics would otherwise cover nothing
        self._new_records: list[Record] = []
        last = self._layout.last_episode()
        self._schema = read_parquet(root / last.data, schema_only=True).schema if last else None
        _ = self._layout.tasks  # damage is better found before a take than after it
        summary = Summary.load(root, info) if last else Summary(info)
        if summary is None:
            on_slow(f"Reading the {info.total_episodes} episodes in {root} once, for their statistics.")
            summary, records, self._new_records = survey(self._layout, all_discarded)
            info.discarded_episode_indices = [record.episode_index for record in records if record.reason]
            for record in reversed(records):
                self._restore_extras(record)
        self._summary = summary

    def add(self, plan: Plan, contents: Contents, record: Record) -> None:
        """Fills in the record's number, length and summaries."""
        features = self.info.columns
        columns = contents.columns | self._standard_columns(contents.tasks)
        columns = {
            key: columns[key].astype(f.dtype, copy=False) if f.is_numeric else columns[key]
            for key, f in features.items()
        }
        numeric = {key: values for key, values in columns.items() if features[key].is_numeric}
        stats = {
            key: column_stats(values, self._layout.stats_shape(features[key].shape)) for key, values in numeric.items()
        }
        stats |= {key: histogram.stats() for key, histogram in contents.histograms.items()}
        entry = self._layout.add(len(contents.tasks), list(dict.fromkeys(contents.tasks)), stats)

        arrays = {key: to_arrow(values, features[key]) for key, values in columns.items()}
        arrays |= {key: read_stills(contents.videos[key]) for key in self.info.stills}
        if self._schema is None:
            table = pa.table(arrays, metadata=stills_metadata(list(self.info.stills)))
        else:
            table = conform(arrays, self._schema, entry.length)
        for path in (entry.data, *(clip.path for clip in entry.videos.values())):
            self._clear(path)
        write_parquet(table, staged := plan.new_file())
        plan.put(self.root / entry.data, staged)
        for key, clip in entry.videos.items():
            plan.put(self.root / clip.path, contents.videos[key])

        record.episode_index, record.length = entry.index, entry.length
        record.pixels = {key: histogram.pack() for key, histogram in contents.histograms.items()}
        spoilt = {key: ~np.isfinite(values).reshape(entry.length, -1).all(axis=1) for key, values in numeric.items()}
        record.non_finite = {key: int(rows.sum()) for key, rows in spoilt.items() if rows.any()}
        self._new_records.append(record)
        if record.reason is None or self._all_discarded:
            self._summary.add(numeric, contents.histograms)
        if record.reason is not None:
            self.info.discarded_episode_indices = [*(self.info.discarded_episode_indices or ()), entry.index]
        self.describe(record)

    def describe(self, record: Record) -> None:
        """`info.json` shows the newest collection info and script config that were given."""
        if record.script_config:
            self.info.script_config = None
        if any(record.collection.model_dump(exclude={"robot_type"}).values()):
            self.info.data_collection_info = None
        self._restore_extras(record)

    def flush(self, plan: Plan, modality: Modality | None) -> None:
        """Adds the metadata of everything added so far, with `info.json` last: readers go by its totals."""
        info, root = self.info, self.root
        info.discarded_episode_indices = info.discarded_episode_indices or []
        info.script_config = info.script_config or {}
        for change in self._layout.changes():
            (plan.append if change.append else plan.write)(root / change.path, change.data)
        if modality and not (root / MODALITY).exists():
            plan.write(root / MODALITY, json_bytes(modality.model_dump(mode="json", exclude_none=True)))
        if self._new_records:
            header = b"" if (root / LEDGER).exists() else HEADER
            plan.append(root / LEDGER, header + b"".join(record.line() for record in self._new_records))
            plan.write(root / SUMMARY, self._summary.pack(info))
            plan.write(root / STATS, json_bytes(self._layout.whole_set_stats(self._summary.stats())))
            plan.delete(root / _DERIVED_BY_GROOT)
            self._new_records = []
        plan.write(root / INFO, json_bytes(info.model_dump(mode="json")))

    def _restore_extras(self, record: Record) -> None:
        self.info.script_config = self.info.script_config or record.script_config
        if not self.info.data_collection_info and record.recorded_at:
            self.info.data_collection_info = record.collection.for_info()

    def _standard_columns(self, tasks: list[str]) -> dict[str, Array]:
        frames = np.arange(len(tasks)).reshape(-1, 1)
        numbers = self._layout.task_indices(tasks)
        return {
            "timestamp": frames / self.info.fps,
            "frame_index": frames,
            "episode_index": np.full_like(frames, self.info.total_episodes),
            "index": frames + self.info.total_frames,
            "task_index": np.array([[numbers[text]] for text in tasks]),
        }

    def _clear(self, path: Path) -> None:
        """A file where the next episode belongs is from another tool's crash, and may be all there is of a take."""
        if (self.root / path).exists():
            aside = self.root / STRAYS / f"{path}.{secrets.token_hex(3)}"
            make_folder(aside.parent)
            (self.root / path).rename(aside)
