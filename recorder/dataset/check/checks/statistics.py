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

from recorder.dataset.check.checked_dataset import CheckedDataset
from recorder.dataset.check.findings import EVO, GROOT, GROOTS, LEROBOT, LEROBOTS
from recorder.dataset.check.reading.row_facts import RowFacts
from recorder.meta.format.arrays import Array
from recorder.meta.format.info import STATS, has_lerobot_stats
from recorder.meta.format.layouts.list_damage import PARSE_ERRORS
from recorder.meta.format.modality import DEFAULT_COLUMN, section_of
from recorder.meta.format.relative_stats import ACTION, RelativeStats
from recorder.meta.format.stats import Moments
from recorder.writers.survey import cameras_with_stats

_IN_MEMORY_BYTES = 2_000_000
_COMPARED_STATS = ("min", "max", "mean", "std")
_GROOT_STATS = {*_COMPARED_STATS, "q01", "q99"}
# For each compared statistic. LeRobot sums in float32, and takes the deviation as a difference of squares.
_SLACK_OF_SPAN, _SLACK_OF_SIZE = np.array([[1e-4, 1e-4, 1e-3, 1e-2], [1e-5, 1e-5, 1e-3, 1e-2]])[..., None]


class StatisticsCheck:
    def __init__(self, checked: CheckedDataset) -> None:
        self._checked = checked
        self._episodes: set[int] = set()
        self._offsets: dict[str, dict[int, int]] = defaultdict(dict)  # in the spool, by feature and episode
        self._sizes: dict[str, int] = {}  # of one episode's moments, in bytes
        self._spool = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 - keeps memory use bounded
        self.stored: dict[str, Any] | None = None  # stats.json
        self._is_optional = checked.info.codebase_version == "v2.1"  # there, LeRobot does not read stats.json
        self._relative = RelativeStats.of(checked.features, checked.info.codebase_version)
        self._relative_offsets: dict[int, int] = {}
        self._file_readers = (EVO,) if self._is_optional else (*LEROBOTS, EVO)

    def add(self, index: int, facts: RowFacts) -> None:
        self._episodes.add(index)
        for key, table in facts.moments.items():
            self._offsets[key][index], self._sizes[key] = self._spool.tell(), len(table)
            self._spool.write(table)
        if facts.relative_moments:
            self._relative_offsets[index] = self._spool.tell()
            self._spool.write(facts.relative_moments)

    def close(self) -> None:
        self._spool.close()

    def finish(self, has_unlisted_rows: bool) -> None:
        if self._episodes:
            self._read_whole_set()
            if self._checked.layout.has_episode_stats:
                self._check_episodes()
            self._report_stale(has_unlisted_rows)

    def is_read_by(self, trainer: str) -> bool:
        """Whether this GR00T version uses the stored `stats.json`. Otherwise it computes a new one."""
        stored = self.stored or {}
        floats = [key for key, feature in self._checked.features.items() if "float" in feature.dtype]
        entries = [stored.get(key) for key in (floats if trainer == GROOT else stored)]
        return self.stored is not None and all(isinstance(e, dict) and e.keys() >= _GROOT_STATS for e in entries)

    def readers(self) -> tuple[str, ...]:
        """The trainers that need each episode's statistics."""
        return (*LEROBOTS, *(() if self.stored else (EVO,)))

    def _read_whole_set(self) -> None:
        checked, blocks = self._checked, self._file_readers
        if not (checked.root / STATS).exists():
            if not self._is_optional and (checked.unflagged or checked.holds_discards):
                checked.fault("stats", "is missing", STATS, blocks=blocks)
            return
        try:
            self.stored = dict(json.loads((checked.root / STATS).read_bytes()))
        except PARSE_ERRORS:
            checked.fault("stats", "is damaged", STATS, blocks=(*blocks, *GROOTS))
            return
        refused = [key for key in self._offsets if _is_refused(key, self.stored.get(key))]
        if refused and checked.has_format_for(LEROBOT):
            message = f"has statistics of {refused[0]}, which LeRobot's merge refuses for its name or their shape"
            checked.warn("stats", message, STATS)

    def _report_stale(self, has_unlisted_rows: bool) -> None:
        checked = self._checked
        if self.stored is None or checked.lost:  # nothing to compare with, and a repair recomputes them
            return
        everything, kept = [e.index for e in checked], [e.index for e in checked.unflagged]
        stale = self._stale(self.stored, everything)
        if stale and len(kept) < len(everything) and not checked.holds_discards:
            stale = self._stale(self.stored, kept)
        if stale:
            # GR00T's own statistics cover the episodes that were taken off the list too.
            suits_groot = has_unlisted_rows and not any(finding.code == "stats" for finding in checked.findings)
            blocks = (*self._file_readers, *(() if suits_groot else filter(self.is_read_by, GROOTS)))
            checked.fault("stats", f"is out of date for {', '.join(stale)}", STATS, blocks=blocks)

    def _check_episodes(self) -> None:
        checked, seen, stats_list = self._checked, set(), self._checked.layout.STATS_LIST
        # LeRobot 0.3 pools a separate list into the whole set's statistics. From 0.4, only editing reads them.
        blocks = self.readers() if stats_list else ()
        keys = list(checked.features) if stats_list else [*self._offsets, *checked.info.videos] or ["index"]
        path, without_stats, refused = None, set[str](), set[str]()
        stale = defaultdict[tuple[Path, int], list[str]](list)
        for path, index, key, stats in checked.layout.stored_stats(keys, _COMPARED_STATS):
            if isinstance(index, int) and index in self._episodes:
                seen.add(index)
                if stats is None and key in checked.info.videos:
                    without_stats.add(key)
                if stats_list and _is_refused(key, stats):
                    refused.add(key)
                if index not in checked.lost and self._is_stale(key, stats, [index], self._needs_stats(key)):
                    stale[path, index].append(key)
        for (file, index), keys in sorted(stale.items()):
            checked.fault("stats", f"is out of date for {', '.join(keys)}", file, index, blocks=blocks)
        if stats_list and path:
            for index in sorted({entry.index for entry in checked.listed} - checked.lost - seen):
                checked.fault("stats", "has no line for it", path, index, blocks=blocks)
            for key in sorted(refused):
                why = "" if has_lerobot_stats(key, checked.features[key]) else ", as `image` is in its name"
                message = f"has statistics of {key} in a shape that LeRobot 0.3 refuses{why}"
                checked.fault("stats", message, path, blocks=LEROBOTS)
            if without_stats := without_stats & set(cameras_with_stats(checked.info)):
                checked.warn("stats", f"lacks {min(without_stats)}, which LeRobot 0.3's own training asks for", path)
        elif stats_list and checked.listed:
            checked.damage.unreadable.add(stats_list)

    def _needs_stats(self, key: str) -> bool:
        """Only states and actions must have statistics."""
        feature = self._checked.features.get(key)
        return section_of(key) is not None and feature is not None and has_lerobot_stats(key, feature)

    def _stale(self, stored: Mapping[str, Any], episodes: Sequence[int]) -> list[str]:
        """In v2.1, a trainer may have written `stats.json`, with only the columns that it reads."""
        needed = DEFAULT_COLUMN.values() if self._is_optional else list(filter(self._needs_stats, self._offsets))
        return [key for key in self._offsets if self._is_stale(key, stored.get(key), episodes, key in needed, True)]

    def _is_stale(self, key: str, stored: Any, episodes: Sequence[int], is_needed: bool, whole: bool = False) -> bool:
        """Only the `whole` dataset's statistics may be relative."""
        offsets = self._relative_offsets if whole and key == ACTION and self._relative else self._offsets.get(key, {})
        if not (starts := [offsets[index] for index in episodes if index in offsets]):
            return False
        if stored is None:
            return is_needed
        return not _agrees(stored, reduce(Moments.merged, (self._moments(key, start) for start in starts)))

    def _moments(self, key: str, start: int) -> Moments:
        self._spool.seek(start)
        return Moments(np.frombuffer(self._spool.read(self._sizes[key])).reshape(5, -1))


