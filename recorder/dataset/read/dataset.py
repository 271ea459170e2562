"""Reads a LeRobot dataset of any version from any tool, without torch. See docs/how-to/python.md."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from recorder.dataset.read.files import DatasetFiles
from recorder.dataset.read.folder import Folder, settle, stamp
from recorder.errors import BusyError, DatasetError, InputError, suggest
from recorder.meta.calibration import Calibration
from recorder.meta.collection import CollectionInfo
from recorder.meta.format.arrays import Array, first_sightings
from recorder.meta.format.info import DISCARDED, INFO, read_modality
from recorder.meta.format.layouts.base import Entry
from recorder.meta.format.modality import Modality
from recorder.meta.format.schema import window_times_column
from recorder.meta.labels import Labels
from recorder.meta.ledger.lazy_records import read_ledger_lazily
from recorder.meta.ledger.pending import PENDING, PendingVerdict, waiting_verdicts
from recorder.meta.ledger.reconcile import Reconciled, reconcile
from recorder.meta.ledger.records import Record, Verdict, read_ledger
from recorder.meta.user_input import expanded
from recorder.writers.workspace.workspace import Workspace

_ATTEMPTS = 5


@dataclass(frozen=True, eq=False)
class Episode:
    """One episode of a `Dataset`. `len(episode)` is its number of rows."""

    dataset: Dataset = field(repr=False)
    entry: Entry = field(repr=False)
    record: Record = field(repr=False)

    def __len__(self) -> int:
        return self.entry.length

    def __repr__(self) -> str:
        return f"<Episode {self.index} ({self.id}), {len(self)} frames, {self.reason or 'kept'}>"

    @property
    def index(self) -> int:
        """The episode's number. An edit may change it."""
        return self.entry.index

    @property
    def id(self) -> str:
        """The episode's id. No edit changes it."""
        return self.record.id

    @property
    def seconds(self) -> float:
        """The episode's duration."""
        return len(self) / self.dataset.fps

    @property
    def tasks(self) -> list[str]:
        """The text of each task in the episode."""
        return self.entry.tasks

    @property
    def task(self) -> str:
        """The text of the first task."""
        return self.tasks[0] if self.tasks else ""

    @property
    def verdict(self) -> Verdict:
        """Either `kept` or `discarded`."""
        return self.record.verdict

    @property
    def reason(self) -> str | None:
        """Why the episode was discarded. None if it is kept."""
        return self.record.reason

    @property
    def collection(self) -> CollectionInfo:
        """Who collected the episode, and on which robot."""
        return self.record.collection

    @property
    def labels(self) -> Labels:
        """The episode's labels, such as its subtasks and interventions."""
        return self.record.labels

    @property
    def judged(self) -> Episode:
        """This episode with its pending verdict applied, if it has one."""
        waiting = self.dataset.waiting.get(self.id)
        return replace(self, record=waiting.record) if waiting else self

    @property
    def raw(self) -> Path | None:
        """The MCAP file of the messages that the rows were made from. If None, `why_no_raw` gives the reason."""
        return None if self.why_no_raw() else self.dataset.root / self.record.raw_file

    def why_no_raw(self) -> str | None:
        """Returns why `raw` is None, as a phrase. Returns None if the episode has its raw messages."""
        record = self.record
        if record.raw is None:
            return "its raw messages were not kept"
        if not self.dataset.has_file(record.raw_file):
            return f"{record.raw_file} is missing"
        return None if record.raw_link_fits else "another tool changed its rows after its raw messages were kept"

    def table(self, names: Sequence[str] | None = None) -> pa.Table:
        """Returns the episode's rows as they are stored."""
        return self.dataset.rows_of(self.entry, names)

    def columns(self, names: Sequence[str] | None = None) -> dict[str, Array]:
        """Returns arrays with a row for each frame, in their stored types. The default is all but the cameras."""
        return self.dataset.columns_of(self.entry, names)

    def __getitem__(self, name: str) -> Array:
        """`episode[name]` returns one column, with a row for each frame. Copy the array before you change it."""
        return self.columns([name])[name]

    def samples(self, name: str) -> tuple[Array, Array]:
        """Returns each sample in a feature's windows once: the times in Unix nanoseconds, and the values."""
        windows = [key for key in self.dataset.features if window_times_column(key) in self.dataset.features]
        if name not in windows:
            hint = suggest(name, windows) if windows else "An export with --plain leaves the times out."
            raise InputError(f"{self.dataset.root} has no window {name!r} with its samples' times. {hint}")
        values, times = self.columns([name, window_times_column(name)]).values()
        is_new = first_sightings(times)
        return times[is_new].ravel(), values[is_new]

    def calibration(self, camera: str) -> Calibration | None:
        """Returns the camera's intrinsics for the stored video, or None if none were recorded."""
        return self.record.calibration.get(self.dataset.camera_key(camera))

    def frame(self, camera: str, row: int) -> Array:
        """Returns a row's image: RGB uint8 (H, W, 3), or depth as float32 millimetres (H, W, 1)."""
        if not -len(self) <= row < len(self):
            raise IndexError(f"Episode {self.index} has {len(self)} frames, and no frame {row}.")
        return self.dataset.image_of(self.entry, self.dataset.camera_key(camera), row % len(self))

    def frames(self, camera: str) -> Iterator[Array]:
        """Yields the camera's images in order, which is the quickest way to read them."""
        return (self.frame(camera, row) for row in range(len(self)))


