"""Reads a LeRobot dataset of any version from any tool, without torch. See docs/python-api.md."""

from __future__ import annotations

import os
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
from filelock import Timeout

from recorder.dataset.video import VideoFile
from recorder.errors import DatasetError, InputError, suggest
from recorder.meta.arrays import Array
from recorder.meta.collection import CollectionInfo
from recorder.meta.columns import read_parquet, to_numpy
from recorder.meta.depth import METRES, PIX_FMT
from recorder.meta.info import DISCARDED, INFO, read_info, read_modality
from recorder.meta.labels import Labels
from recorder.meta.layout import Entry, layout_type
from recorder.meta.ledger import Record, Verdict, read_ledger
from recorder.meta.modality import Modality
from recorder.meta.reconcile import reconcile
from recorder.meta.schema import IMAGE_PREFIX
from recorder.writers.plan import finish_plan
from recorder.writers.stills import decode_still
from recorder.writers.workspace import Workspace

_OPEN_VIDEOS = 8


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
        return decode_still(self.table([key])[key][row].as_py(), f"{self.dataset.root / self.entry.data}, row {row}")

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
            raise DatasetError(f"{path}: {name} does not have its declared shape, {list(feature.shape)}.") from None
        return values.reshape(-1) if feature.shape == (1,) else values


