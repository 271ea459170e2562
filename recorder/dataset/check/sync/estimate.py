"""Finds the delay at which one signal best predicts another. It takes values and returns values.

A signal is a list of clips. A clip is an array with a row for each step between two frames, and NaN where a step is
not known. Both signals hold steps, so that neither is half a frame ahead of the other.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

import cv2
import numpy as np

from recorder.meta.format.arrays import Array

Signal = Sequence[Array]

FURTHEST_S = 1.5
LEAST_S = 12
_SHORTEST_RUN = 25  # times the smoothing
_FOLDS = 24
_SMOOTHING_S = 0.033  # at least a row, which also hides the zigzag of a camera that runs at half the rate
_TREND = 2.1  # times the smoothing; slower changes say little about time, and depend on the robot's pose
_LOUDNESS_S = 0.3
_MOST_VALUES = 64
_RIDGE = 0.02
_LEAST_OVERLAP = 0.4
_DRAWS = 2000
_CHANCE = 0.001  # of finding a delay between unrelated signals
_CHANCE_IN_HALF = 0.005
_PEAK_WIDTH = 4  # times the smoothing, on each side
_RIVAL = 0.75  # of the best score
_STUDENT_95 = 2.1
_MODEL_ERROR = 0.15  # times the smoothing; more data does not reduce it


class Doubt(Enum):
    """Why no lag can be given."""

    SHORT = f"there are under {LEAST_S} s of usable rows"
    STILL = "the robot hardly moves"
    FROZEN = "the images hardly change"
    UNRELATED = f"its motion does not clearly follow the robot's within {FURTHEST_S} s"
    PERIODIC = "the motion repeats, so several lags fit"
    CHANGING = "the lag differs between the earlier and the later takes"
    MIXED = "the episodes were recorded with different latencies"
    NO_STATE = "the dataset has no positions in its state"
    NO_TARGET = "the state does not clearly follow the action"


class Delay(NamedTuple):
    """`error_ms` is half the width of an interval of about 95%."""

    lag_ms: float
    error_ms: float
    dated_ms: float = 0  # the part of a camera's lag that the capture times show

    @property
    def hidden_ms(self) -> float:
        return self.lag_ms - self.dated_ms

    def agrees_with(self, other: Delay) -> bool:
        return abs(self.lag_ms - other.lag_ms) <= self.error_ms + other.error_ms


class _RegressionSums(NamedTuple):
    """Sums for the regression of y on x, by fold and delay."""

    xx: Array
    xy: Array
    yy: Array
    rows: Array


def estimate_delay(pairs: Sequence[tuple[Signal, Signal]], fps: float) -> Delay | Doubt:
    """How far the second signal of each pair lags the first. The pairs are different views of the same clips."""
    smoothing, reach, row_ms = max(1.0, _SMOOTHING_S * fps), round(FURTHEST_S * fps), 1000 / fps
    runs = [_known_runs(leading, following, _SHORTEST_RUN * smoothing) for leading, following in pairs]
    if min(sum(map(len, leading)) for leading, _ in runs) < max(LEAST_S * fps, 4 * _FOLDS):
        return Doubt.SHORT
    if min(sum(np.count_nonzero(run.any(axis=1)) for run in leading) for leading, _ in runs) < LEAST_S * fps / 4:
        return Doubt.STILL
    if not all(any(run.any() for run in following) for _, following in runs):
        return Doubt.FROZEN
    views = [
        _sums(_levelled(_unitless(_band(x, smoothing)), fps), _levelled(_band(y, smoothing), fps), reach)
        for x, y in runs
    ]
    whole = _best_delay(views, smoothing, row_ms, _CHANCE)
    halves = [
        _best_delay(
            [_RegressionSums(*(sums[folds] for sums in view)) for view in views], smoothing, row_ms, _CHANCE_IN_HALF
        )
        for folds in (slice(_FOLDS // 2), slice(_FOLDS // 2, None))
    ]
    early, late = halves
    if isinstance(early, Doubt) or isinstance(late, Doubt) or early.agrees_with(late):
        return whole
    return Doubt.CHANGING if abs(early.lag_ms - late.lag_ms) > smoothing * row_ms else whole


def _known_runs(leading: Signal, following: Signal, fewest_rows: float) -> tuple[list[Array], list[Array]]:
    xs, ys = [], []
    for x, y in zip(leading, following, strict=True):
        known = np.isfinite(x).all(axis=1) & np.isfinite(y).all(axis=1)
        for start, end in np.flatnonzero(np.diff(known, prepend=False, append=False)).reshape(-1, 2):
            if end - start >= fewest_rows:
                xs.append(x[start:end])
                ys.append(y[start:end])
    return xs, ys


def _smoothed(run: Array, rows: float) -> Array:
    size = 1, 2 * int(3 * rows + 1) + 1
    return cv2.GaussianBlur(run.astype(np.float64), size, sigmaX=0, sigmaY=rows, borderType=cv2.BORDER_REFLECT)


def _band(runs: Signal, smoothing: float) -> list[Array]:
    """The filter is symmetric in time, so it delays nothing. It is wrong near a run's ends, which are cut off."""
    edge = round(2 * _TREND * smoothing)
    return [(_smoothed(run, smoothing) - _smoothed(run, _TREND * smoothing))[edge:-edge] for run in runs]