class Dataset(DatasetFiles):
    """Reads a v2.0, v2.1 or v3.0 dataset, as it was when opened. Threads and worker processes can share it.

    `len` and iteration cover its episodes, also those that are flagged as discarded. `fps`, `features`, `cameras` and
    `info` give its metadata. Reading an episode raises BusyError if its files have changed since the opening.
    """

    damaged_files: Set[Path] = frozenset()  # files that an edit or export must not copy unchanged
    reconciled = Reconciled()
    _read_ledger = staticmethod(read_ledger)

    def __init__(self, root: str | os.PathLike[str]) -> None:
        """Opens the dataset in the folder `root`. Use it in a `with` block, or call `close`."""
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
            if self.is_as_opened():
                return
            # A running recorder keeps adding episodes. Two readings that agree on the earlier episodes are enough.
            now = [(e.id, e.entry, [self._stamps[path] for path in e.entry.files]) for e in self]
            if earlier is not None and now[: len(earlier)] == earlier:
                return
            earlier = now
        raise BusyError(f"{root} keeps changing while it is read. Try again when the other command has finished.")

    @cached_property
    def stored_cameras(self) -> list[str]:
        """The cameras, without any that is declared but has no video files (GR00T's samples have one)."""
        videos = self.info.videos
        absent = {key for key in videos if not any(os.path.lexists(self.root / e.entry.videos[key].path) for e in self)}
        return [key for key in self.cameras if key not in absent]

    @property
    def stored(self) -> Dataset:
        """The dataset as its files hold it. That is another one only while a reshape is being written."""
        return self

    def stored_key(self, key: str) -> str | None:
        """The feature's key in `stored`. None if a reshape makes its values."""
        return key

    def __len__(self) -> int:
        return len(self.episodes)

    def __iter__(self) -> Iterator[Episode]:
        return iter(self.episodes)

    def __getitem__(self, number_or_id: int | str) -> Episode:
        """`dataset[3]` or `dataset[id]` returns an episode."""
        name = str(number_or_id).strip().lower()
        if isinstance(number_or_id, int) and -len(self) <= number_or_id < 0:
            return self.episodes[number_or_id]
        if (found := self._by_name.get(name.lstrip("0") or "0" if name.isdecimal() else name)) is not None:
            return found
        numbers = f"Its episodes are 0 to {self.episodes[-1].index}." if self.episodes else "It has none."
        raise InputError(f"{self.root} has no episode {number_or_id}. {numbers}")

    @cached_property
    def tasks(self) -> dict[int, str]:
        """The text of each task, by `task_index`."""
        tasks = self.layout.tasks
        self.require_unedited()  # an edit may have renumbered them
        listed = () if self.is_as_opened() else self.layout.episodes()
        if any(now.tasks != then.tasks for now, then in zip(listed, self.reconciled.entries, strict=False)):
            raise BusyError(f"A task of {self.root} was renamed while it was being read. Run the command again.")
        return tasks

    @property
    def kept(self) -> list[Episode]:
        """The episodes that are neither flagged as discarded nor waiting to be discarded."""
        return [episode for episode in self.unflagged if episode.judged.reason is None]

    @property
    def unflagged(self) -> list[Episode]:
        """The episodes that the dataset's files, such as its statistics, count as kept. Ignores pending verdicts."""
        return [episode for episode in self.episodes if episode.reason is None]

    @cached_property
    def waiting(self) -> dict[str, PendingVerdict]:
        """The verdicts that are given but not yet applied, by episode id."""
        records = (episode.record for episode in self.episodes)
        return waiting_verdicts(records, Folder(self._top).file(PENDING), Workspace(self._top).amendment_files())

    @cached_property
    def modality(self) -> Modality | None:
        """GR00T's `modality.json`, or None."""
        return read_modality(self.root)

    @cached_property
    def discarded(self) -> Dataset | None:
        """The dataset in `discarded/`, or None."""
        discarded = Dataset(self.root / DISCARDED) if self.file(DISCARDED / INFO).exists() else None
        self.require_unedited()  # otherwise an episode that was just moved could be in both folders, or in neither
        return discarded

    @property
    def everything(self) -> list[Episode]:
        """The dataset's episodes, then the episodes in `discarded/`."""
        return [*self.episodes, *(self.discarded or ())]

    def find(self, name: str, among_discarded: bool = False) -> Episode:
        """Finds an episode by id (in either folder), by number (in the chosen folder), or as `discarded/3`."""
        discarded, name = self.discarded, name.strip().lower()
        if discarded is not None and name.startswith(f"{DISCARDED}/"):
            return discarded[name.partition("/")[2]]
        if discarded is not None and (among_discarded if name.isdecimal() else name in discarded._by_name):
            return discarded[name]
        return self[name]

    def __enter__(self) -> Dataset:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _by_name(self) -> dict[str, Episode]:
        return {name: episode for episode in self.episodes for name in (str(episode.index), episode.id.lower())}

    def _read(self, root: Path) -> None:
        self._read_description(root)
        entries = self.layout.episodes()
        self._stamps = {name: stamp(f"{root}/{name}") for name in {name for entry in entries for name in entry.files}}
        found = self.reconciled = reconcile(self.layout, entries, self._read_ledger(root), self.holds_discards)
        self.episodes = [Episode(self, *pair) for pair in zip(found.entries, found.records, strict=True)]


class LeanDataset(Dataset):
    """Takes a quarter of the memory, because it parses an episode's record each time that it is used."""

    _read_ledger = staticmethod(read_ledger_lazily)
