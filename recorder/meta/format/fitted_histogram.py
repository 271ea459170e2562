"""A histogram that has the statistics which are stored for some episodes' images, from few frames or none."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from recorder.meta.format.stats import QUANTILES, Floats, Histogram, Stats

_KNOTS = {"min": 0.0, **QUANTILES, "max": 1.0}
_TOP = Histogram.LEVELS - 1
_LEVELS = np.arange(Histogram.LEVELS) / _TOP
_POWERS = np.stack([_LEVELS, _LEVELS**2])
_STEPS = 12
_EXACT = 1e-7
_TYPICAL = 0.04  # a sample's mean and mean square are this near the stored ones, or it is not used
_TRACE = 1e-12  # of the weight, for a level that occurs but was not sampled


def fitted_histogram(
    episodes: Sequence[Stats], lengths: Sequence[int], sample: Callable[[], Histogram]
) -> Histogram | None:
    """Its extremes, mean and deviation are those of all the episodes. None if no histogram is found that has them.

    Its quantiles are interpolated from the episodes', or are near the `sample`'s if they have none.
    """
    weights = np.array(lengths) / sum(lengths)
    has_quantiles = all(_KNOTS.keys() <= stats.keys() for stats in episodes)
    names = ["mean", "std", *(_KNOTS if has_quantiles else ("min", "max"))]
    table = np.array([[stats[name] for name in names] for stats in episodes]).reshape(len(episodes), -1, 3)
    sampled, counts = None if has_quantiles else sample().counts, []
    for channel, (mean, std, *knots) in enumerate(table.T):
        moments = np.array([weights @ mean, weights @ (mean**2 + std**2)])
        if sampled is None:
            shares = _interpolated(np.transpose(knots), weights)
            quantiles = np.searchsorted(shares.cumsum(), list(QUANTILES.values()))
        else:
            shares, quantiles = (
                _within(sampled[channel], float(knots[0].min()), float(knots[-1].max())),
                np.empty(0, np.intp),
            )
            if np.abs(moments - _POWERS @ shares).max() > _TYPICAL:
                return None
        if (fitted := _with_moments(shares, moments, quantiles)) is None:
            return None
        counts.append(fitted)
    return Histogram(np.array(counts), sum(lengths))


def _interpolated(knots: Floats, weights: Floats) -> Floats:
    """Takes each episode's pixels to be spread evenly between two of its quantiles."""
    below = np.zeros(Histogram.LEVELS)
    highest = knots[:, -1:]
    capped = np.minimum(knots, highest)
    rising = np.maximum.accumulate(capped, axis=1)
    for weight, own in zip(weights, rising, strict=True):
        below += weight * np.interp(_LEVELS + 0.5 / _TOP, own, list(_KNOTS.values()))
    return np.diff(below, prepend=0)


def _within(counts: Floats, low: float, high: float) -> Floats:
    ends = [round(low * _TOP), round(high * _TOP)]
    shares = np.bincount(np.arange(len(counts)).clip(ends[0], ends[1]), counts, len(counts))
    shares[ends] += _TRACE * max(shares.sum(), 1)
    return np.asarray(shares / shares.sum())


def _with_moments(shares: Floats, wanted: Floats, fixed: NDArray[np.intp]) -> Floats | None:
    """Moves weight between levels by Newton's method, but not past a `fixed` level."""
    levels = np.arange(len(shares))
    spans = np.searchsorted(fixed, levels) + np.searchsorted(fixed, levels, "right")
    totals = np.bincount(spans, shares)

    def mean_in_span(values: Floats) -> Floats:
        means: Floats = np.bincount(spans, shares * values) / np.maximum(totals, 1e-300)
        return means[spans]

    for _ in range(_STEPS):
        if np.abs(error := wanted - _POWERS @ shares).max() < _EXACT:
            return shares
        centred = np.stack([power - mean_in_span(power) for power in _POWERS])
        slope = np.linalg.lstsq((centred * shares) @ centred.T, error, rcond=None)[0]
        factors = np.exp(np.clip(slope @ centred, -3, 3))
        shares = shares * factors / np.maximum(mean_in_span(factors), 1e-300)
    return None
