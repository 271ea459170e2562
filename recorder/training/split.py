"""Chooses the validation episodes. Each has its own random number, so adding or removing others does not move it."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from recorder.dataset.read.dataset import Dataset, Episode
from recorder.meta.format.arrays import Array


class SplitKey(NamedTuple):
    draw: float  # from 0 to 1; the episode is held out if this is under the validation share
    names: frozenset[str]  # its id, and a digest of its rows. Episodes that share a name are copies

    @classmethod
    def of(cls, episode: Episode, values: Array) -> SplitKey:
        """`values` are the `identifying_values` of the episode's `split_columns`."""
        content, row, own_id = values.tobytes(), values.shape[1] * values.itemsize, episode.id
        digest = hashlib.sha256(content).digest()
        identity = hashlib.sha256(own_id.encode()).digest() if episode.record.has_own_id else digest
        varies = content[row:] != content[:-row] and values.any()  # constant rows do not identify an episode
        names = [own_id, digest[:12].hex()] if varies else [own_id]
        return cls(int.from_bytes(identity[:8], "big") / 2**64, frozenset(names))


def split_columns(dataset: Dataset) -> list[str]:
    """Returns the columns that identify another tool's episodes. They do not depend on the training config."""
    numeric = sorted(key for key, feature in dataset.features.items() if feature.is_numeric)
    usual: list[str] = [key for key in ("observation.state", "action") if key in numeric]
    return usual or [key for key in numeric if not key.endswith("index")]


def held_out(
    datasets: Sequence[Sequence[SplitKey]], named: Iterable[SplitKey], drawn: Iterable[SplitKey]
) -> set[SplitKey]:
    """Returns the named and the drawn episodes, with all their copies in any dataset.

    If that would hold out a whole dataset, its first episode that was not named stays in training, with its copies.
    """
    by_name = defaultdict[str, list[SplitKey]](list)
    for key in (key for keys in datasets for key in keys):
        for name in key.names:
            by_name[name].append(key)

    def with_copies(keys: Iterable[SplitKey]) -> set[SplitKey]:
        found, waiting = set[SplitKey](), set(keys)
        while waiting:
            found.add(key := waiting.pop())
            waiting |= {copy for name in key.names for copy in by_name[name]} - found
        return found

    fixed, by_chance = with_copies(named), with_copies(drawn)
    for keys in datasets:
        free = [key for key in keys if key not in fixed]
        if by_chance.issuperset(free):
            by_chance -= with_copies(free[:1])
    return fixed | by_chance
