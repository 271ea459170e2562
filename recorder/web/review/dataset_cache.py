"""Keeps the reviewed dataset open, and reopens it after any change. Reading takes no lock and writes nothing."""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from recorder.dataset.edit.editor import Place
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.dataset.read.folder import holds_discards, stamp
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

    def number_of(self, episode: Episode) -> str:
        return str(Place(episode.index, self.is_in_discarded(episode)))

    def unapplied(self, moves: Mapping[str, str | None]) -> Moves:
        """Returns the discards and restores that would still change an episode."""
        is_kept = {name: self.episodes[name].reason is None for name in moves if name in self.episodes}
        return {name: why for name, why in moves.items() if name in is_kept and (why is None) != is_kept[name]}

    def verdict_of(self, episode: Episode) -> str | None:
        """The reason to discard it, or None to keep it, once the pending moves are applied."""
        return self.pending.get(episode.id, episode.reason)

    @cached_property
    def pending(self) -> Moves:
        """The page's discards and restores that wait to be applied together."""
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
        self._reopenings = 0
        self._version: DatasetVersion | None = None
        if not (self.awaits_first_take() and self.workspace.folder.is_dir()):
            self.current()

    def awaits_first_take(self) -> bool:
        """A recorder makes its dataset only when it saves the first take."""
        return self._version is None and not (self.root / INFO).exists()

    def reopen(self) -> None:
        """For when an episode's file has changed, and the dataset's lists have not."""
        self._reopenings += 1

    def current(self) -> DatasetVersion:
        with self._opening:
            retries = 3
            while (digest := self._stamp()) != (self._version and self._version.stamp):
                try:
                    self._version = DatasetVersion(self.root, digest)
                    break
                except DatasetError:
                    retries -= 1
                    if not retries or digest == self._stamp():  # otherwise it was read in the middle of a commit
                        raise
            assert self._version
            return self._version

    def why_read_only(self) -> str | None:
        if holds_discards(self.root):
            return f"These are discarded episodes. To edit them, review {self.root.parent}."
        if not all(os.access(folder, os.W_OK) for folder in (self.root, self.root / INFO.parent) if folder.exists()):
            return "You may not write to this folder."
        holder = None if self.editing.locked() else self.workspace.holder()
        return f"The dataset is in use by {holder}." if holder and not self.editing.locked() else None

    def _stamp(self) -> str:
        own = [folder / name for folder in (self.root, self.root / DISCARDED) for name in (INFO, LEDGER, MODALITY)]
        own += [self.root / name for name in (PENDING, *score_files(self.root))]
        return f"{stamp_of(*own, *self.workspace.amendment_files())}.{self._reopenings}"
