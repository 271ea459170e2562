"""Reduces an episode's rows to the facts that the checks judge. They depend on no other episode."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import ConfigDict, with_config

from recorder.dataset.check.checked_dataset import NO_TASK, CheckedDataset
from recorder.dataset.check.findings import EVO, GROOT_15
from recorder.dataset.check.reading.image_sample import StillFacts, read_stills
from recorder.dataset.check.row_reader import whole_numbers
from recorder.dataset.compose.features import infer_feature
from recorder.dataset.quality.cameras import Pause, motion_during
from recorder.dataset.quality.groups import groups_of
from recorder.dataset.quality.measure import measure, positions_of
from recorder.media.decode import TOLERANCE_S
from recorder.media.frame_times import rate_of
from recorder.meta.format.arrays import Array
from recorder.meta.format.columns import to_numpy
from recorder.meta.format.modality import DEFAULT_COLUMN
from recorder.meta.format.relative_stats import ACTION, STATE, RelativeStats
from recorder.meta.format.schema import CAPTURE_PREFIX, IMAGE_PREFIX, STANDARD, Feature, capture_columns, stale_columns
from recorder.meta.format.stats import Moments
from recorder.meta.ledger.content import content_of_rows, identifying_columns
from recorder.meta.ledger.measures import Measures

_MOSTLY = 0.55  # of a take's rows. A stream at half the dataset's rate is stale in half of them

Columns = Mapping[str, Array]


class OffGrid(NamedTuple):
    message: str
    rate: float  # at which the rows run
    misled: list[str]  # trainers


class StaleStream(NamedTuple):
    share: float  # of the rows
    is_needed: bool  # a policy is known to depend on it


@with_config(ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants"))
@dataclass
class RowFacts:
    has_new_list_type: bool = False
    has_unmarked_stills: bool = False
    lacking: list[str] = field(default_factory=list)
    undeclared: dict[str, Feature | None] = field(default_factory=dict)  # each with the form that it has
    misshapen: dict[str, Feature | None] = field(default_factory=dict)
    types: dict[str, str] = field(default_factory=dict)  # of the numeric columns that can be read
    listed_scalars: list[str] = field(default_factory=list)

    order: list[int] | None = None  # of the rows, if they are whole but shuffled
    indices: tuple[int, int] | None = None  # the first and the last `index`
    misnumbered: dict[str, str] = field(default_factory=dict)  # a message for each such column
    off_grid: OffGrid | None = None
    too_coarse_for: list[str] = field(default_factory=list)
    tasks: list[int] = field(default_factory=list)

    moments: dict[str, bytes] = field(default_factory=dict)  # each column's `Moments.table`
    relative_moments: bytes | None = None

    stills: dict[str, StillFacts] = field(default_factory=dict)
    measures: Measures | None = None  # without the task and the cameras
    digest: str = ""  # of the rows, unless they are all alike
    stale: dict[str, StaleStream] = field(default_factory=dict)


class RowExaminer:
    def __init__(self, checked: CheckedDataset, measures: bool) -> None:
        """Without `measures`, it leaves out what only shows a poor take."""
        info, self._measures = checked.info, measures
        self._fps, self._features, self._stills = checked.fps, dict(checked.features), info.stills
        self._expected = info.columns | info.stills | STANDARD
        self._numeric = {key: feature for key, feature in self._expected.items() if feature.is_numeric}
        self._has_stills = any(feature.is_camera for feature in self._expected.values())
        self._relative = RelativeStats.of(self._features, info.codebase_version)
        self._groups = groups_of(info.columns, checked.modality)
        self._identifying = identifying_columns(self._features)
        self._cameras = {capture_columns(key.removeprefix(IMAGE_PREFIX))[1] for key in checked.cameras}
        settings = self._fps, self._features, self._relative, self._groups, measures
        self.settings = hashlib.sha256(ascii(settings).encode()).hexdigest()  # all that the facts depend on

    def examine(self, episodes: list[tuple[int, pa.Table]], every_row: bool) -> list[tuple[RowFacts, Columns]]:
        """Takes each episode's number and rows. One step at a time for all of them stays in the CPU's cache."""
        found = [self._read(table, every_row) for _, table in episodes]
        for (number, table), (facts, columns) in zip(episodes, found, strict=True):
            self._note_numbers(facts, number, len(table), columns)
        for facts, columns in found:
            self._note_moments(facts, columns)
        for facts, columns in found if self._measures else ():
            self._note_take(facts, columns)
        for (_, table), (facts, columns) in zip(episodes, found, strict=True) if self._measures else ():
            facts.measures = measure("", len(table) / self._fps, columns, self._groups, {})
        return found

    def columns(self, table: pa.Table) -> dict[str, Array]:
        """The numeric columns that can be read."""
        names = set(table.column_names)
        found = ((key, _numbers(table[key], feature)) for key, feature in self._numeric.items() if key in names)
        return {key: values for key, values in found if values is not None}

    def motion(self, columns: Columns, pauses: list[Pause]) -> list[float]:
        return list(motion_during(pauses, positions_of(columns, self._groups)).values())

    def _read(self, table: pa.Table, every_row: bool) -> tuple[RowFacts, Columns]:
        columns, schema = self.columns(table), table.schema
        kinds, marks = dict(zip(schema.names, schema.types, strict=True)), (schema.metadata or {}).get(b"huggingface")
        numeric = self._numeric.items()
        facts = RowFacts(
            has_new_list_type=b'"_type": "List"' in (marks or b""),
            has_unmarked_stills=self._has_stills and b'"Image"' not in (marks or b""),
            lacking=[key for key in self._expected if key not in kinds],
            undeclared={key: _form(table[key]) for key in kinds if key not in self._expected},
            misshapen={key: _form(table[key]) for key in self._numeric if key in kinds and key not in columns},
            types={key: values.dtype.str for key, values in columns.items()},
            listed_scalars=[k for k, f in numeric if k in columns and f.shape == (1,) and pa.types.is_nested(kinds[k])],
            stills={key: read_stills(table[key], key, f, every_row) for key, f in self._stills.items() if key in kinds},
        )
        return facts, columns

    def _note_numbers(self, facts: RowFacts, number: int, length: int, every: Columns) -> None:
        columns, frames = {key: every[key].ravel() for key in STANDARD if key in every}, np.arange(length)
        tasks = columns.get("task_index")
        is_one_task = tasks is not None and (tasks == tasks[0]).all()
        facts.tasks = (
            [NO_TASK] if tasks is None else sorted({*whole_numbers(tasks[: 1 if is_one_task else None]).tolist()})
        )
        given = columns.get("frame_index", frames)
        if "timestamp" in columns and (given[1:] < given[:-1]).any():
            order = np.argsort(given)
            if np.array_equal(given[order], frames) and (np.diff(columns["timestamp"][order]) > 0).all():
                facts.order, columns = order.tolist(), {key: values[order] for key, values in columns.items()}
        due: dict[str, Array] = {"frame_index": frames, "episode_index": np.full(length, number)}
        if "index" in columns:
            first, last = (int(value) if np.isfinite(value) else 0 for value in columns["index"][[0, -1]])
            due["index"], facts.indices = frames + columns["index"][0], (first, last)
        for key, values in due.items():
            if key in columns and (wrong := columns[key] != values).any():
                row = wrong.argmax()
                facts.misnumbered[key] = f"has {key} {columns[key][row]} in row {row}, where {values[row]} is expected"
        if "timestamp" in columns:
            self._note_times(facts, columns["timestamp"])
        else:
            facts.too_coarse_for = [GROOT_15, EVO]  # a repair may make them in float32

    def _note_times(self, facts: RowFacts, times: Array) -> None:
        exact = np.arange(len(times)) / self._fps
        grid = exact.astype(times.dtype) if times.dtype.kind == "f" else exact
        misled = facts.too_coarse_for = self._misled(times)
        if not (is_right := np.abs(times - grid) <= TOLERANCE_S).all():
            row = is_right.argmin()
            message = f"has time off the grid: {times[row]:.4f} s in row {row}, not {grid[row]:.4f}"
            facts.off_grid = OffGrid(message, rate_of(times), sorted(misled))
            facts.too_coarse_for = [trainer for trainer in self._misled(grid) if trainer in misled]

    def _misled(self, times: Array) -> list[str]:
        """GR00T N1.5 takes the frame that is playing at a row's time, and Evo-1 the first one from that time on."""
        edges, times = np.arange(-1, len(times) + 1) / self._fps, times.astype(np.float64)
        before, own, after = edges[:-2], edges[1:-1], edges[2:]
        is_right = {GROOT_15: (own <= times) & (times < after), EVO: (before < times) & (times <= own)}
        return [trainer for trainer, rows in is_right.items() if not rows.all()]

    def _note_moments(self, facts: RowFacts, columns: Columns) -> None:
        """No trainer normalises indices and timestamps, and LeRobot's edits leave their statistics stale."""
        for key, values in columns.items():
            if key not in STANDARD and not key.startswith(CAPTURE_PREFIX) and values.size:
                feature = self._features[key]
                flat = values.reshape(-1, prod(feature.shape[feature.is_window :]))
                facts.moments[key] = Moments.of(flat.astype(np.float64)).table.tobytes()
        if self._relative and ACTION in facts.moments and STATE in columns:
            parts = self._relative.values(self._features[ACTION], {key: columns[key] for key in (ACTION, STATE)})
            facts.relative_moments = reduce(Moments.merged, map(Moments.of, parts)).table.tobytes()

    def _note_take(self, facts: RowFacts, columns: Columns) -> None:
        content = content_of_rows([columns[key] for key in self._identifying if key in columns])
        facts.digest = content.rows if len(content.row_hashes) > 1 else ""
        for stream, key in stale_columns(columns).items():
            stale, times = columns[key][:, 0] != 0, columns.get(capture_columns(stream)[0])
            if times is not None and key not in self._cameras:
                stale &= times[:, 0] != 0  # an optional stream has time 0 until its first message
            if (share := int(np.count_nonzero(stale)) / stale.size) > _MOSTLY:
                vectors = (columns[name] for name in DEFAULT_COLUMN.values() if name in columns)
                is_held = (np.array_equal(v[1:][stale[1:]], v[:-1][stale[1:]]) for v in vectors)
                facts.stale[stream] = StaleStream(share, key in self._cameras or any(is_held))


def _form(column: pa.ChunkedArray) -> Feature | None:
    form = infer_feature(column)
    return None if form and form.is_numeric and _numbers(column, form) is None else form


def _numbers(column: pa.ChunkedArray, feature: Feature) -> Array | None:
    try:
        return to_numpy(column, feature)
    except (ValueError, TypeError, pa.ArrowException):
        return None
