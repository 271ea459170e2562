"""Training samples by number, and which of them each rank gets in an epoch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from recorder.errors import InputError
from recorder.media.random_frames import RandomFrames
from recorder.meta.format.arrays import Array
from recorder.training.arrays import ArrayShapes
from recorder.training.config import Config
from recorder.training.images import augmented, fill
from recorder.training.normaliser import Normaliser
from recorder.training.source import MixtureSource, SourceEpisode

Sample = dict[str, Any]
OPEN_VIDEOS = 32


@dataclass
class SampleReader:
    """Builds one sample from one row of an episode."""

    config: Config
    normaliser: Normaliser
    episodes: Sequence[SourceEpisode]  # all of the mixture's, because every sample must have the same keys
    state_dim: int
    action_dim: int
    views: int
    arrays: ArrayShapes

    def __post_init__(self) -> None:
        self._has_subtasks = any(item.episode.labels.subtasks_in_force for item in self.episodes)
        self._has_weights = any(item.source.is_scored for item in self.episodes)
        self.images_shape = (self.views, 3, *self.config.output_size[::-1])  # unless they keep their aspect
        self._videos = RandomFrames(OPEN_VIDEOS)

    def read(self, item: SourceEpisode, row: int, random: np.random.Generator | None, out: Array | None) -> Sample:
        """Augments the images if `random` is given."""
        source, horizon = item.source, self.config.action_horizon
        rows, steps = item.rows(row, horizon), np.arange(horizon)
        chunk = rows.action[np.minimum(steps, len(rows.action) - 1)]
        sample = {
            "images": self._images(item, row, random, out),
            "image_mask": np.array([slot in source.views for slot in range(self.views)], bool),
            "prompt": source.dataset.tasks[int(rows.task[0])],
            **self._padded("state", rows.state[0], self.state_dim, source),
            **self._padded("action", chunk, self.action_dim, source),
            "action_is_pad": steps >= len(rows.action),
            "embodiment_id": np.int64(self.normaliser.embodiment_id(source.embodiment)),
            "dataset_name": source.name,
            "episode_index": np.int64(item.episode.index),
            "frame_index": np.int64(row),
        }
        for key, shape in self.arrays.items():
            if key in item.array_offsets:
                sample |= self._padded(key, item.array(key, row, 1)[0], shape[-1], source)
            else:
                sample |= {key: np.zeros(shape, source.store.dtype), f"{key}_mask": np.zeros(shape, bool)}
        if self._has_subtasks:
            spans = item.episode.labels.subtasks_in_force
            sample["subtask"] = next((span.name for span in spans if span.start <= row < span.end), "")
        if self._has_weights:
            sample["rabc_weight"] = np.float32(rows.weight[0])
        return sample

    def _padded(self, section: str, raw: Array, width: int, source: MixtureSource) -> Sample:
        values, mask = (np.zeros((*raw.shape[:-1], width), dtype) for dtype in (raw.dtype, bool))
        values[..., : raw.shape[-1]] = self.normaliser.normalise(section, raw, source.embodiment)
        mask[..., : raw.shape[-1]] = np.isfinite(raw)
        return {section: values, f"{section}_mask": mask}

    def _images(
        self, item: SourceEpisode, row: int, random: np.random.Generator | None, out: Array | None
    ) -> Array | list[Array]:
        config, views = self.config, item.source.views
        dtype = np.uint8 if config.image_dtype == "uint8" else np.float32
        images: Array | list[Array]
        if rule := config.keep_aspect:
            sizes = (views[slot].size if slot in views else (rule.patch, rule.patch) for slot in range(self.views))
            images = [np.empty((3, height, width), dtype) for width, height in sizes]
        else:
            images = np.empty(self.images_shape, dtype) if out is None else out
        for slot, image in enumerate(images):
            if slot in views:
                planes = item.source.image(self._videos, item.episode, slot, row)
                fill(image, augmented(planes, config.augment, random) if config.augment and random else planes)
            else:
                image.fill(0)
        return images


class Draw(NamedTuple):
    """A sample's number, with everything that seeds its augmentation, so that workers need no state."""

    number: int
    epoch: int = 0
    turn: int = 0  # the position in the epoch, so that repeats of a weighted sample are augmented differently


class Samples:
    def __init__(self, reader: SampleReader, episodes: Sequence[SourceEpisode], training: bool = False) -> None:
        self._reader, self.config, self.episodes, self.training = reader, reader.config, episodes, training
        self.images_shape = reader.images_shape
        self._starts = np.cumsum([0, *(len(item.episode) for item in episodes)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __iter__(self) -> Iterator[Sample]:
        return (self[number] for number in range(len(self)))

    def __getitem__(self, key: int | Draw) -> Sample:
        return self.read(key)

    def read(self, key: int | Draw, out: Array | None = None) -> Sample:
        """`out` is an array of `images_shape` to hold the images."""
        number, epoch, turn = key if isinstance(key, Draw) else Draw(key)
        number, config = range(len(self))[number], self.config
        position = int(self._starts.searchsorted(number, "right")) - 1
        random = np.random.default_rng([config.seed, epoch, number, turn]) if self.training and config.augment else None
        return self._reader.read(self.episodes[position], number - int(self._starts[position]), random, out)

    def order(self, epoch: int) -> Array:
        """Returns an epoch's sample numbers. For training, they are capped, weighted and shuffled."""
        if not self.training:
            return np.arange(len(self))
        random, parts = np.random.default_rng([self.config.seed, epoch]), [np.arange(0)]
        spans = zip(self.episodes, pairwise(self._starts), strict=True)
        for source, group in groupby(spans, lambda pair: pair[0].source):
            cap = source.config.max_samples_per_episode or self.config.max_samples_per_episode
            numbers = np.concatenate([start + random.permutation(end - start)[:cap] for _, (start, end) in group])
            count = max(round(source.config.weight * len(numbers)), source.config.weight > 0)
            parts.append(np.resize(random.permutation(numbers), count))
        return random.permutation(np.concatenate(parts))

    def batches(self, epoch: int, batch_size: int, rank: int = 0, world_size: int = 1) -> Iterator[list[Draw]]:
        order = self.order(epoch)
        edges = batch_edges(len(order), batch_size, rank, world_size, self.training)
        for start, end in pairwise(edges):
            turns = range(start * world_size + rank, end * world_size + rank, world_size)
            yield [Draw(int(order[turn]), epoch, turn) for turn in turns]


def batch_edges(samples: int, batch_size: int, rank: int, world_size: int, training: bool) -> Array:
    """Returns where batches start and end among a rank's samples. A rank gets every `world_size`th sample.

    No sample is repeated to make ranks equal: the last batches are smaller instead. Batches of one cannot shrink,
    and a rank with an extra step would wait for ever for the other ranks' gradients. With batches of one, training
    therefore leaves out the epoch's last samples, and validation gives some ranks an extra batch.
    """
    if batch_size < 1 or not 0 <= rank < world_size:
        raise InputError(f"There is no batch of {batch_size} for rank {rank} of {world_size}. Check those numbers.")
    if training and samples < world_size:
        raise InputError(f"An epoch has {samples} samples for {world_size} ranks. Add data, or use fewer ranks.")
    own = len(range(rank, samples, world_size))
    count = min(-(-samples // (batch_size * world_size)), samples // world_size if training else own)
    steps = np.arange(count + 1)
    edges: Array = np.minimum(steps * batch_size, own - count + steps)
    return edges