def _is_refused(key: str, stats: Any) -> bool:
    """Whether LeRobot rejects these statistics when it pools episodes or datasets."""
    for name, value in stats.items() if isinstance(stats, dict) else ():
        if not isinstance(value, list) or (name == "count" and len(value) != 1):
            return True
        if name != "count" and "image" in key and [*np.array(value, object).shape] not in ([3, 1, 1], [1, 1, 1]):
            return True
    return False


def _pooled(given: Array) -> Array:
    """Joins the statistics of each place in a window, which v2.1 lists one by one."""
    pooled = [given[0].min(axis=0), given[1].max(axis=0)]
    if len(given) > 2:
        pooled += [given[2].mean(axis=0), np.sqrt(np.square(given[3]).mean(axis=0) + given[2].var(axis=0))]
    return np.array(pooled)


def _agrees(stored: Any, moments: Moments) -> bool:
    """Evo-1 writes a file with only `min` and `max`."""
    try:
        names = _COMPARED_STATS if "mean" in stored else _COMPARED_STATS[:2]
        given = np.array([np.array(stored[name], np.float64).ravel() for name in names])
        if given.shape[1] > moments.table.shape[1]:
            given = _pooled(given.reshape(len(names), -1, moments.table.shape[1]))
        parts = moments.table.reshape(5, -1, prod(given.shape[1:]))  # v3.0 pools all axes but the last
    except PARSE_ERRORS:
        return False
    true = np.array(reduce(Moments.merged, map(Moments, parts.swapaxes(0, 1))).summary())
    true[~np.isfinite(true)] = 0
    span, size = true[1] - true[0], np.abs(true[:2]).max(axis=0)
    slack = 1e-6 + span * _SLACK_OF_SPAN + size * _SLACK_OF_SIZE
    return bool((np.abs(given - true[: len(names)]) <= slack[: len(names)]).all())
