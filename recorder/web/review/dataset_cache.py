"""Keeps the reviewed dataset open, and reopens it after any change. Reading takes no lock and writes nothing."""

from __future__ import annotations

import hashlib
import os
import threading
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from recorder.dataset.read.dataset import Dataset, Episode
from recorder.dataset.read.folder import stamp
from recorder.dataset.read.scores import read_scores, stale_scores
from recorder.errors import DatasetError, RecorderError
from recorder.meta.format.info import DISCARDED, INFO, MODALITY
from recorder.meta.format.score_files import OLD_SCORES, score_files
from recorder.meta.ledger.pending import PENDING, Moves, read_moves
from recorder.meta.ledger.records import LEDGER
from recorder.writers.workspace.workspace import Workspace


class GoneError(RecorderError):
    """The page asks for something that the dataset no longer has."""


def stamp_of(*paths: Path) -> str:
    """Returns a digest that changes when any of the files changes."""
    return hashlib.sha256(ascii([(path, stamp(path)) for path in paths]).encode()).hexdigest()[:16]


class DatasetVersion:
    def __init__(self, root: Path, digest: str) -> None:
        self.stamp = digest
        self.dataset = Dataset(root)
        self.episodes = {episode.id: episode for episode in self.dataset.everything}

    def __getitem__(self, name: str) -> Episode:
        if name not in self.episodes:
            raise GoneError(f"This dataset has no episode {name}. Choose one from the list.")
        return self.episodes[name]

    def is_in_discarded(self, episode: Episode) -> bool:
        return episode.dataset is not self.dataset

    def unapplied(self, moves: Moves) -> Moves:
        """Returns the discards and restores that would still change an episode."""
        is_kept = {name: self.episodes[name].reason is None for name in moves if name in self.episodes}
        return {name: why for name, why in moves.items() if name in is_kept and (why is None) != is_kept[name]}

    def pending(self) -> Moves:
        """Reads the page's discards and restores that wait to be applied together."""
        return self.unapplied(read_moves(self.dataset.file(PENDING)))

    @cached_property
    def scores(self) -> list[dict[int, pa.Table]]:
        """Each score file's rows, by episode number. LeRobot's old-format file is used only if there is no other."""
        names = sorted({*score_files(self.dataset.root)} - {*stale_scores(self.dataset)})
        found = []
        for name in [name for name in names if name != OLD_SCORES] or names:
            with suppress(DatasetError):  # the page works without this file, and `recorder check` reports it
                found.append(read_scores(self.dataset, name)[1])
        return found


class DatasetCache:
    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.workspace = Workspace(root)
        self.root = self.workspace.root
        self.editing = threading.Lock()  # held while this process changes the dataset
        self._opening = threading.Lock()
        self._version = DatasetVersion(self.root, self._stamp())

    def current(self) -> DatasetVersion:
        with self._opening:
            retries = 3
            while (digest := self._stamp()) != self._version.stamp:
                try:
                    self._version = DatasetVersion(self.root, digest)
                    break
                except DatasetError:
                    retries -= 1
                    if not retries or digest == self._stamp():  # otherwise it was read in the middle of a commit
                        raise
            return self._version

    def why_read_only(self) -> str | None:
        if self._version.dataset.holds_discards:
            return f"These are discarded episodes. To edit them, review {self.root.parent}."
        if not all(os.access(folder, os.W_OK) for folder in (self.root, self.root / INFO.parent)):
            return "You may not write to this folder."
        holder = None if self.editing.locked() else self.workspace.holder()
        return f"The dataset is in use by {holder}." if holder and not self.editing.locked() else None

    def _stamp(self) -> str:
        own = [folder / name for folder in (self.root, self.root / DISCARDED) for name in (INFO, LEDGER, MODALITY)]
        return stamp_of(*own, *(self.root / name for name in score_files(self.root)))
