"""Renumbers the `splits` of `info.json` along with their episodes."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.read.dataset import Dataset
from recorder.meta.format.info import INFO
from recorder.meta.format.layouts.base import is_all_train

_TRAIN = "train"
_RANGE = re.compile(r"\s*(\d{0,15})\s*:\s*(\d{0,15})\s*")


def carried_splits(like: Dataset, copies: Sequence[EpisodeCopy], on_error: Callable[[str], None]) -> dict[str, Any]:
    """The splits of a dataset of these copies, with every split name of `like`. Empty if all are for training."""
    sources = dict.fromkeys([like, *(copy.episode.dataset for copy in copies)])
    splits: dict[str, Any] = {}
    for name in dict.fromkeys(name for source in sources for name in source.info.splits or [_TRAIN]):
        members = {source: _members(source, name) for source in sources}
        if not (unreadable := [source for source in sources if members[source] is None]):
            numbers = [
                n
                for n, copy in enumerate(copies)
                if copy.episode.index in (members[copy.episode.dataset] or ()) and not _is_new(copy, like)
            ]
            splits[name] = ",".join(f"{run.start}:{run.stop}" for run in runs(numbers)) or "0:0"
        elif [copy.episode for copy in copies] == like.episodes:
            splits[name] = like.info.splits[name]
        else:
            path = unreadable[0].root / INFO
            on_error(f'The split {name!r} in {path} cannot be renumbered. Write it as "START:END".')
    return {} if is_all_train(splits, len(copies)) else splits


def _is_new(copy: EpisodeCopy, like: Dataset) -> bool:
    """A take that was discarded during recording never had a split. When restored, it is treated like a new take."""
    source = copy.episode.dataset
    if not source.holds_discards or like.holds_discards or "verdict" in copy.episode.record.edited:
        return False
    return is_all_train(source.info.splits, len(source)) and not is_all_train(like.info.splits, len(like))


def runs(numbers: Iterable[int]) -> list[range]:
    """Groups the numbers into sorted ranges of consecutive numbers."""
    groups = (list(run) for _, run in groupby(enumerate(sorted(set(numbers))), lambda pair: pair[1] - pair[0]))
    return [range(run[0][1], run[-1][1] + 1) for run in groups]


def _members(dataset: Dataset, name: str) -> set[int] | None:
    """The split's episode numbers. None if the split is written in an unknown form."""
    splits, numbers = dataset.info.splits, sorted(episode.index for episode in dataset)
    if is_all_train(splits, numbers[-1] + 1 if numbers else 0):
        return set(numbers if name == _TRAIN else ())
    given = splits.get(name, [])
    if isinstance(given, list):
        return set(given) if all(isinstance(number, int) for number in given) else None
    members = set[int]()
    for bounds in map(_RANGE.fullmatch, str(given).split(",")):
        if bounds is None:
            return None
        start, end = (bisect_left(numbers, int(bound)) if bound else None for bound in bounds.groups())
        members.update(numbers[start:end])
    return members