class Dataset:
    """The dataset as it was when opened: open it again after an edit. It can be shared by threads and workers."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(root).expanduser().resolve()
        self.holds_discards = self.root.name == DISCARDED.name and (self.root.parent / INFO).exists()
        _settle(Workspace(self.root.parent if self.root.name == DISCARDED.name else self.root))
        self.info = read_info(self.root)
        self.layout = layout_type(self.info.codebase_version)(self.root, self.info)
        self.fps = self.info.fps
        self.features = self.info.features
        self.cameras = [key for key, feature in self.features.items() if feature.is_picture]
        entries = self.layout.episodes()
        records = reconcile(self.layout, entries, read_ledger(self.root), self.holds_discards)
        self.episodes = [Episode(self, entry, record) for entry, record in zip(entries, records, strict=True)]
        self._open = _OpenFiles()

    def __len__(self) -> int:
        return len(self.episodes)

    def __iter__(self) -> Iterator[Episode]:
        return iter(self.episodes)

    def __getitem__(self, number_or_id: int | str) -> Episode:
        name = str(number_or_id).strip().lower()
        if isinstance(number_or_id, int) and -len(self) <= number_or_id < 0:
            return self.episodes[number_or_id]
        if (found := self._by_name.get(name.lstrip("0") or "0" if name.isdecimal() else name)) is not None:
            return found
        numbers = f"Its episodes are 0 to {self.episodes[-1].index}." if self.episodes else "It has none."
        raise InputError(f"{self.root} has no episode {number_or_id}. {numbers}")

    @property
    def tasks(self) -> dict[int, str]:
        """By `task_index`."""
        return self.layout.tasks

    @property
    def kept(self) -> list[Episode]:
        """Without those that are flagged in place."""
        return [episode for episode in self.episodes if episode.reason is None]

    @cached_property
    def modality(self) -> Modality | None:
        return read_modality(self.root)

    @cached_property
    def discarded(self) -> Dataset | None:
        return Dataset(self.root / DISCARDED) if (self.root / DISCARDED / INFO).exists() else None

    @property
    def everything(self) -> list[Episode]:
        """Its own episodes, then those in `discarded/`."""
        return [*self.episodes, *(self.discarded or ())]

    def find(self, name: str, among_discarded: bool = False) -> Episode:
        """What a person typed: an id, in either folder, or a number, in one."""
        pile, name = self.discarded, name.strip().lower()
        if pile is not None and (among_discarded if name.isdecimal() else name in pile._by_name):
            return pile[name]
        return self[name]

    def camera_key(self, camera: str) -> str:
        for key in (camera, IMAGE_PREFIX + camera):
            if key in self.cameras:
                return key
        raise InputError(f"{self.root} has no camera {camera!r}. {suggest(camera, self.cameras)}")

    def file(self, relative: Path) -> Path:
        """A file that the dataset names. A link may lead out only to the blobs of the Hub's cache."""
        path = self.root / relative
        real = path.resolve()
        in_cache = next((above.parent for above in self.root.parents if above.name == "snapshots"), None)
        if not real.is_relative_to(self.root) and not (in_cache and real.is_relative_to(in_cache / "blobs")):
            raise DatasetError(f"{path} is a link that leads outside the dataset. Put a copy of the file there.")
        return path

    def rows_of(self, entry: Entry, names: Sequence[str] | None) -> pa.Table:
        path, wanted = self.file(entry.data), None if names is None else tuple(dict.fromkeys([*names, "episode_index"]))
        with self._open.for_this_process() as files:
            if files.table_key != (path, wanted):  # episodes that share a file are usually read one after another
                files.table, files.table_key = read_parquet(path, wanted), (path, wanted)
            table = files.table
        if len(table) != entry.length and "episode_index" in table.column_names:
            rows = np.flatnonzero(table["episode_index"].to_numpy() == entry.index)
            table = table.slice(rows[0], rows[-1] - rows[0] + 1) if len(rows) else table.slice(0, 0)
        if len(table) != entry.length:
            raise DatasetError(
                f"{path} has {len(table)} rows of episode {entry.index}, which is listed with {entry.length}. "
                "`recorder check` tells what to do."
            )
        return table if names is None else table.select([name for name in names if name in table.column_names])

    def picture_of(self, entry: Entry, key: str, row: int) -> Array:
        clip = entry.videos[key]
        with self._open.for_this_process() as files:
            video = files.videos.pop(clip.path, None) or VideoFile(self.file(clip.path), self.fps)
            files.videos[clip.path] = video
            if len(files.videos) > max(_OPEN_VIDEOS, len(self.cameras)):
                files.videos.popitem(last=False)[1].close()
            seconds, depth = clip.start_s + row / self.fps, self.features[key].depth_scale
            if depth is None:
                return video.rgb_at(seconds)
            codes = video.frame_at(seconds).to_ndarray(format=PIX_FMT)
        millimetres: Array = (depth.levels() * METRES[depth.unit] / METRES["mm"]).astype(np.float32)
        return np.atleast_3d(millimetres[codes.astype(np.intp)])

    def close(self) -> None:
        """Closes the videos that are open. Reading opens them again."""
        with self._open.for_this_process() as files:
            while files.videos:
                files.videos.popitem()[1].close()

    def __enter__(self) -> Dataset:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _by_name(self) -> dict[str, Episode]:
        return {name: episode for episode in self.episodes for name in (str(episode.index), episode.id)}


class _OpenFiles:
    """Left behind by a fork or a pickle, since a child would share their positions with its parent."""

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self.videos: OrderedDict[Path, VideoFile] = OrderedDict()
        self.table_key: object = None
        self.table: pa.Table = None

    def __reduce__(self) -> tuple[type[_OpenFiles], tuple[()]]:
        return _OpenFiles, ()

    @contextmanager
    def for_this_process(self) -> Iterator[_OpenFiles]:
        if self._pid != os.getpid():
            self._pid, self._lock, self.videos = os.getpid(), threading.Lock(), OrderedDict()
        with self._lock:
            yield self


def _settle(workspace: Workspace) -> None:
    """Finishes a change that a crash interrupted, or lets one that is under way finish."""
    for _ in range(600):
        if not workspace.plan.exists():
            return
        workspace.require_no_links()
        try:
            with suppress(Timeout), workspace.writer_lock().acquire(timeout=0.05):
                finish_plan(workspace)
        except OSError as error:
            raise DatasetError(
                f"A change to {workspace.root} was interrupted, and cannot be finished ({error.strerror}). "
                "Run `recorder recover` on it, with the right to write."
            ) from None