def _unitless(runs: Signal) -> list[Array]:
    """Gives all values one size, since a state may mix radians, degrees and counts. Leaves out constant values."""
    size = np.abs(np.concatenate(runs)).mean(axis=0)
    used = np.argsort(-size, kind="stable")[: np.clip(np.count_nonzero(size > 1e-9 * size.max()), 1, _MOST_VALUES)]
    return [run[:, used] / np.maximum(size[used], 1e-30) for run in runs]


def _levelled(runs: Signal, fps: float) -> list[Array]:
    """Evens out the size over time, so that a few jerks or a change of light cannot decide the result."""
    powers = [_smoothed(np.square(run).sum(axis=1, keepdims=True), _LOUDNESS_S * fps) for run in runs]
    floor = 0.4 * np.sqrt(np.concatenate(powers)).mean() ** 2 or 1
    return [run / np.sqrt(power + floor) for run, power in zip(runs, powers, strict=True)]


def _sums(leading: Signal, following: Signal, reach: int) -> _RegressionSums:
    gap = np.zeros((reach, leading[0].shape[1]))  # keeps a delay from pairing rows of two runs
    x = np.concatenate([gap, *(part for run in leading for part in (run, gap))])
    is_row = np.concatenate([np.zeros(reach), *(np.arange(len(run) + reach) < len(run) for run in leading)])
    y, delays = np.concatenate(following), np.arange(-reach, reach + 1)
    folds = []
    for rows, ys in zip(np.array_split(np.flatnonzero(is_row), _FOLDS), np.array_split(y, _FOLDS), strict=True):
        delayed_rows = rows - delays[:, None]
        paired, delayed = is_row[delayed_rows], (x[each] for each in delayed_rows)
        products = [(xs.T @ xs, xs.T @ ys) for xs in delayed]
        xx, xy = zip(*products, strict=True)
        folds.append((xx, xy, paired @ np.square(ys).sum(axis=1), paired.sum(axis=1)))
    return _RegressionSums(*map(np.array, zip(*folds, strict=True)))


def _ridge(view: _RegressionSums) -> Array:
    sizes = np.diag(view.xx[:, view.xx.shape[1] // 2].sum(axis=0))
    return np.diag(_RIDGE * (sizes + 0.1 * sizes.mean()) + 1e-9)


def _agreement(view: _RegressionSums) -> Array:
    """By delay, fold and other fold: the share of y's variance that both explain in the same way."""
    folds, delays = view.yy.shape
    whitening = np.linalg.inv(np.linalg.cholesky(view.xx.sum(axis=0) + _ridge(view)))
    whitened = (whitening @ view.xy).reshape(folds, delays, -1).swapaxes(0, 1)
    shares: Array = whitened @ whitened.swapaxes(1, 2) / (view.yy.sum(axis=0)[:, None, None] + 1e-9)
    return shares * (1 - np.eye(folds))


def _fit_without_each_fold(view: _RegressionSums, delays: slice) -> Array:
    """The share of y's variance that x explains, by the fold that is left out and by delay."""
    chosen = [sums[:, delays] for sums in view[:3]]
    xx, xy, yy = (sums.sum(axis=0) - sums for sums in chosen)
    shares: Array = (np.linalg.solve(xx + _ridge(view), xy) * xy).sum(axis=(2, 3)) / (yy + 1e-9)
    return shares


def _chance(agreement: Array) -> float:
    """How often some delay scores as well once folds are negated at random, as they could be if y were unrelated."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_DRAWS, agreement.shape[1]))
    drawn = np.max([((signs @ each) * signs).sum(axis=1) for each in agreement], axis=0)
    return float(np.mean(drawn >= agreement.sum(axis=(1, 2)).max() - 1e-12))


def _best_delay(views: Sequence[_RegressionSums], smoothing: float, row_ms: float, chance: float) -> Delay | Doubt:
    overlap, width = views[0].rows.sum(axis=0), round(_PEAK_WIDTH * smoothing)
    tried = np.flatnonzero(overlap >= _LEAST_OVERLAP * overlap.max())
    agreement = np.mean([_agreement(view) for view in views], axis=0)[tried]
    score = agreement.sum(axis=(1, 2))
    peak = int(tried[score.argmax()])
    if _chance(agreement) > chance:
        return Doubt.UNRELATED
    if score[abs(tried - peak) > width].max(initial=0) > _RIVAL * score.max():
        return Doubt.PERIODIC
    if not tried[0] + width <= peak <= tried[-1] - width:
        return Doubt.UNRELATED
    near = np.array([_fit_without_each_fold(view, slice(peak - width, peak + width + 1)) for view in views])
    jackknife = [_summit(curve) for curve in near.mean(axis=0)]
    sampling = _STUDENT_95 * np.std(jackknife) * (len(jackknife) - 1) ** 0.5
    between_views = np.ptp([_summit(curve) for curve in near.mean(axis=1)]) / 2
    error = np.linalg.norm([sampling, between_views, _MODEL_ERROR * smoothing])
    lag = _summit(near.mean(axis=(0, 1))) + peak - width - len(overlap) // 2
    return Delay(lag * row_ms, float(error) * row_ms)


def _summit(curve: Array) -> float:
    """The place of the maximum, from a parabola through the highest point and its neighbours."""
    top = int(curve[1:-1].argmax()) + 1
    before, at, after = curve[top - 1 : top + 2]
    return top + float(np.clip((after - before) / max(2 * (2 * at - before - after), 1e-12), -1, 1))
