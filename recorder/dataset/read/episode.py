"""One episode of a `Dataset`: its facts, its columns and its pictures."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from recorder.errors import DatasetError, InputError, suggest
from recorder.media.stills import decode_still
from recorder.meta.collection import CollectionInfo
from recorder.meta.format.arrays import Array
from recorder.meta.format.columns import to_numpy
from recorder.meta.format.layout import Entry
from recorder.meta.labels import Labels
from recorder.meta.ledger.records import Record, Verdict

if TYPE_CHECKING:
    from recorder.dataset.read.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Episode:
    dataset: Dataset = field(repr=False)
    entry: Entry = field(repr=False)
    record: Record = field(repr=False)

    def __len__(self) -> int:
        return self.entry.length

    def __repr__(self) -> str:
        return f"<Episode {self.index} ({self.id}), {len(self)} frames, {self.reason or 'kept'}>"

    @property
    def index(self) -> int:
        return self.entry.index

    @property
    def id(self) -> str:
        """Unlike the index, no edit changes it."""
        return self.record.id

    @property
    def seconds(self) -> float:
        return len(self) / self.dataset.fps

    @property
    def tasks(self) -> list[str]:
        return self.entry.tasks

    @property
    def task(self) -> str:
        return self.tasks[0] if self.tasks else ""

    @property
    def verdict(self) -> Verdict:
        return self.record.verdict

    @property
    def reason(self) -> str | None:
        return self.record.reason

    @property
    def collection(self) -> CollectionInfo:
        return self.record.collection

    @property
    def labels(self) -> Labels:
        return self.record.labels

    @property
    def judged(self) -> Episode:
        """With the verdict that waits to be applied to it, if there is one."""
        waiting = self.dataset.waiting.get(self.id)
        return replace(self, record=waiting.record) if waiting else self

    def table(self, names: Sequence[str] | None = None) -> pa.Table:
        """Its rows as they are stored."""
        return self.dataset.rows_of(self.entry, names)

    def columns(self, names: Sequence[str] | None = None) -> dict[str, Array]:
        """Arrays with a row for each frame, in their stored types. By default all but the cameras. Opens no video."""
        declared = self.dataset.info.columns
        for name in names or ():
            if name not in declared:
                raise InputError(f"{self.dataset.root} has no column {name!r}. {suggest(name, declared)}")
        table = self.table(list(names or declared))
        if missing := [name for name in names or () if name not in table.column_names]:
            raise DatasetError(f"{self.dataset.root / self.entry.data} lacks the column {missing[0]!r}.")
        return {name: self._column(table, name) for name in names or declared if name in table.column_names}

    def __getitem__(self, name: str) -> Array:
        return self.columns([name])[name]

    def frame(self, camera: str, row: int) -> Array:
        """The picture of that row: RGB uint8 (H, W, 3), or depth as float32 millimetres (H, W, 1)."""
        if not -len(self) <= row < len(self):
            raise IndexError(f"Episode {self.index} has {len(self)} frames, and no frame {row}.")
        key, row = self.dataset.camera_key(camera), row % len(self)
        if key in self.entry.videos:
            return self.dataset.picture_of(self.entry, key, row)
        still, where = self.table([key])[key][row].as_py(), f"{self.dataset.root / self.entry.data}, row {row}"
        return decode_still(still, where, self.dataset.features[key].depth_scale)

    def frames(self, camera: str) -> Iterator[Array]:
        return (self.frame(camera, row) for row in range(len(self)))

    def _column(self, table: pa.Table, name: str) -> Array:
        feature = self.dataset.info.features[name]
        if not feature.is_numeric:
            return np.fromiter(table[name].to_pylist(), object, len(table))
        try:
            values = to_numpy(table[name], feature)
        except ValueError:
            path = self.dataset.root / self.entry.data
            raise DatasetError(
                f"{path}: {name} is not {feature.dtype} of shape {list(feature.shape)}, as declared."
            ) from None
        return values.reshape(-1) if feature.shape == (1,) else values
