"""Statistics of the action relative to the state, which LeRobot needs in `stats.json` for `use_relative_actions`.

The action's entry in `info.json` says that the dataset has them, because LeRobot keeps that entry as it is.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from recorder.errors import DatasetError
from recorder.meta.format.arrays import Array
from recorder.meta.format.info import STATS
from recorder.meta.format.layouts.base import Layout
from recorder.meta.format.layouts.list_damage import PARSE_ERRORS
from recorder.meta.format.modality import DEFAULT_COLUMN
from recorder.meta.format.schema import Feature

STATE, ACTION = DEFAULT_COLUMN["state"], DEFAULT_COLUMN["action"]
LONGEST_CHUNK = 1000
_KEY = "relative_stats"


class RelativeStats(BaseModel):
    chunk_size: int = Field(ge=1, le=LONGEST_CHUNK)
    absolute: list[str] = []  # the names of values that stay as they are

    @classmethod
    def declared(cls, action: Feature | None) -> RelativeStats | None:
        with suppress(ValidationError):
            return cls.model_validate(action.info[_KEY]) if action and action.info and _KEY in action.info else None
        return None

    @classmethod
    def of(cls, features: Mapping[str, Feature], version: str) -> RelativeStats | None:
        """None if the dataset's statistics are absolute."""
        return None if why_not_relative(features, version) else cls.declared(features[ACTION])

    def values(self, action: Feature, columns: Mapping[str, Array]) -> Iterator[Array]:
        """Each chunk of actions, less the state at its start. An episode that is too short is one chunk."""
        actions, states = (columns[key].reshape(len(columns[key]), -1).astype(np.float64) for key in (ACTION, STATE))
        is_relative = [name not in self.absolute for name in action.flat_names() or [""] * actions.shape[1]]
        states = np.where(is_relative, states[:, : actions.shape[1]], 0)
        starts = np.flatnonzero(np.diff(np.ravel(columns.get("episode_index", [0])))) + 1
        for own, state in zip(np.split(actions, starts), np.split(states, starts), strict=True):
            size = min(self.chunk_size, len(own))
            chunks = len(own) - size + 1
            yield from (own[step : step + chunks] - state[:chunks] for step in range(size))


def with_relative_stats(action: Feature, setting: RelativeStats | None) -> Feature:
    info = {name: value for name, value in (action.info or {}).items() if name != _KEY}
    return action.model_copy(update={"info": info | ({_KEY: setting.model_dump()} if setting else {}) or None})


def why_not_relative(features: Mapping[str, Feature], version: str) -> str | None:
    if version != "v3.0":
        return f"the trainers that read {version} expect absolute ones"
    shapes = [features[key].shape for key in (ACTION, STATE) if key in features and features[key].is_numeric]
    if [*map(len, shapes)] != [1, 1] or shapes[0] > shapes[1]:
        return f"they need {ACTION} and {STATE} as vectors, with a state for each value of the action"
    return None


def adopt_relative_stats(layout: Layout) -> None:
    """Notes in `layout.info` that LeRobot has computed relative statistics, which only their count shows."""
    features, path = layout.info.features, layout.root / STATS
    if why_not_relative(features, layout.info.codebase_version) or RelativeStats.declared(features[ACTION]):
        return
    with suppress(OSError, DatasetError, *PARSE_ERRORS):
        stats = json.loads(path.read_bytes()) if path.is_file() else {}
        if (count := stats[ACTION]["count"][0]) in (layout.info.total_frames, stats[STATE]["count"][0]):
            return
        entries = layout.episodes()
        lengths = np.array([entry.length for entry in entries])
        fitting = (n for n in range(2, LONGEST_CHUNK + 1) if n * np.maximum(lengths - n + 1, 0).sum() == count)
        if size := next(fitting, None):
            own = layout.episode_stats([ACTION])
            ends = np.array(
                [[own[e.index][ACTION][end] for end in ("min", "max")] for e in entries if e.length >= size]
            )
            is_same = np.isclose([ends[:, 0].min(0), ends[:, 1].max(0)], [stats[ACTION]["min"], stats[ACTION]["max"]])
            absolute = [name for n, name in enumerate(features[ACTION].flat_names() or ()) if is_same[:, n].all()]
            features[ACTION] = with_relative_stats(features[ACTION], RelativeStats(chunk_size=size, absolute=absolute))
