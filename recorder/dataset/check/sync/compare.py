"""Turns runs of rows into the signals that `estimate_delay` compares. Reads no files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from recorder.dataset.check.sync.estimate import Delay, Doubt, estimate_delay
from recorder.dataset.check.sync.image_motion import ImageMotion, image_motion
from recorder.dataset.quality.angles import Angles
from recorder.dataset.quality.groups import groups_of
from recorder.dataset.quality.measure import SPIKY, fill_non_finite
from recorder.meta.format.arrays import Array
from recorder.meta.format.modality import DEFAULT_COLUMN, Modality, section_of
from recorder.meta.format.schema import IMAGE_PREFIX, Feature, capture_columns, stale_columns

_STATE, _ACTION = DEFAULT_COLUMN["state"], DEFAULT_COLUMN["action"]
_RATE = 30  # faster datasets are thinned to about this rate
_LONGEST_GAP_S = 0.15  # of stale rows; the motion across a longer gap is not known
_ALIKE = 0.7  # the correlation of a position with its target
_DERIVATIVE = 0.9  # the correlation of a velocity with its position's slope

Places = list[tuple[str, int]]  # columns, and places in them


class ComparedRows(NamedTuple):
    """Consecutive rows of one episode, thinned by `Comparer.stride`."""

    columns: dict[str, Array]
    motion: dict[str, ImageMotion]  # by camera key


def _camera_name(key: str) -> str:
    return key.removeprefix(IMAGE_PREFIX)


class Comparer:
    """Knows which of a dataset's values to compare."""

    def __init__(self, features: Mapping[str, Feature], modality: Modality | None, fps: float) -> None:
        self.stride = max(1, round(fps / _RATE))
        self._fps = fps / self.stride
        numeric = {key: feature for key, feature in features.items() if feature.is_numeric and all(feature.shape)}
        flags = stale_columns(numeric)
        self.cameras = [key for key, feature in features.items() if feature.is_camera]
        of_cameras = {capture_columns(_camera_name(key))[1] for key in self.cameras}
        self.sources = {stream: key for stream, key in flags.items() if key not in of_cameras}
        self._parts = dict(_parts(numeric, modality))
        self._joints = _joints(numeric)
        compared = [self._joints, *(places for pair in self._parts.values() for places in pair)]
        self._times = {stream: key for stream in flags if (key := capture_columns(stream)[0]) in numeric}
        used = [*(key for places in compared for key, _ in places), *flags.values(), *self._times.values()]
        self.columns = list(dict.fromkeys(used))

    def clip(
        self, columns: Mapping[str, Array], thumbnails: Mapping[str, Sequence[Array]], rows: range
    ) -> ComparedRows:
        """`columns` are a whole episode's. `thumbnails` has an image for each of `rows`, or lacks the camera."""
        kept = {key: columns[key][rows] for key in self.columns}
        motion = {}
        for key, images in thumbnails.items():
            stale = kept.get(capture_columns(_camera_name(key))[1], np.zeros(len(rows)))
            if len(fresh := np.flatnonzero(stale == 0)) > 1:
                found = image_motion(np.stack(images)[fresh])
                motion[key] = ImageMotion(*(self._spread(steps, fresh, len(rows)) for steps in found))
        return ComparedRows(kept, motion)

    def camera_delays(self, clips: Sequence[ComparedRows], keys: Sequence[str]) -> dict[str, Delay | Doubt]:
        """How far each camera lags the state, by the camera's name."""
        return {_camera_name(key): self._camera_delay(clips, key) for key in keys}

    def _camera_delay(self, clips: Sequence[ComparedRows], key: str) -> Delay | Doubt:
        clips = [clip for clip in clips if key in clip.motion]
        if not self._joints or not clips:
            return Doubt.SHORT if self._joints else Doubt.NO_STATE
        values = [_values(clip, self._joints) for clip in clips]
        positions = ~_is_velocity([fill_non_finite(each) for each in values])
        steps = [self._steps(clip, each[:, positions]) for clip, each in zip(clips, values, strict=True)]
        change, flow = zip(*(clip.motion[key] for clip in clips), strict=True)
        found = estimate_delay([([np.abs(each) for each in steps], change), (steps, flow)], self._fps)
        return found if isinstance(found, Doubt) else found._replace(dated_ms=self._dated_ms(clips, key, values))

    def _dated_ms(self, clips: Sequence[ComparedRows], key: str, joints: Sequence[Array]) -> float:
        """A camera's frames fall between the state's samples, at another phase in each run. That is no latency."""
        sources = [stream for stream in self.sources if stream in self._times]
        if not sources or (camera := capture_columns(_camera_name(key)))[0] not in self.columns:
            return 0

        def joined(column: str) -> Array:
            return np.concatenate([clip.columns[column].reshape(-1) for clip in clips])

        # The state's source has a new sample wherever the state changes. Of several such sources, take the first.
        changes = np.diff(np.concatenate(joints), axis=0).any(axis=1)
        source = max(sources, key=lambda stream: np.count_nonzero(np.diff(joined(self._times[stream]))[changes]))
        fresh = (joined(camera[1]) == 0) & (joined(self.sources[source]) == 0)
        return float((joined(self._times[source]) - joined(camera[0]))[fresh].mean() / 1e6) if fresh.any() else 0

    def state_delays(self, clips: Sequence[ComparedRows]) -> dict[str, Delay | Doubt]:
        """How far each part of the state lags its action. An arm and a hand often differ by far."""
        return {name: self._state_delay(clips, *pair) for name, pair in self._parts.items()}

    def _state_delay(self, clips: Sequence[ComparedRows], action: Places, state: Places) -> Delay | Doubt:
        if not clips:
            return Doubt.SHORT
        sides = [[_values(clip, places) for clip in clips] for places in (action, state)]
        targets, positions = (_standardised([fill_non_finite(each) for each in side]) for side in sides)
        follows = (targets * positions).mean(axis=0) > _ALIKE
        if not follows.any():
            return Doubt.NO_TARGET if targets.any() and positions.any() else Doubt.STILL
        leading, following = (
            [self._steps(clip, each[:, follows]) for clip, each in zip(clips, side, strict=True)] for side in sides
        )
        found = estimate_delay([(leading, following)], self._fps)
        return Doubt.NO_TARGET if found is Doubt.UNRELATED else found

    def _steps(self, clip: ComparedRows, values: Array) -> Array:
        finite, filled = np.isfinite(values), fill_non_finite(values)
        stale = ~finite[:, finite.any(axis=0)].all(axis=1)
        repeats = np.append(False, ~np.diff(filled, axis=0).any(axis=1))
        for key in self.sources.values():  # the dataset does not say which source a value came from
            stale |= repeats & (clip.columns[key].reshape(-1) != 0)
        fresh = np.flatnonzero(~stale)
        return self._spread(np.diff(Angles([filled]).unwrapped(filled)[fresh], axis=0), fresh, len(values))

    def _spread(self, steps: Array, fresh: Array, rows: int) -> Array:
        """Shares each step between fresh rows among the rows that it spans. Otherwise it would count as late."""
        spread, spans = np.full((rows - 1, steps.shape[1]), np.nan), np.diff(fresh)
        if len(spans):
            divisors = np.where(spans - 1 <= _LONGEST_GAP_S * self._fps, spans, np.nan)
            shares = steps / divisors[:, None]
            repeated = shares.repeat(spans, axis=0)
            first, last = fresh[0], fresh[-1]
            spread[first:last] = repeated
        return spread


