"""A dataset that is read through one step of a reshape. Its files are those of the dataset below it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from math import prod

import numpy as np
import pyarrow as pa

from recorder.dataset.columns.column_map import ColumnMap, ValuePlace
from recorder.dataset.columns.functions import cast
from recorder.dataset.columns.records import RecordMapper
from recorder.dataset.columns.slices import mapped_modality
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.meta.format.columns import to_arrow
from recorder.meta.format.layouts.base import Entry


class ReshapedDataset(Dataset):
    """`layout` and `reconciled` describe the files, so they keep the stored names."""

    def __init__(self, below: Dataset, step: ColumnMap, discarded: Dataset | None) -> None:
        is_cached = {name for name in vars(below) if isinstance(getattr(Dataset, name, None), cached_property)}
        vars(self).update({name: value for name, value in vars(below).items() if name not in is_cached})
        self._below, self._step, self.discarded = below, step, discarded
        robot_type = step.robot_type or below.info.robot_type
        self.info = below.info.model_copy(update={"features": step.features, "robot_type": robot_type})
        self.features = step.features
        self.cameras = [key for key, feature in step.features.items() if feature.is_camera]
        self.modality = below.modality and mapped_modality(below.modality, step)
        self.tasks = {number: step.tasks.get(text, text) for number, text in below.tasks.items()}
        self._by_index = {episode.index: episode for episode in below}
        self._made_from: dict[tuple[str, ...], list[str]] = {}
        records = RecordMapper(step)
        self.episodes = [Episode(self, self._entry(e.entry), records.mapped(e.record, e.tasks)) for e in below]
        for episode in self.episodes if step.robot_type else ():
            if (collection := episode.collection).robot_type:
                episode.record.collection = collection.model_copy(update={"robot_type": robot_type})

    @property
    def stored(self) -> Dataset:
        return self._below.stored

    def stored_key(self, key: str) -> str | None:
        return self._below.stored_key(self._step.origins[key]) if key in self._step.origins else None

    def is_computed(self, key: str) -> bool:
        """Whether reading the column calls a user's function."""
        below = self._below
        return key in self._step.functions or (
            isinstance(below, ReshapedDataset) and any(map(below.is_computed, self._inputs(key)))
        )

    def changes_values(self) -> bool:
        """Whether some stored column cannot be made again from the result."""
        below, step = self._below, self._step
        kept = {value for key, values in step.values.items() for value in values if self._has_type(key, value.key)}
        columns = {key: f for key, f in step.before.items() if not f.is_video and key not in step.origins.values()}
        is_lost = any(ValuePlace(key, n) not in kept for key, f in columns.items() for n in range(prod(f.shape[-1:])))
        return is_lost or (isinstance(below, ReshapedDataset) and below.changes_values())

    def column_names(self, entry: Entry) -> list[str]:
        return self._names(self._below.column_names(entry))

    def rows_of(self, entry: Entry, names: Sequence[str] | None) -> pa.Table:
        step, episode = self._step, self._by_index[entry.index]
        needed = None if names is None else list(dict.fromkeys(old for key in names for old in self._inputs(key)))
        table = self._below.rows_of(episode.entry, None if needed is None else needed or ["episode_index"])
        available, columns = self._names(table.column_names), dict[str, pa.Array]()
        keys = available if names is None else [key for key in names if key in available]
        if step.functions.keys().isdisjoint(keys) and step.values.keys().isdisjoint(keys):
            return table.select([step.origins.get(key, key) for key in keys]).rename_columns(keys)
        for key in keys:
            if key in step.functions:
                columns[key] = step.functions[key](episode)
            else:
                columns[key] = (
                    self._vector(key, episode, table) if key in step.values else table[step.origins.get(key, key)]
                )
        return pa.table(columns)

    def _has_type(self, key: str, old: str) -> bool:
        return self.features[key].dtype == self._step.before[old].dtype

    def _inputs(self, key: str) -> list[str]:
        step = self._step
        if key in step.values:
            return list(dict.fromkeys(value.key for value in step.values[key]))
        return [step.origins[key]] if key in step.origins else [] if key in (*step.before, *step.functions) else [key]

    def _names(self, stored: Sequence[str]) -> list[str]:
        """A column that no feature declares passes, so that the Composer can refuse it."""
        if (names := tuple(stored)) not in self._made_from:
            step, found = self._step, set(stored)
            made = [key for key in step.features if found.issuperset(self._inputs(key))]
            self._made_from[names] = made + [n for n in stored if n not in step.before and n not in step.features]
        return self._made_from[names]

    def _vector(self, key: str, episode: Episode, table: pa.Table) -> pa.Array:
        feature, parts = self.features[key], []
        is_same_type = all(self._has_type(key, old) for old in self._inputs(key))
        for old, values in groupby(self._step.values[key], lambda value: value.key):
            column = self._below.column_in(episode.entry, table, old).reshape(len(table), *self._step.before[old].shape)
            part = column[..., [value.place for value in values]]
            parts.append(part if is_same_type else cast(part, feature, key, episode))
        return to_arrow(np.concatenate(parts, axis=-1), feature)

    def _entry(self, entry: Entry) -> Entry:
        videos = {key: entry.videos[old] for key, old in self._step.origins.items() if old in entry.videos}
        tasks = list(dict.fromkeys(self._step.tasks.get(text, text) for text in entry.tasks))
        return replace(entry, videos=videos, tasks=tasks)
