"""An episode's outcome and interventions: from its labels, or else from the columns that another tool wrote."""

from __future__ import annotations

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import BusyError, DatasetError
from recorder.meta.format.arrays import runs
from recorder.meta.format.schema import SUCCESS
from recorder.meta.labels import Span
from recorder.meta.ledger.records import LEDGER, NEVER

INTERVENTION = "intervention"
_OUTCOMES = {True: "success", False: "failure", None: None}
_from_column: WeakKeyDictionary[Dataset, dict[int, bool | None]] = WeakKeyDictionary()
_is_ever_true: WeakKeyDictionary[Dataset, bool] = WeakKeyDictionary()


def outcome_of(episode: Episode) -> str | None:
    """`success`, `failure`, or None if unmarked. A discard as a `failure` is a mark, unless a later mark differs."""
    success, edited = episode.labels.success, episode.record.edited
    is_marked_since = success is not None and edited.get("success", NEVER) >= edited.get("verdict", NEVER)
    if episode.reason == "failure" and not is_marked_since:
        return "failure"
    if success is None and "success" not in edited:
        success = _stored_outcome(episode)
    return _OUTCOMES[success]


def interventions_of(episode: Episode) -> Sequence[Span]:
    if episode.labels.interventions or not _has_flags(episode.dataset, INTERVENTION):
        return episode.labels.interventions
    return [Span(start=start, end=end) for start, end in runs(episode[INTERVENTION] > 0)]


def _stored_outcome(episode: Episode) -> bool | None:
    """A column that is never true says nothing: many tools write one and never set it."""
    dataset = episode.dataset
    if (found := _column_says(episode)) is not False:
        return found
    if INTERVENTION in dataset.features and (dataset.root / LEDGER).exists():
        return None  # in our older exports, false may mean unmarked
    if dataset not in _is_ever_true:
        _is_ever_true[dataset] = any(map(_column_says, dataset))
    return False if _is_ever_true[dataset] else None


def _column_says(episode: Episode) -> bool | None:
    """None also if the rows cannot be read, so that one damaged episode does not hide the others."""
    if not _declares_flags(episode.dataset, SUCCESS):
        return None
    known = _from_column.setdefault(episode.dataset, {})
    if episode.index not in known:
        try:
            values = episode[SUCCESS]
        except BusyError:
            raise
        except DatasetError:
            values = np.empty(0)
        known[episode.index] = bool((values > 0).any()) if np.isfinite(values).any() else None
    return known[episode.index]


def _declares_flags(dataset: Dataset, key: str) -> bool:
    feature = dataset.features.get(key)
    return feature is not None and feature.is_numeric and feature.shape == (1,)


def _has_flags(dataset: Dataset, key: str) -> bool:
    if not _declares_flags(dataset, key) or not dataset.episodes:
        return False
    return key in dataset.episodes[0].table([key]).column_names