def _joints(numeric: Mapping[str, Feature]) -> Places:
    """The state's values, less velocities and forces: with those, a regression could imitate a delay."""
    keys = [key for key in numeric if key == _STATE or key.startswith(f"{_STATE}.")]
    return [
        (key, place)
        for key in keys or [key for key in numeric if section_of(key) == "state"]
        for place, name in enumerate(numeric[key].flat_names() or [""] * numeric[key].shape[-1])
        if not SPIKY.search(f"{key} {name}")
    ]


def _parts(numeric: Mapping[str, Feature], modality: Modality | None) -> Iterator[tuple[str, tuple[Places, Places]]]:
    """The action's and the state's values, for each part that both have."""
    vectors = {key: feature for key, feature in numeric.items() if len(feature.shape) == 1}
    groups = {name: [(key, n) for n in places] for name, (key, places, _) in groups_of(vectors, modality).items()}
    names = [name.removeprefix("action.") for name in groups if name.startswith("action.")]
    parts = {name: (groups[f"action.{name}"], groups.get(f"state.{name}", [])) for name in names}
    parts = {name: (action, state) for name, (action, state) in parts.items() if len(action) == len(state)}
    if not parts and _ACTION in vectors and _STATE in vectors:
        targets, positions = (vectors[key].flat_names() or [] for key in (_ACTION, _STATE))
        pairs = [(n, positions.index(name)) for n, name in enumerate(targets) if name in positions]
        pairs = pairs or [(n, n) for n in range(min(vectors[_ACTION].shape + vectors[_STATE].shape))]
        parts["state"] = [(_ACTION, n) for n, _ in pairs], [(_STATE, n) for _, n in pairs]
    yield from parts.items()


def _values(clip: ComparedRows, places: Places) -> Array:
    """Of a window of samples, takes the latest."""
    keys = {key for key, _ in places}
    latest = {key: clip.columns[key].reshape(len(clip.columns[key]), -1, _width(clip, key))[:, -1] for key in keys}
    return np.stack([latest[key][:, place] for key, place in places], axis=1).astype(np.float64)


def _width(clip: ComparedRows, key: str) -> int:
    return int((1, *clip.columns[key].shape[1:])[-1])


def _standardised(clips: Sequence[Array]) -> Array:
    values = np.concatenate([(each - each[0]) - (each - each[0]).mean(axis=0) for each in clips])
    standardised: Array = values / np.maximum(values.std(axis=0), 1e-30)
    return standardised


def _is_velocity(clips: Sequence[Array]) -> Array:
    """Finds the velocities that have no telling name. Never says that all values are."""
    values, slopes = _standardised(clips), _standardised([np.gradient(each, axis=0) for each in clips])
    correlations = slopes.T @ values / len(values)
    np.fill_diagonal(correlations, 0)
    found: Array = correlations.max(axis=0) > _DERIVATIVE
    return found & ~found.all()
