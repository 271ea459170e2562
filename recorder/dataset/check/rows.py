"""Checks the frame tables."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa

from recorder.dataset.check.findings import GROOT, LEROBOT, LEROBOTS, TRAINERS
from recorder.dataset.check.suspect import Suspect
from recorder.dataset.video import TOLERANCE_S
from recorder.meta.arrays import Array
from recorder.meta.columns import to_numpy
from recorder.meta.info import INFO
from recorder.meta.layout import Entry
from recorder.meta.schema import STANDARD

ODD_COLUMN = "odd column"


class Rows:
    def __init__(self, suspect: Suspect) -> None:
        self._suspect = suspect
        self._declared = suspect.info.columns | suspect.info.stills
        self._lacking: dict[str, list[Entry]] = defaultdict(list)
        self._undeclared: dict[str, list[Entry]] = defaultdict(list)
        self._listed_scalars: dict[str, Path] = {}
        self._indices: dict[int, tuple[int, int]] = {}  # each episode's first and last
        self._seen = 0
        self.off_grid: set[int] = set()
        self.has_exact_time = True
        self.has_new_list_type = False  # in the `huggingface` metadata, which the `datasets` of openpi rejects

    def check(self, entry: Entry, table: pa.Table) -> dict[str, Array]:
        """Returns the numeric columns that can be read."""
        suspect, columns, names = self._suspect, {}, table.column_names
        self._seen += 1
        self.has_new_list_type |= b'"_type": "List"' in (table.schema.metadata or {}).get(b"huggingface", b"")
        for name in (name for name in names if name not in self._declared):
            self._undeclared[name].append(entry)
        for key, feature in self._declared.items():
            if key not in names:
                self._lacking[key].append(entry)
            elif feature.is_numeric:
                try:
                    values = to_numpy(table[key], feature)
                except (ValueError, TypeError, pa.ArrowException):
                    values = np.empty(0, object)
                if values.dtype.kind not in "biuf":
                    wanted = f"{feature.dtype} {list(feature.shape)}"
                    suspect.lose("shape", f"does not hold {key} as {wanted}", entry.data, entry.index)
                    continue
                columns[key] = values
                if feature.shape == (1,) and pa.types.is_nested(table[key].type):
                    self._listed_scalars[key] = entry.data
        self._check_numbers(entry, {key: columns[key].ravel() for key in STANDARD if key in columns})
        return columns

    def finish(self) -> None:
        suspect = self._suspect
        for key, entries in self._lacking.items():
            if len(entries) == self._seen and key != "task_index":
                suspect.fault("column", f"declares {key}, which no episode holds", INFO)
                continue
            report = suspect.fault if key in STANDARD and key != "task_index" else suspect.lose
            for entry in entries:
                report("column", f"lacks the column {key}", entry.data, entry.index)
        for key in (key for key in STANDARD if key not in self._declared and key not in self._undeclared):
            (suspect.warn if key == "frame_index" else suspect.fault)("column", f"has no {key} column", INFO)
        for key, entries in self._undeclared.items():
            if len(entries) == self._seen:
                (suspect.fault if suspect.is_v3 else suspect.warn)("column", f"does not declare the column {key}", INFO)
                continue
            remedy = "Remove that column, or give it to every episode"
            for entry in entries:
                suspect.fault(
                    ODD_COLUMN, f"has a column {key} that others lack", entry.data, entry.index, remedy=remedy
                )
        for key, path in self._listed_scalars.items() if suspect.is_v3 else ():
            suspect.fault("column", f"holds {key} as lists of one value", path, blocks=(LEROBOT,))
        for index, (first, _) in self._indices.items():
            due = self._indices[index - 1][1] + 1 if index - 1 in self._indices else first if index else 0
            if first != due:
                message = f"has `index` from {first}, where {due} is due"
                suspect.fault("index", message, suspect.entries[index].data, index, blocks=LEROBOTS)

    def _check_numbers(self, entry: Entry, columns: dict[str, Array]) -> None:
        suspect, frames = self._suspect, np.arange(entry.length)
        columns = {key: values for key, values in columns.items() if len(values) == entry.length}
        due: dict[str, Array] = {"frame_index": frames, "episode_index": np.full_like(frames, entry.index)}
        if "index" in columns:
            first, last = (int(value) for value in np.nan_to_num(columns["index"][[0, -1]], posinf=0, neginf=0))
            due["index"], self._indices[entry.index] = frames + columns["index"][0], (first, last)
        for key, values in due.items():
            if key in columns and len(wrong := np.flatnonzero(columns[key] != values)):
                message = f"has {key} {columns[key][wrong[0]]} in row {wrong[0]}, where {values[wrong[0]]} is due"
                suspect.fault("index", message, entry.data, entry.index)
        if (times := columns.get("timestamp")) is not None:
            self.has_exact_time &= times.dtype == np.float64
            grid = frames / suspect.fps
            grid = grid.astype(times.dtype) if times.dtype.kind == "f" else grid
            if len(wrong := np.flatnonzero(~(np.abs(times - grid) <= TOLERANCE_S))):
                self.off_grid.add(entry.index)
                message = f"has time off the grid: {times[wrong[0]]:.4f} s in row {wrong[0]}, not {grid[wrong[0]]:.4f}"
                by_time = tuple(name for name in TRAINERS if name != GROOT)  # from N1.6 it goes by row numbers
                suspect.fault("time", message, entry.data, entry.index, blocks=by_time)
