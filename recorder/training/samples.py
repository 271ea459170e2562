"""Numbers the frames of a set of episodes, and shares them among the ranks in each epoch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from recorder.errors import InputError
from recorder.meta.format.arrays import Array
from recorder.training.sample_reader import Sample, SampleReader
from recorder.training.source import SourceEpisode


class Draw(NamedTuple):
    """A sample's number, with everything that seeds source_spans augmentation, so that workers need no state."""

    number: int
    epoch: int = 0
    turn: int = 0  # the position in the epoch, so that repeats of a weighted sample are augmented differently


class Samples:
    def __init__(self, reader: SampleReader, episodes: Sequence[SourceEpisode], training: bool = False) -> None:
        self._reader, self.config, self.episodes, self.training = reader, reader.config, episodes, training
        self._starts = np.cumsum([0, *(len(item.episode) for item in episodes)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __iter__(self) -> Iterator[Sample]:
        return (self[number] for number in range(len(self)))

    def __getitem__(self, key: int | Draw) -> Sample:
        number, epoch, turn = key if isinstance(key, Draw) else Draw(key)
        number, config = range(len(self))[number], self.config
        position = int(self._starts.searchsorted(number, "right")) - 1
        random = np.random.default_rng([config.seed, epoch, number, turn]) if self.training and config.augment else None
        return self._reader.read(self.episodes[position], number - int(self._starts[position]), random)

    def order(self, epoch: int) -> Array:
        """Returns an epoch's sample numbers. For training, they are capped, weighted and shuffled."""
        if not self.training:
            return np.arange(len(self))
        random, parts = np.random.default_rng([self.config.seed, epoch]), [np.arange(0)]
        spans = zip(self.episodes, pairwise(self._starts), strict=True)
        for source, source_spans in groupby(spans, lambda pair: pair[0].source):
            cap = source.config.max_samples_per_episode or self.config.max_samples_per_episode
            numbers = np.concatenate(
                [start + random.permutation(end - start)[:cap] for _, (start, end) in source_spans]
            )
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
