"""Lowers an export's rate. Each new row is a stored row, except for the values that describe the step to the next."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import partial

import numpy as np
import pyarrow as pa

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.export.relative_actions import is_next_state, why_relative
from recorder.dataset.export.trim import OUTCOMES, keep_rows
from recorder.dataset.read.dataset import Dataset
from recorder.errors import InputError, suggest
from recorder.meta.format.arrays import Array, first_sightings
from recorder.meta.format.modality import section_of
from recorder.meta.format.picked_rows import PickedRows, step_between
from recorder.meta.format.schema import Feature, capture_columns, stale_columns, window_times_column
from recorder.text import Tell

Features = dict[str, Feature]

_EVENTS = "language_events"
_OF_NEXT_ROW = re.compile(r"next[._]").match


class RatePlan:
    def __init__(self, fps: int | None, any_rate: Sequence[str], tell: Tell) -> None:
        self._fps, self._any_rate, self._tell = fps, any_rate, tell
        self._steps: dict[Dataset, Fraction] = {}  # source rows for each new row
        self._features: Mapping[Dataset, Features] = {}
        self._windows: dict[str, int] = {}  # their new lengths

    def converted(self, sources: Mapping[Dataset, Features]) -> dict[Dataset, Features]:
        """Each source's features at the new rate. Raises for any that it would make wrong."""
        self._features, known = sources, sorted({key for features in sources.values() for key in features})
        for name in (name for name in self._any_rate if name not in known):
            raise InputError(f"There is no feature {name!r}. {suggest(name, known)}")
        for dataset, features in sources.items():
            if self._fps and (step := step_between(dataset.fps, self._fps)) != 1:
                self._require_possible(dataset, features, step)
                self._steps[dataset] = step
                if step.denominator > 1:
                    error_ms = 1000 * (step.denominator // 2 / step.denominator) / dataset.fps
                    self._tell(
                        f"{self._fps} does not divide {dataset.fps:g} fps, so the rows are unevenly spaced: "
                        f"each is up to {error_ms:.0f} ms from its new timestamp."
                    )
        self._windows = self._window_lengths() if self._steps else {}
        lengths = self._windows | {window_times_column(key): length for key, length in self._windows.items()}
        return {
            dataset: features | {key: _with_length(features[key], n) for key, n in lengths.items() if key in features}
            for dataset, features in sources.items()
        }

    def apply(self, copies: Sequence[EpisodeCopy]) -> None:
        """Call it after every cut."""
        for copy in copies:
            dataset = copy.episode.dataset
            features = self._features[dataset]
            for key in (
                key for key in self._windows if key in features and features[key].shape[0] != self._windows[key]
            ):
                copy.deferred.append(partial(_longer_window, copy, key, self._windows[key]))
            if step := self._steps.get(dataset):
                keep_rows(copy, PickedRows(copy.rows.start, copy.rows.stop, step))
                copy.deferred.append(partial(_step_columns, copy, features))

    def _require_possible(self, dataset: Dataset, features: Features, step: Fraction) -> None:
        if step < 1:
            raise InputError(
                f"{dataset.root} has {dataset.fps:g} fps, so {self._fps} would repeat rows. Give --fps "
                f"{int(dataset.fps)} or less. Where the takes have raw files, `recorder rebuild` can raise the rate."
            )
        for key, feature in features.items():
            is_action = section_of(key) == "action" and feature.is_numeric
            if is_action and key not in self._any_rate and (why := why_relative(dataset, key)):
                raise InputError(
                    f"{key} of {dataset.root} seems to hold steps from row to row: {why}. At a lower rate, part "
                    f"of each motion would be lost. If it holds positions or velocities, add --any-rate {key}"
                )

    def _window_lengths(self) -> dict[str, int]:
        """A window grows with the time between rows, so that every sample is still in some row."""
        lengths: dict[str, int] = {}
        for dataset, features in self._features.items():
            for key in (key for key, feature in features.items() if feature.is_window):
                if key not in map(window_times_column, features):
                    needed = math.ceil(features[key].shape[0] * self._steps.get(dataset, 1))
                    lengths[key] = max(lengths.get(key, 0), needed)
        for key, length in lengths.items():
            for dataset, features in self._features.items():
                if (
                    key in features
                    and features[key].shape[0] != length
                    and window_times_column(key) not in dataset.features
                ):
                    raise InputError(
                        f"{key} of {dataset.root} is a window without its samples' times, so a lower rate would "
                        f"lose samples. Add --drop {key}, or use a copy that has its capture.* columns."
                    )
            self._tell(f"Each row of {key} now holds {length} samples, so that none is lost.")
        return lengths


def _with_length(feature: Feature, length: int) -> Feature:
    return feature.model_copy(update={"shape": (length, *feature.shape[1:])})


def _longer_window(copy: EpisodeCopy, key: str, length: int) -> dict[str, Array]:
    """As in a recording, the oldest sample repeats where there are too few, and values are 0 before the first."""
    values, times = copy.episode.columns([key, window_times_column(key)]).values()
    is_new = first_sightings(times)
    ends = is_new.sum(axis=1).cumsum()[np.asarray(copy.rows), None]
    wanted, first = ends + np.arange(1 - length, 1), np.minimum(ends, 1)  # place 0 is "no sample"
    places = np.maximum(wanted, first)
    columns = {key: values, window_times_column(key): times}
    return {name: np.concatenate([np.zeros_like(each[0, :1]), each[is_new]])[places] for name, each in columns.items()}


def _step_columns(copy: EpisodeCopy, features: Features) -> dict[str, Array]:
    """A new row stands for the source's rows up to the next new row."""
    episode, rows = copy.episode, np.asarray(copy.rows)
    lasts = np.append(rows[1:], copy.rows.stop) - 1
    columns = {}
    for key, feature in ((key, feature) for key, feature in features.items() if key in episode.dataset.info.columns):
        is_action = section_of(key) == "action" and feature.is_numeric
        if (is_action and is_next_state(episode, key)) or (
            _OF_NEXT_ROW(key) and feature.is_numeric and key not in OUTCOMES
        ):
            columns[key] = episode[key][lasts]
    for stream, key in stale_columns(features).items():
        if (times_key := capture_columns(stream)[0]) in episode.dataset.features:
            own = np.asarray(copy.rows_of(key))
            stale, times = episode[key][own], episode[times_key][own]
            stale[1:] *= times[1:] == times[:-1]  # the row that first had the sample may be gone
            columns[key] = stale
    if _EVENTS in features and _EVENTS in (table := episode.table([_EVENTS])).column_names:
        events = table[_EVENTS].combine_chunks()
        if isinstance(events, pa.ListArray | pa.LargeListArray):
            offsets = events.offsets.take(np.append(rows, copy.rows.stop))
            columns[_EVENTS] = type(events).from_arrays(offsets, events.values, type=events.type)
    return columns
