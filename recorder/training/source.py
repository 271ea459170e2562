"""One dataset of a mixture: its kept episodes, with their states, actions and images."""

from __future__ import annotations

import logging
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from math import prod
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from recorder.dataset.query.choice import episodes_where
from recorder.dataset.read.blocks import BLOCK_VALUES, column_blocks
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import DatasetError, InputError
from recorder.media.random_frames import RandomFrames
from recorder.meta.format.arrays import Array
from recorder.meta.ledger.content import identifying_values
from recorder.training.config import Config, DatasetConfig
from recorder.training.images import planes_of
from recorder.training.normaliser import Section
from recorder.training.rabc import rabc_weights
from recorder.training.rows import RowStore
from recorder.training.split import SplitKey, split_columns
from recorder.training.vectors import VectorColumns
from recorder.training.views import CameraSlot

SECTIONS: tuple[Section, ...] = ("state", "action")
_KNOWN_FILES = 4096


class EpisodeVectors(NamedTuple):
    state: Array
    action: Array
    task: Array
    weight: Array


class SourceEpisode(NamedTuple):
    source: MixtureSource
    episode: Episode
    offset: int  # of its first value in the RowStore
    split_key: SplitKey
    array_offsets: dict[str, int]

    def rows(self, first: int = 0, most: int | None = None) -> EpisodeVectors:
        left = len(self.episode) - first
        return self.source.rows(self.offset + first * self.source.row_width, min(most or left, left))

    def array(self, key: str, first: int = 0, most: int | None = None) -> Array:
        shape, rows = self.source.dataset.features[key].shape, most or len(self.episode) - first
        offset = self.array_offsets[key] + first * prod(shape)
        return self.source.store.read(offset, rows, prod(shape)).reshape(rows, *shape)


def row_blocks(episodes: Iterable[SourceEpisode]) -> Iterator[EpisodeVectors]:
    """Yields the episodes' rows in order. Neighbours in the store come together, which is faster."""
    source, start, end = None, 0, 0
    for item in episodes:
        if item.source is not source or item.offset != end or end - start > BLOCK_VALUES:
            if source:
                yield source.rows(start, (end - start) // source.row_width)
            source, start = item.source, item.offset
        end = item.offset + len(item.episode) * item.source.row_width
    if source:
        yield source.rows(start, (end - start) // source.row_width)


def narrow(sources: Sequence[MixtureSource], where: str | None) -> None:
    """Leaves each source the episodes that meet the condition."""
    if where is None:
        return
    found = {*episodes_where([source.dataset for source in sources], where, logging.getLogger("recorder").warning)}
    for source in sources:
        source.chosen = [episode for episode in source.chosen if episode in found]
        if not source.chosen:
            raise InputError(f"No kept episode of {source.dataset.root} meets: {where}. Change that, or leave it out.")


class MixtureSource:
    def __init__(self, embodiment: str, name: str, config: DatasetConfig, store: RowStore) -> None:
        self.embodiment, self.name, self.config, self.store = embodiment, name, config, store
        self.dataset = Dataset(config.path)
        self.chosen = list(filter(len, self.dataset.kept))
        if not self.chosen:
            raise DatasetError(f"{self.dataset.root} has no kept episodes. Record some, or leave it out.")
        self.vectors = {section: VectorColumns(self.dataset, section, config) for section in SECTIONS}
        self.row_width = sum(each.width for each in self.vectors.values()) + 2  # with the task and the weight
        self.views: dict[int, CameraSlot] = {}
        self.is_scored = False
        self._files: dict[Path, Path] = {}

    def read_episodes(self, config: Config) -> list[SourceEpisode]:
        dataset, identifying, episodes = self.dataset, split_columns(self.dataset), list[SourceEpisode]()
        weights = rabc_weights(dataset, config.rabc, config.action_horizon, self.chosen) if config.rabc else {}
        self.is_scored = bool(weights)
        names = sorted({"task_index", *identifying, *(key for each in self.vectors.values() for key in each.columns)})
        arrays = [key for key in config.arrays if key in dataset.features]
        for block, columns in column_blocks(dataset, self.chosen, sorted({*names, *arrays})):
            edges, tasks = [0, *accumulate(map(len, block))], columns["task_index"]
            if not set(np.unique(tasks).tolist()) <= dataset.tasks.keys():
                row = int(np.isin(tasks, list(dataset.tasks)).argmin())
                where = dataset.root / block[bisect(edges, row) - 1].entry.data
                raise DatasetError(f"{where} has task {tasks[row]}, which is not listed. Run `recorder check`.")
            weight = np.concatenate([weights[each.index] for each in block]) if weights else np.ones(edges[-1])
            parts = [part for vector in self.vectors.values() for part in vector.parts_of(columns, edges[-1])]
            offset = self.store.add(*parts, tasks.reshape(-1, 1), weight[:, None])
            offsets = {key: (self.store.add(columns[key]), columns[key][0].size) for key in arrays}
            values = identifying_values([columns[key] for key in identifying or ["task_index"]])
            for episode, (start, end) in zip(block, pairwise(edges), strict=True):
                own = {key: first + start * size for key, (first, size) in offsets.items()}
                split_key = SplitKey.of(episode, values[start:end])
                episodes.append(SourceEpisode(self, episode, offset + start * self.row_width, split_key, own))
        return episodes

    def rows(self, offset: int, count: int) -> EpisodeVectors:
        table, state = self.store.read(offset, count, self.row_width), self.vectors["state"].width
        return EpisodeVectors(table[:, :state], table[:, state:-2], table[:, -2], table[:, -1])

    def named_for_validation(self, episodes: Sequence[SourceEpisode]) -> list[SourceEpisode]:
        numbers = {self.dataset[name].index for name in self.config.validation_episodes or ()}
        return [each for each in episodes if each.episode.index in numbers]

    def image(self, videos: RandomFrames, episode: Episode, slot: int, row: int) -> Sequence[Array]:
        dataset, (_, camera, size) = self.dataset, self.views[slot]
        if (clip := episode.entry.videos.get(camera)) is None:
            return planes_of(av.VideoFrame.from_ndarray(episode.frame(camera, row), "rgb24"), size, VideoReformatter())
        with dataset.reading(clip.path):
            frame, converter = videos.frame_at(
                self._file(clip.path), dataset.fps, clip.start_s + row / dataset.fps, slot
            )
        return planes_of(frame, size, converter)

    def _file(self, name: Path) -> Path:
        """Checks a file's links only at first: `Dataset.reading` notices if another file takes its place."""
        if (path := self._files.get(name)) is None:
            if len(self._files) >= _KNOWN_FILES:
                self._files = {}
            path = self._files[name] = self.dataset.file(name)
        return path
