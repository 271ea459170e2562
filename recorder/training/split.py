"""Which episodes are held out. Each is judged alone, so none changes sides as others come and go."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from recorder.dataset.reader import Dataset, Episode
from recorder.meta.arrays import Array

if TYPE_CHECKING:
    from recorder.training.source import Take


def has_own_id(episode: Episode) -> bool:
    """The ids of other tools' episodes are derived from their files, and change when a shared file grows."""
    return episode.id.startswith("t")


def telling_columns(dataset: Dataset) -> list[str]:
    """Those that tell other tools' episodes apart, whichever columns a config trains on."""
    numeric = sorted(key for key, feature in dataset.features.items() if feature.is_numeric)
    usual: list[str] = [key for key in ("observation.state", "action") if key in numeric]
    return usual or [key for key in numeric if not key.endswith("index")]


def lot_of(episode: Episode, columns: Sequence[Array]) -> float:
    """From 0 to 1, and the same for every copy of the episode."""
    if has_own_id(episode):
        identity = episode.id.encode()
    else:
        identity = np.nan_to_num(
            np.hstack([each.reshape(len(episode), -1) for each in columns]).astype("<f4")
        ).tobytes()
    return int.from_bytes(hashlib.sha256(identity).digest()[:8], "big") / 2**64


def split(datasets: Sequence[Sequence[Take]], share: float) -> tuple[list[Take], list[Take]]:
    """For training and for validation. What one dataset holds out, no other trains on."""
    chosen = [_held_out(takes, share) for takes in datasets]
    holders: dict[float, set[int]] = {}
    for number, held in enumerate(chosen):
        for lot in held.values():
            holders.setdefault(lot, set()).add(number)
    sides = list["Take"](), list["Take"]()
    for number, takes in enumerate(datasets):
        for take in takes:
            elsewhere = holders.get(take.lot, set()) - {number}
            sides[take.episode.index in chosen[number] or bool(elsewhere)].append(take)
    return sides


def _held_out(takes: Sequence[Take], share: float) -> Mapping[int, float]:
    """Their lots by episode number. Chance alone never takes a whole dataset."""
    source = takes[0].source
    if (named := source.config.validation_episodes) is not None:
        numbers = {source.dataset[name].index for name in named}
        return {take.episode.index: take.lot for take in takes if take.episode.index in numbers}
    drawn = [take for take in takes if take.lot < share]
    return {take.episode.index: take.lot for take in (drawn[1:] if len(drawn) == len(takes) else drawn)}
