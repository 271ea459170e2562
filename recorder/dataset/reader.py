"""Reads a LeRobot dataset of any version from any tool, without torch. See docs/python-api.md."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
from filelock import Timeout

from recorder.dataset.open_files import OpenFiles
from recorder.dataset.video import VideoFile
from recorder.errors import BusyError, DatasetError, InputError, suggest
from recorder.meta.arrays import Array
from recorder.meta.collection import CollectionInfo
from recorder.meta.columns import to_numpy
from recorder.meta.depth import METRES, PIX_FMT
from recorder.meta.info import DISCARDED, INFO, MODALITY, read_info, read_modality
from recorder.meta.labels import Labels
from recorder.meta.layout import Entry, layout_type
from recorder.meta.ledger import LEDGER, Record, Verdict, read_ledger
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
            raise DatasetError(
                f"{path}: {name} is not {feature.dtype} of shape {list(feature.shape)}, as declared."
            ) from None
        return values.reshape(-1) if feature.shape == (1,) else values


class Dataset:
    """The dataset as it was when opened: open it again after an edit. It can be shared by threads and workers."""

    spoilt: Set[Path] = frozenset()  # files that a repair must not carry over as they are

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(root).expanduser().resolve()
        self.holds_discards = self.root.name == DISCARDED.name and (self.root.parent / INFO).exists()
        _settle(Workspace(self.root.parent if self.root.name == DISCARDED.name else self.root))
        self._folders_inside: set[str] = set()
        for name in (INFO, MODALITY, LEDGER):
            self.file(name)
        self.info = read_info(self.root)
        self.layout = layout_type(self.info.codebase_version)(self.root, self.info)
        for name in self.layout.list_files():
            self.file(name)
        self.fps = self.info.fps
        self.features = self.info.features
        self.cameras = [key for key, feature in self.features.items() if feature.is_picture]
        entries = self.layout.episodes()
        records = reconcile(self.layout, entries, read_ledger(self.root), self.holds_discards)
        self.episodes = [Episode(self, entry, record) for entry, record in zip(entries, records, strict=True)]
        self._open = OpenFiles()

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
        return Dataset(self.root / DISCARDED) if self.file(DISCARDED / INFO).exists() else None

    @property
    def everything(self) -> list[Episode]:
        """Its own episodes, then those in `discarded/`."""
        return [*self.episodes, *(self.discarded or ())]

    def find(self, name: str, among_discarded: bool = False) -> Episode:
        """What a person typed: an id, in either folder, or a number, in one; or `discarded/3`."""
        pile, name = self.discarded, name.strip().lower()
        if pile is not None and name.startswith(f"{DISCARDED}/"):
            return pile[name.partition("/")[2]]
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
        folder = str(relative).rpartition(os.sep)[0]
        if folder not in self._folders_inside:
            self._require_inside(path.parent)
            self._folders_inside.add(folder)
        with suppress(OSError):  # whoever opens it says what is wrong
            if not stat.S_ISREG(path.lstat().st_mode):
                self._require_inside(path)
                if path.exists() and not path.is_file():  # opening a pipe would wait for ever
                    raise DatasetError(f"{path} is not a plain file. Put the file that belongs there in its place.")
        return path

    def rows_of(self, entry: Entry, names: Sequence[str] | None) -> pa.Table:
        path = self.file(entry.data)
        with self._open.for_this_process() as files:
            table = files.rows_in(path).of_episode(entry, names)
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
        return {name: episode for episode in self.episodes for name in (str(episode.index), episode.id.lower())}

    def _require_inside(self, path: Path) -> None:
        real = Path(os.path.realpath(path))
        in_cache = next((above.parent for above in self.root.parents if above.name == "snapshots"), None)
        if not real.is_relative_to(self.root) and not (in_cache and real.is_relative_to(in_cache / "blobs")):
            raise DatasetError(f"{path} is a link that leads outside the dataset. Put a copy of it there.")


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
    raise BusyError(f"{workspace.root} is being changed by another command. Try again when that has finished.")
