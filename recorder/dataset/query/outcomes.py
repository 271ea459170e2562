"""An episode's outcome and interventions: from its labels, or else from the columns that another tool wrote."""

from __future__ import annotations

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from recorder.dataset.read.dataset import Dataset, Episode
from recorder.meta.format.arrays import runs
from recorder.meta.format.schema import SUCCESS
from recorder.meta.labels import Span
from recorder.meta.ledger.records import LEDGER, NEVER

INTERVENTION = "intervention"
_OUTCOMES = {True: "success", False: "failure", None: None}
_from_column: WeakKeyDictionary[Dataset, dict[int, bool]] = WeakKeyDictionary()


def outcome_of(episode: Episode) -> str | None:
    """`success`, `failure`, or None if unmarked. A discard as a `failure` is a mark, unless a later mark differs."""
    success, edited = episode.labels.success, episode.record.edited
    is_marked_since = success is not None and edited.get("success", NEVER) >= edited.get("verdict", NEVER)
    if episode.reason == "failure" and not is_marked_since:
        return "failure"
    if success is None and "success" not in edited:
        success = _stored_outcomes(episode.dataset).get(episode.index)
    return _OUTCOMES[success]


def interventions_of(episode: Episode) -> Sequence[Span]:
    if episode.labels.interventions or not _has_flags(episode.dataset, INTERVENTION):
        return episode.labels.interventions
    return [Span(start=start, end=end) for start, end in runs(episode[INTERVENTION] > 0)]


def _stored_outcomes(dataset: Dataset) -> dict[int, bool]:
    """A column that is never true says nothing: many tools write one and never set it."""
    if dataset not in _from_column:
        columns = ((e.index, e[SUCCESS]) for e in dataset) if _has_flags(dataset, SUCCESS) else ()
        found = {n: bool((values > 0).any()) for n, values in columns if np.isfinite(values).any()}
        if INTERVENTION in dataset.features and (dataset.root / LEDGER).exists():
            found = {n: True for n in found if found[n]}  # in our older exports, false may mean unmarked
        _from_column[dataset] = found if any(found.values()) else {}
    return _from_column[dataset]


def _has_flags(dataset: Dataset, key: str) -> bool:
    feature = dataset.features.get(key)
    if feature is None or not feature.is_numeric or feature.shape != (1,) or not dataset.episodes:
        return False
    return key in dataset.episodes[0].table([key]).column_names
