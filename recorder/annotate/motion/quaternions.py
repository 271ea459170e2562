"""Orientations whose four values change sign together, which is the same orientation and so no motion."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from recorder.meta.format.arrays import Array

_ROUNDING = 1e-3


class Quaternions:
    """Four values side by side are one if their length is always 1, whatever their names."""

    def __init__(self, takes: Sequence[Array]) -> None:
        rows = np.concatenate(takes)
        fours = [slice(start, start + 4) for start in range(rows.shape[1] - 3)]
        errors = [np.abs(np.linalg.norm(rows[:, four], axis=1) - 1).max() for four in fours]
        is_taken = (np.abs(rows) == 1).all(axis=0)  # by a gripper that switches between -1 and 1
        self._found = []
        for error, four in sorted(zip(errors, fours, strict=True)):
            if error < _ROUNDING and not is_taken[four].any():
                is_taken[four] = True
                self._found.append((four, _steady(takes[0][:, four]).mean(axis=0)))

    def unflipped(self, values: Array) -> Array:
        """Every take ends up with the same sign."""
        values = values.copy()
        for four, usual in self._found:
            steady = _steady(values[:, four])
            values[:, four] = steady if steady.mean(axis=0) @ usual >= 0 else -steady
        return values


def _steady(quaternions: Array) -> Array:
    flips = np.cumsum([0, *((quaternions[1:] * quaternions[:-1]).sum(axis=1) < 0)])
    return np.where(flips[:, None] % 2, -quaternions, quaternions)
