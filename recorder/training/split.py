"""Which episodes are held out. Each is judged alone, so none changes sides as others come and go."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from recorder.dataset.read.dataset import Dataset, Episode
from recorder.meta.format.arrays import Array
from recorder.meta.ledger.content import content_of_rows

if TYPE_CHECKING:
    from recorder.training.source import SourceEpisode


def telling_columns(dataset: Dataset) -> list[str]:
    """Those that tell other tools' episodes apart, whichever columns a config trains on."""
    numeric = sorted(key for key, feature in dataset.features.items() if feature.is_numeric)
    usual: list[str] = [key for key in ("observation.state", "action") if key in numeric]
    return usual or [key for key in numeric if not key.endswith("index")]


def lot_of(episode: Episode, columns: Sequence[Array]) -> float:
    """From 0 to 1, and the same for every copy of the episode."""
    if episode.record.has_own_id:
        identity = episode.id.encode()
    else:
        identity = np.nan_to_num(
            np.hstack([each.reshape(len(episode), -1) for each in columns]).astype("<f4")
        ).tobytes()
    return int.from_bytes(hashlib.sha256(identity).digest()[:8], "big") / 2**64


def digest_of(columns: Sequence[Array]) -> str:
    content = content_of_rows(columns)
    return content.rows if len(content.row_hashes) > 1 else ""


def split(datasets: Sequence[Sequence[SourceEpisode]], share: float) -> tuple[list[SourceEpisode], list[SourceEpisode]]:
    """For training and for validation. Every copy of a take is on one side, whichever datasets they are in."""
    takes = [take for its in datasets for take in its]
    copies: dict[object, list[SourceEpisode]] = {}
    for take in takes:
        for key in _keys(take):
            copies.setdefault(key, []).append(take)
    held: set[object] = set()
    waiting = [take for its in datasets for take in _held_out(its, share)]
    while waiting:
        for key in _keys(waiting.pop()) - held:
            held.add(key)
            waiting += copies[key]
    sides = list["SourceEpisode"](), list["SourceEpisode"]()
    for take in takes:
        sides[bool(_keys(take) & held)].append(take)
    return sides


def _keys(take: SourceEpisode) -> set[object]:
    """A copy has the take's id or its rows. Rows that never change tell nothing."""
    return {take.episode.id, take.digest or take.episode.id}


def _held_out(takes: Sequence[SourceEpisode], share: float) -> list[SourceEpisode]:
    """Chance alone never takes a whole dataset."""
    source = takes[0].source
    if (named := source.config.validation_episodes) is not None:
        numbers = {source.dataset[name].index for name in named}
        return [take for take in takes if take.episode.index in numbers]
    drawn = [take for take in takes if take.lot < share]
    keys = {key for take in drawn for key in _keys(take)}
    if all(_keys(take) & keys for take in takes):
        return [take for take in drawn if not _keys(take) & _keys(takes[0])]
    return drawn
