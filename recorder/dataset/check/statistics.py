"""Compares the stored statistics with the rows."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from math import prod
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np

from recorder.dataset.check.findings import EVO, LEROBOT, LEROBOTS, TRAINERS
from recorder.dataset.check.listing import COMPARED_STATS, Unreadable
from recorder.dataset.check.suspect import Suspect
from recorder.meta.arrays import Array
from recorder.meta.info import STATS
from recorder.meta.modality import section_of
from recorder.meta.schema import CAPTURE_PREFIX, STANDARD
from recorder.meta.stats import Moments

_IN_MEMORY_BYTES = 8_000_000


class Statistics:
    """Leaves out row numbers and times: nothing is normalised by them, and LeRobot's own edits leave them behind."""

    def __init__(self, suspect: Suspect) -> None:
        self._suspect = suspect
        self._episodes: set[int] = set()
        self._places: dict[str, dict[int, int]] = defaultdict(dict)  # of moments in the spool, by feature and episode
        self._spool = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self.stored: dict[str, Any] | None = None  # stats.json

    def add(self, index: int, columns: Mapping[str, Array]) -> None:
        self._episodes.add(index)
        for key, values in columns.items():
            if key not in STANDARD and not key.startswith(CAPTURE_PREFIX) and values.size:
                self._places[key][index] = self._spool.tell()
                self._spool.write(Moments.of(values.reshape(len(values), -1).astype(np.float64)).table.tobytes())

    def close(self) -> None:
        self._spool.close()

    def finish(self) -> None:
        if self._episodes:
            self._check_whole_set()
            if self._suspect.info.codebase_version != "v2.0":
                self._check_episodes()

    def _check_whole_set(self) -> None:
        suspect, version = self._suspect, self._suspect.info.codebase_version
        blocks = TRAINERS if version != "v2.1" else tuple(name for name in TRAINERS if name not in LEROBOTS)
        if version == "v2.1" and not (suspect.root / STATS).exists():
            return
        try:
            self.stored = dict(json.loads((suspect.root / STATS).read_bytes()))
        except Unreadable:
            if suspect.kept or suspect.holds_discards:
                suspect.fault("stats", "is missing or damaged", STATS, blocks=blocks)
            return
        if suspect.lost:  # it cannot be told, and the repair makes them anew
            return
        everything, kept = [e.index for e in suspect], [e.index for e in suspect.kept]
        stale = self._stale(self.stored, everything)
        if stale and len(kept) < len(everything) and not suspect.holds_discards:
            stale = self._stale(self.stored, kept)
        if stale:
            suspect.fault("stats", f"is out of date for {', '.join(stale)}", STATS, blocks=blocks)

    def _check_episodes(self) -> None:
        suspect, seen = self._suspect, set()
        blocks = (LEROBOT,) if suspect.is_v3 else (*LEROBOTS, *(() if self.stored else (EVO,)))
        path, bare, stale = None, set[str](), defaultdict[tuple[Path, int], list[str]](list)
        for path, index, key, stats in suspect.layout.stored_stats([*self._places, *suspect.info.videos] or ["index"]):
            if isinstance(index, int) and index in self._episodes:
                seen.add(index)
                if stats is None and key in suspect.info.videos:
                    bare.add(key)
                if index not in suspect.lost and self._is_stale(key, stats, [index]):
                    stale[path, index].append(key)
        for (file, index), keys in sorted(stale.items()):
            suspect.fault("stats", f"is out of date for {', '.join(keys)}", file, index, blocks=blocks)
        if path and not suspect.is_v3:
            for index in sorted({entry.index for entry in suspect.listed} - suspect.lost - seen):
                suspect.fault("stats", "has no line for it", path, index, blocks=blocks)
            if bare:
                suspect.warn("stats", f"lacks {min(bare)}, which LeRobot 0.3's own training asks for", path)
        elif not path and not suspect.is_v3 and suspect.listed:
            suspect.layout.damaged.add(suspect.layout.list_files()[1])

    def _stale(self, stored: Mapping[str, Any], episodes: Sequence[int]) -> list[str]:
        return [key for key in self._places if self._is_stale(key, stored.get(key), episodes)]

    def _is_stale(self, key: str, stored: Any, episodes: Sequence[int]) -> bool:
        """Only states and actions must have statistics."""
        places = self._places.get(key, {})
        if not (starts := [places[index] for index in episodes if index in places]):
            return False
        if stored is None:
            return section_of(key) is not None
        return not _agrees(stored, reduce(Moments.merged, (self._moments(key, start) for start in starts)))

    def _moments(self, key: str, start: int) -> Moments:
        self._spool.seek(start)
        return Moments(np.frombuffer(self._spool.read(5 * 8 * prod(self._suspect.features[key].shape))).reshape(5, -1))


def _agrees(stored: Any, moments: Moments) -> bool:
    try:
        given = np.array([np.ravel(stored[name]) for name in COMPARED_STATS], np.float64)
        parts = moments.table.reshape(5, -1, prod(given.shape[1:]))  # v3.0 pools all axes but the last
    except Unreadable:
        return False
    pooled = reduce(Moments.merged, map(Moments, parts.swapaxes(0, 1)))
    true = np.nan_to_num(np.array(pooled.summary()), posinf=0, neginf=0)
    span, size = true[1] - true[0], np.abs(true[:2]).max(axis=0)
    # LeRobot sums in float32, and takes the deviation as a difference of squares.
    slack = 1e-6 + span * np.array([[1e-4], [1e-4], [1e-3], [1e-2]]) + size * np.array([[1e-5], [1e-5], [1e-3], [1e-2]])
    return bool((np.abs(given - true) <= slack).all())
