"""The frames of some episodes by number, and which of them each rank takes in an epoch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from recorder.errors import InputError
from recorder.meta.format.arrays import Array

if TYPE_CHECKING:
    from recorder.training.mixture import Mixture
    from recorder.training.source import SourceEpisode

Sample = dict[str, Any]


class Draw(NamedTuple):
    """It carries all that augmentation depends on, so that workers need no state."""

    number: int
    epoch: int = 0
    turn: int = 0  # its place in the epoch, which tells a weighted sample's repeats apart


class Samples:
    def __init__(self, mixture: Mixture, takes: Sequence[SourceEpisode], training: bool = False) -> None:
        self.mixture, self.takes, self.training = mixture, takes, training
        self._starts = np.cumsum([0, *(len(take.episode) for take in takes)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __iter__(self) -> Iterator[Sample]:
        return (self[number] for number in range(len(self)))

    def __getitem__(self, key: int | Draw) -> Sample:
        number, epoch, turn = key if isinstance(key, Draw) else Draw(key)
        number, config = range(len(self))[number], self.mixture.config
        place = int(self._starts.searchsorted(number, "right")) - 1
        random = np.random.default_rng([config.seed, epoch, number, turn]) if self.training and config.augment else None
        return self.mixture.sample(self.takes[place], number - int(self._starts[place]), random)

    def order(self, epoch: int) -> Array:
        """The numbers of an epoch's samples. Training ones are capped, weighted and shuffled, afresh in each."""
        if not self.training:
            return np.arange(len(self))
        random, parts = np.random.default_rng([self.mixture.config.seed, epoch]), [np.arange(0)]
        spans = zip(self.takes, pairwise(self._starts), strict=True)
        for source, its in groupby(spans, lambda pair: pair[0].source):
            cap = source.config.max_samples_per_episode or self.mixture.config.max_samples_per_episode
            numbers = np.concatenate([start + random.permutation(end - start)[:cap] for _, (start, end) in its])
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
    """Where batches start and end among a rank's samples, which are every `world_size`th.

    No sample is repeated to make ranks equal: the last batches are smaller instead. Batches of one cannot shrink,
    and a rank with a step more would wait for ever on the others' gradients. So training then leaves out the end of
    the epoch's shuffle, and validation gives some ranks one batch more.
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
