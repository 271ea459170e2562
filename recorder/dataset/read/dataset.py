"""Reads a LeRobot dataset of any version from any tool, without torch. See docs/python-api.md."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from recorder.dataset.read.episode import Episode
from recorder.dataset.read.folder import Folder, Stamp, holds_discards, settle, stamp
from recorder.dataset.read.open_files import OpenFiles
from recorder.errors import BusyError, DatasetError, InputError, suggest
from recorder.media.decode import VideoFile
from recorder.meta.format.arrays import Array
from recorder.meta.format.depth import METRES, PIX_FMT
from recorder.meta.format.info import DISCARDED, INFO, MODALITY, read_info, read_modality
from recorder.meta.format.layout import Entry, Layout
from recorder.meta.format.modality import Modality
from recorder.meta.format.schema import IMAGE_PREFIX
from recorder.meta.format.versions import layout_type
from recorder.meta.ledger.pending import PENDING, PendingVerdict, waiting_verdicts
from recorder.meta.ledger.reconcile import Reconciled, reconcile
from recorder.meta.ledger.records import LEDGER, read_ledger
from recorder.meta.user_input import expanded
from recorder.writers.workspace.workspace import Workspace

__all__ = ["Dataset", "Episode"]

_OPEN_VIDEOS = 8
_ATTEMPTS = 5


class Dataset:
    """The dataset as it was when opened. It can be shared by threads and workers.

    Reading an episode whose files have changed since then raises.
    """

    spoilt: Set[Path] = frozenset()  # files that must not be carried over as they are
    reconciled = Reconciled()
    layout: Layout
    _stamps: Mapping[Path, Stamp] = {}  # of the episodes' files

    def __init__(self, root: str | os.PathLike[str]) -> None:
        root = expanded(root).resolve()
        earlier = None
        for attempts_left in reversed(range(_ATTEMPTS)):
            settle(Workspace(root.parent if root.name == DISCARDED.name else root))
            try:
                self._read(root)
            except DatasetError:
                if not attempts_left or self.is_as_opened():
                    raise
                continue
            # While a recorder adds episodes, two readings that agree on the earlier ones are as good.
            now = [(e.id, e.entry, [self._stamps[path] for path in e.entry.files]) for e in self]
            if self.is_as_opened() or (earlier is not None and now[: len(earlier)] == earlier):
                return
            earlier = now
        raise BusyError(f"{root} keeps changing while it is read. Try again when the other command has finished.")

    @cached_property
    def stored_cameras(self) -> list[str]:
        """Leaves out cameras that are declared but have no video at all, as in GR00T's own samples."""
        videos = self.info.videos
        absent = {key for key in videos if not any(os.path.lexists(self.root / e.entry.videos[key].path) for e in self)}
        return [key for key in self.cameras if key not in absent]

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
        return self._tasks

    @property
    def kept(self) -> list[Episode]:
        """Without those that are flagged in place, or whose discard waits to be applied."""
        return [episode for episode in self.unflagged if episode.judged.reason is None]

    @property
    def unflagged(self) -> list[Episode]:
        """Those that the dataset's own files, such as its statistics, count as kept."""
        return [episode for episode in self.episodes if episode.reason is None]

    @cached_property
    def waiting(self) -> dict[str, PendingVerdict]:
        """Verdicts on its episodes that are given and not yet applied, by id."""
        top = self.root.parent if self.holds_discards else self.root
        records = (episode.record for episode in self.episodes)
        return waiting_verdicts(records, Folder(top).file(PENDING), Workspace(top).amendment_files())

    @cached_property
    def modality(self) -> Modality | None:
        return read_modality(self.root)

    @cached_property
    def discarded(self) -> Dataset | None:
        pile = Dataset(self.root / DISCARDED) if self.file(DISCARDED / INFO).exists() else None
        self.require_unedited()  # or a take that has moved would be in both, or in neither
        return pile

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
        """A file that the dataset names. Raises if it leads outside."""
        return self._folder.file(relative)

    def rows_of(self, entry: Entry, names: Sequence[str] | None) -> pa.Table:
        path = self.file(entry.data)
        with self.reading(entry.data), self._open.for_this_process() as files:
            table = files.rows_in(path).of_episode(entry, names)
        if len(table) != entry.length:
            raise DatasetError(
                f"{path} has {len(table)} rows of episode {entry.index}, which is listed with {entry.length}. "
                "`recorder check` tells what to do."
            )
        return table if names is None else table.select([name for name in names if name in table.column_names])

    def picture_of(self, entry: Entry, key: str, row: int) -> Array:
        clip = entry.videos[key]
        with self.reading(clip.path), self._open.for_this_process() as files:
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

    @contextmanager
    def reading(self, name: Path) -> Iterator[None]:
        """Raises at the end, in place of any other error, unless the file is still the one that was opened."""
        try:
            yield
        finally:
            if name in self._stamps and stamp(f"{self.root}/{name}") != self._stamps[name]:
                raise BusyError(
                    f"{self.root} was edited while it was being read: {name} is no longer the same file. "
                    "Open the dataset again, or run the command again."
                ) from None

    def is_as_opened(self) -> bool:
        """No commit has been made since, or is under way."""
        top = self.root.parent if self.holds_discards else self.root
        return not Workspace(top).plan.exists() and stamp(self.root / INFO) == self._stamp

    def require_unedited(self) -> None:
        """After an edit, its files' names belong to other episodes. Episodes that were only added do no harm."""
        if self.is_as_opened():
            return
        settle(Workspace(self.root.parent if self.holds_discards else self.root))
        for name in self._stamps:
            with self.reading(name):
                pass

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

    @cached_property
    def _tasks(self) -> dict[int, str]:
        tasks = self.layout.tasks
        self.require_unedited()  # an edit may number them differently
        return tasks

    def _read(self, root: Path) -> None:
        self._read_description(root)
        entries = self.layout.episodes()
        self._stamps = {name: stamp(f"{root}/{name}") for name in {name for entry in entries for name in entry.files}}
        found = self.reconciled = reconcile(self.layout, entries, read_ledger(root), self.holds_discards)
        self.episodes = [Episode(self, *pair) for pair in zip(found.entries, found.records, strict=True)]

    def _read_description(self, root: Path) -> None:
        self.root, self.holds_discards = root, holds_discards(root)
        self._folder, self._open, self._stamp = Folder(root), OpenFiles(), stamp(root / INFO)
        for name in (INFO, MODALITY, LEDGER):
            self.file(name)
        self.info = read_info(root)
        self.layout = self._new_layout()
        for name in self.layout.list_files():
            self.file(name)
        self.fps, self.features = self.info.fps, self.info.features
        self.cameras = [key for key, feature in self.features.items() if feature.is_picture]

    def _new_layout(self) -> Layout:
        return layout_type(self.info.codebase_version)(self.root, self.info)
