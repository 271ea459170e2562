"""Reads rows and images from a dataset's files, and detects files that changed after the dataset was opened."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from recorder.dataset.read.folder import Folder, Stamp, holds_discards, settle, stamp
from recorder.dataset.read.row_cache import RowCache
from recorder.errors import BusyError, DatasetError, InputError, suggest
from recorder.media.pool import VideoPool
from recorder.media.stills import decode_still
from recorder.meta.format.arrays import Array
from recorder.meta.format.columns import read_parquet, to_numpy
from recorder.meta.format.depth import METRES
from recorder.meta.format.info import INFO, MODALITY, read_info
from recorder.meta.format.layouts.base import Entry
from recorder.meta.format.layouts.list_damage import ListDamage
from recorder.meta.format.layouts.versions import layout_type
from recorder.meta.format.relative_stats import adopt_relative_stats
from recorder.meta.format.schema import IMAGE_PREFIX
from recorder.meta.ledger.records import LEDGER
from recorder.writers.workspace.workspace import Workspace

_OPEN_VIDEOS = 8
_ADVICE = "`recorder check` tells what to do."


class DatasetFiles:
    """The base of `Dataset`. A subclass calls `_read_description` first."""

    damage: ListDamage | None = None  # if set, faults in the lists are noted here, and do not raise
    _stamps: Mapping[Path, Stamp] = {}  # of the episodes' files, when the dataset was opened

    def camera_key(self, camera: str) -> str:
        for key in (camera, IMAGE_PREFIX + camera):
            if key in self.cameras:
                return key
        raise InputError(f"{self.root} has no camera {camera!r}. {suggest(camera, self.cameras)}")

    def file(self, relative: Path) -> Path:
        """Returns the full path of a file in the dataset. Raises if a link leads outside the dataset."""
        return self._folder.file(relative)

    def has_file(self, relative: Path) -> bool:
        """Returns whether that is a plain file, or a link to one that does not lead outside the dataset."""
        try:
            return self.file(relative).is_file()
        except (DatasetError, OSError):
            return False

    def small_file(self, relative: Path, most_bytes: int) -> bytes | None:
        """The content of an episode's file. None unless it is small, plain, and unchanged since the opening."""
        return self._folder.small_file(relative, self._stamps.get(relative), most_bytes)

    def column_names(self, entry: Entry) -> list[str]:
        """Reads no rows."""
        return list(read_parquet(self.file(entry.data), schema_only=True).column_names)

    def rows_of(self, entry: Entry, names: Sequence[str] | None) -> pa.Table:
        path = self.file(entry.data)
        with self.reading(entry.data):
            table = self._rows.of_episode(path, entry, names)
        if len(table) != entry.length:
            raise DatasetError(
                f"{path} has {len(table)} rows of episode {entry.index}, which is listed with {entry.length}. {_ADVICE}"
            )
        return table if names is None else table.select([name for name in names if name in table.column_names])

    def columns_of(self, entry: Entry, names: Sequence[str] | None) -> dict[str, Array]:
        declared = self.info.columns
        for name in names or ():
            if name not in declared:
                raise InputError(f"{self.root} has no column {name!r}. {suggest(name, declared)}")
        table = self.rows_of(entry, list(names or declared))
        if missing := [name for name in names or () if name not in table.column_names]:
            raise DatasetError(f"{self.root / entry.data} lacks the column {missing[0]!r}. {_ADVICE}")
        return {name: self.column_in(entry, table, name) for name in names or declared if name in table.column_names}

    def columns_of_run(self, entries: Sequence[Entry], names: Sequence[str]) -> dict[str, Array] | None:
        """The joined columns of episodes that follow one another in one file. If None, `columns_of` must read each."""
        first = entries[0]
        with self.reading(first.data):
            table = self._rows.of_run(self.file(first.data), entries, names)
        if table is None or not {*names} <= self.info.columns.keys():
            return None
        return {name: self.column_in(first, table, name) for name in names}

    def image_of(self, entry: Entry, key: str, row: int) -> Array:
        depth = self.features[key].depth_scale
        if (clip := entry.videos.get(key)) is None:
            still = self.rows_of(entry, [key])[key][row].as_py()
            return decode_still(still, f"{self.root / entry.data}, row {row}", depth)
        with self.reading(clip.path), self._videos.video(self.file(clip.path), self.fps) as video:
            pixels = video.pixels(video.frame_at(clip.start_s + row / self.fps), depth is not None)
        if depth is None:
            return pixels
        millimetres: Array = (depth.levels() * METRES[depth.unit] / METRES["mm"]).astype(np.float32)
        return np.atleast_3d(millimetres[pixels.astype(np.intp)])

    @contextmanager
    def reading(self, name: Path) -> Iterator[None]:
        """Raises BusyError on exit if the file changed after the dataset was opened. That replaces any other error."""
        try:
            yield
        finally:
            if name in self._stamps and stamp(f"{self.root}/{name}") != self._stamps[name]:
                raise BusyError(
                    f"{self.root} was edited while it was being read: {name} is no longer the same file. "
                    "Open the dataset again, or run the command again."
                ) from None

    def is_as_opened(self) -> bool:
        """Returns whether no commit has been made or begun since the dataset was opened."""
        return not Workspace(self._top).plan.exists() and stamp(self.root / INFO) == self._info_stamp

    def require_unedited(self) -> None:
        """Raises after an edit, because the file names may then belong to other episodes. Appending is allowed."""
        if self.is_as_opened():
            return
        settle(Workspace(self._top))
        for name in self._stamps:
            with self.reading(name):
                pass

    def close(self) -> None:
        """Closes the open videos. Reading opens them again."""
        self._videos.close()

    def _read_description(self, root: Path) -> None:
        self.root, self.holds_discards = root, holds_discards(root)
        self._top = root.parent if self.holds_discards else root  # `discarded/` shares its parent's workspace
        self._folder, self._info_stamp = Folder(root), stamp(root / INFO)
        for name in (INFO, MODALITY, LEDGER):
            self.file(name)
        self.info = read_info(root)
        self.layout = layout_type(self.info.codebase_version)(root, self.info, self.damage)
        for name in self.layout.list_files():
            self.file(name)
        adopt_relative_stats(self.layout)
        self.fps, self.features = self.info.fps, self.info.features
        self.cameras = [key for key, feature in self.features.items() if feature.is_camera]
        self._rows, self._videos = RowCache(), VideoPool(max(_OPEN_VIDEOS, len(self.cameras)))

    def column_in(self, entry: Entry, table: pa.Table, name: str) -> Array:
        feature = self.info.features[name]
        if not feature.is_numeric:
            return np.fromiter(table[name].to_pylist(), object, len(table))
        try:
            values = to_numpy(table[name], feature)
        except ValueError:
            raise DatasetError(
                f"{self.root / entry.data}: {name} is not {feature.dtype} of shape {list(feature.shape)}, as declared. "
                f"{_ADVICE}"
            ) from None
        return values.reshape(-1) if feature.shape == (1,) else values
