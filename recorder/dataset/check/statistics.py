"""Compares the stored statistics with the rows."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from math import prod
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np

from recorder.dataset.check.findings import EVO, LEROBOT, LEROBOTS, TRAINERS
from recorder.dataset.check.listing import Unreadable
from recorder.dataset.check.suspect import Suspect
from recorder.meta.arrays import Array
from recorder.meta.info import STATS
from recorder.meta.modality import section_of
from recorder.meta.schema import CAPTURE_PREFIX, STANDARD
from recorder.meta.stats import Moments

_NAMES = ("min", "max", "mean", "std")
_IN_MEMORY_BYTES = 8_000_000
Widths = tuple[tuple[str, int], ...]


class Statistics:
    """Leaves out row numbers and times: nothing is normalised by them, and LeRobot's own edits leave them behind."""

    def __init__(self, suspect: Suspect) -> None:
        self._suspect = suspect
        self._episodes: dict[int, tuple[Widths, int]] = {}  # with where its moments are in the spool
        self._spool = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._widths: dict[Widths, Widths] = {}
        self.stored: dict[str, Any] | None = None  # stats.json

    def add(self, index: int, columns: Mapping[str, Array]) -> None:
        moments = {
            key: Moments.of(values.reshape(len(values), -1).astype(np.float64))
            for key, values in columns.items()
            if key not in STANDARD and not key.startswith(CAPTURE_PREFIX) and values.size
        }
        widths = tuple((key, each.table.shape[1]) for key, each in moments.items())
        self._episodes[index] = self._widths.setdefault(widths, widths), self._spool.tell()
        self._spool.write(b"".join(each.table.tobytes() for each in moments.values()))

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
        stale = _stale(self.stored, self._merged(everything))
        if stale and len(kept) < len(everything) and not suspect.holds_discards:
            stale = _stale(self.stored, self._merged(kept))
        if stale:
            suspect.fault("stats", f"is out of date for {', '.join(stale)}", STATS, blocks=blocks)

    def _check_episodes(self) -> None:
        suspect, seen = self._suspect, set()
        blocks = (LEROBOT,) if suspect.is_v3 else (*LEROBOTS, *(() if self.stored else (EVO,)))
        path, bare = None, set[str]()
        for index, path, stats in suspect.layout.stored_stats():
            if isinstance(index, int) and index in self._episodes and isinstance(stats, dict):
                seen.add(index)
                bare |= suspect.info.videos.keys() - stats.keys()
                if index not in suspect.lost and (stale := _stale(stats, self._moments(index))):
                    suspect.fault("stats", f"is out of date for {', '.join(stale)}", path, index, blocks=blocks)
        if path and not suspect.is_v3:
            for index in sorted({entry.index for entry in suspect.listed} - suspect.lost - seen):
                suspect.fault("stats", "has no line for it", path, index, blocks=blocks)
            if bare:
                suspect.warn("stats", f"lacks {min(bare)}, which LeRobot 0.3's own training asks for", path)
        elif not path and not suspect.is_v3 and suspect.listed:
            suspect.layout.damaged.add(suspect.layout.list_files()[1])

    def _moments(self, index: int) -> dict[str, Moments]:
        widths, start = self._episodes[index]
        self._spool.seek(start)
        return {key: Moments(np.frombuffer(self._spool.read(5 * 8 * n)).reshape(5, n)) for key, n in widths}

    def _merged(self, indices: Iterable[int]) -> dict[str, Moments]:
        merged: dict[str, Moments] = {}
        for index in indices:
            for key, moments in self._moments(index).items():
                merged[key] = merged[key].merged(moments) if key in merged else moments
        return merged


def _stale(stored: Mapping[str, Any], true: Mapping[str, Moments]) -> list[str]:
    """Only states and actions must have statistics."""
    return [key for key, m in true.items() if (not _agrees(stored[key], m) if key in stored else section_of(key))]


def _agrees(stored: Any, moments: Moments) -> bool:
    try:
        given = np.array([np.ravel(stored[name]) for name in _NAMES], np.float64)
        parts = moments.table.reshape(5, -1, prod(given.shape[1:]))  # v3.0 pools all axes but the last
    except Unreadable:
        return False
    pooled = Moments(parts[:, 0])
    for n in range(1, parts.shape[1]):
        pooled = pooled.merged(Moments(parts[:, n]))
    true = np.nan_to_num(np.array(pooled.summary()), posinf=0, neginf=0)
    span, size = true[1] - true[0], np.abs(true[:2]).max(axis=0)
    # LeRobot sums in float32, and takes the deviation as a difference of squares.
    slack = 1e-6 + span * np.array([[1e-4], [1e-4], [1e-3], [1e-2]]) + size * np.array([[1e-5], [1e-5], [1e-3], [1e-2]])
    return bool((np.abs(given - true) <= slack).all())
