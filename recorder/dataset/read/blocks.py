"""Reads some columns of many episodes, in blocks. One episode at a time, the calls cost more than the values."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from math import prod

import numpy as np

from recorder.dataset.read.dataset import Dataset, Episode
from recorder.dataset.read.plain_parquet import MOST_BYTES, PlainParquet
from recorder.meta.format.arrays import Array

BLOCK_VALUES = 200_000  # so that a block's copies stay in the CPU's cache

Columns = dict[str, Array]


def column_blocks(
    dataset: Dataset, episodes: Sequence[Episode], names: Sequence[str]
) -> Iterator[tuple[list[Episode], Columns]]:
    """Yields the episodes in order, some at a time, each time with their `columns(names)` joined."""
    width = sum(prod(dataset.features[name].shape) for name in names if name in dataset.features)
    plain: PlainParquet | None = None
    for block in _blocks(episodes, BLOCK_VALUES // max(1, width)):
        parts, may_learn = list[Columns](), True
        for run in _runs(block):
            entry, found = run[0].entry, None
            content = dataset.small_file(entry.data, MOST_BYTES) if len(run) == 1 and (plain or may_learn) else None
            if len(run) > 1:
                found = dataset.columns_of_run([episode.entry for episode in run], names)
            elif plain and content:
                found = plain.read(content, entry.length)
            parts += [found] if found else [episode.columns(names) for episode in run]
            if content and not found and may_learn:
                plain, may_learn = PlainParquet.like(content, parts[-1]) or plain, False
        yield block, {name: np.concatenate([part[name] for part in parts]) for name in names}


def _blocks(episodes: Iterable[Episode], rows: int) -> Iterator[list[Episode]]:
    """Each block but the last has at least that many rows."""
    block, count = [], 0
    for episode in episodes:
        block.append(episode)
        if (count := count + len(episode)) >= rows:
            yield block
            block, count = [], 0
    if block:
        yield block


def _runs(episodes: Sequence[Episode]) -> Iterator[list[Episode]]:
    """Groups episodes that have consecutive numbers and share a data file."""
    for _, run in groupby(enumerate(episodes), lambda pair: (pair[1].index - pair[0], str(pair[1].entry.data))):
        yield [episode for _, episode in run]
