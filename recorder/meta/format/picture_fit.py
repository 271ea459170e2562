"""Histograms for episodes whose picture statistics another tool stored, so that no video has to be decoded."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from recorder.meta.format.stats import Floats, Histogram

_LEVELS = np.arange(Histogram.LEVELS) / (Histogram.LEVELS - 1)
_TOLERANCE = 1e-7  # in standard deviations
_STEPS = 25
_TRACE = 1e-15  # a share that keeps the darkest and brightest level in the histogram


def fitted(stats: Sequence[Any]) -> list[Histogram | None]:
    """For each, the flattest one with its range, mean and deviation. None where no RGB picture could have those."""
    table = np.full((len(stats), 4, 3), np.nan)
    for row, stored in zip(table, stats, strict=True):
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            row[:] = np.reshape([stored[name] for name in ("min", "max", "mean", "std")], (4, 3))
    with np.errstate(all="ignore"):
        shares = _fit(*table.transpose(1, 0, 2).reshape(4, -1, 1)).reshape(len(stats), 3, -1)
    return [Histogram(each) if np.isfinite(each).all() else None for each in shares]


def _fit(low: Floats, high: Floats, mean: Floats, std: Floats) -> Floats:
    """Newton's method on exp(a z + b z²), for all rows together. A row that does not settle is NaN."""
    half = _LEVELS[1] / 2
    inside = (low - half < _LEVELS) & (high + half > _LEVELS) & (high < 1 + half)
    z = (_LEVELS - mean) / std * inside
    squares = z * z
    a, b = np.zeros_like(mean), np.full_like(mean, -0.25)
    result, rows = np.full(z.shape, np.nan), np.arange(len(z))
    for _ in range(_STEPS):
        shares = np.exp(a * z + b * squares) * inside
        shares /= shares.sum(axis=1, keepdims=True)
        weighted = shares * squares
        m1, m2, m3, m4 = (
            np.einsum("ij,ij->i", x, y)[:, None]
            for x, y in ((shares, z), (shares, squares), (weighted, z), (weighted, squares))
        )
        error = np.maximum(abs(m1), abs(m2 - 1)).ravel()
        settled, going = error < _TOLERANCE, error >= _TOLERANCE
        result[rows[settled]] = shares[settled] + _TRACE * inside[settled]
        if not going.any():
            break
        variance, cross, spread = m2 - m1 * m1, m3 - m1 * m2, m4 - m2 * m2
        determinant = variance * spread - cross * cross
        a = a - (spread * m1 - cross * (m2 - 1)) / determinant
        b = b - (variance * (m2 - 1) - cross * m1) / determinant
        a, b, z, squares, inside, rows = (each[going] for each in (a, b, z, squares, inside, rows))
    return result
