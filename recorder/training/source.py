"""One dataset of a mixture: its kept episodes, with their states, actions and images."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from recorder.dataset.query.choice import episodes_where
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import DatasetError, InputError
from recorder.media.pool import VideoPool
from recorder.meta.format.arrays import Array
from recorder.training.config import Config, DatasetConfig
from recorder.training.images import planes_of
from recorder.training.normaliser import Section
from recorder.training.rabc import rabc_weights
from recorder.training.rows import RowStore
from recorder.training.split import SplitKey, split_columns
from recorder.training.vectors import VectorColumns
from recorder.training.views import CameraSlot

SECTIONS: tuple[Section, ...] = ("state", "action")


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
        state, action = (self.source.vectors[section].width for section in SECTIONS)
        width, left = state + action + 2, len(self.episode) - first
        table = self.source.store.read(self.offset + first * width, min(most or left, left), width)
        return EpisodeVectors(table[:, :state], table[:, state:-2], table[:, -2], table[:, -1])

    def array(self, key: str, first: int = 0, most: int | None = None) -> Array:
        shape, rows = self.source.dataset.features[key].shape, most or len(self.episode) - first
        offset = self.array_offsets[key] + first * prod(shape)
        return self.source.store.read(offset, rows, prod(shape)).reshape(rows, *shape)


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
        if not any(map(len, self.dataset.kept)):
            raise DatasetError(f"{self.dataset.root} has no kept episodes. Record some, or leave it out.")
        self.chosen = list(filter(len, self.dataset.kept))
        self.vectors = {section: VectorColumns(self.dataset, section, config) for section in SECTIONS}
        self.views: dict[int, CameraSlot] = {}
        self.is_scored = False

    def read_episodes(self, config: Config) -> list[SourceEpisode]:
        dataset, identifying, episodes = self.dataset, split_columns(self.dataset), list[SourceEpisode]()
        weights = rabc_weights(dataset, config.rabc, config.action_horizon, self.chosen) if config.rabc else {}
        self.is_scored = bool(weights)
        names = sorted({"task_index", *identifying, *(key for each in self.vectors.values() for key in each.columns)})
        for episode in self.chosen:
            columns, rows = episode.columns(names), len(episode)
            if unknown := set(np.unique(columns["task_index"]).tolist()) - dataset.tasks.keys():
                where = dataset.root / episode.entry.data
                raise DatasetError(f"{where} has task {min(unknown)}, which is not listed. Run `recorder check`.")
            values = np.hstack([vector.of(columns, rows) for vector in self.vectors.values()])
            weight = weights.get(episode.index, np.ones(rows))
            offset = self.store.add(np.column_stack([values, columns["task_index"], weight]))
            split_key = SplitKey.of(episode, [columns[key] for key in identifying])
            arrays = {key: self.store.add(episode[key]) for key in config.arrays if key in dataset.features}
            episodes.append(SourceEpisode(self, episode, offset, split_key, arrays))
        return episodes

    def named_for_validation(self, episodes: Sequence[SourceEpisode]) -> list[SourceEpisode]:
        numbers = {self.dataset[name].index for name in self.config.validation_episodes or ()}
        return [each for each in episodes if each.episode.index in numbers]

    def image(self, videos: VideoPool, episode: Episode, slot: int, row: int) -> Sequence[Array]:
        dataset, (_, camera, size) = self.dataset, self.views[slot]
        if (clip := episode.entry.videos.get(camera)) is None:
            return planes_of(av.VideoFrame.from_ndarray(episode.frame(camera, row), "rgb24"), size, VideoReformatter())
        with dataset.reading(clip.path), videos.video(dataset.file(clip.path), dataset.fps, slot) as video:
            return planes_of(video.frame_at(clip.start_s + row / dataset.fps), size, video.converter)
