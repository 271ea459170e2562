"""Removes sign flips from quaternions: q and -q are the same orientation, so a flip is not motion."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from recorder.meta.format.arrays import Array

_ROUNDING = 1e-3


class Quaternions:
    """Treats four adjacent values as a quaternion if their norm is always 1. Names are ignored."""

    def __init__(self, takes: Sequence[Array]) -> None:
        rows = np.concatenate(takes)
        fours = [slice(start, start + 4) for start in range(rows.shape[1] - 3)]
        errors = [np.abs(np.linalg.norm(rows[:, four], axis=1) - 1).max() for four in fours]
        is_taken = (np.abs(rows) == 1).all(axis=0)  # a gripper that switches between -1 and 1 is not a quaternion
        self._found = []
        for error, four in sorted(zip(errors, fours, strict=True)):
            if error < _ROUNDING and not is_taken[four].any():
                is_taken[four] = True
                self._found.append((four, _continuous(takes[0][:, four]).mean(axis=0)))

    def unflipped(self, values: Array) -> Array:
        """Gives each quaternion one sign within the episode, and the same sign in all episodes."""
        values = values.copy()
        for four, usual in self._found:
            continuous = _continuous(values[:, four])
            values[:, four] = continuous if continuous.mean(axis=0) @ usual >= 0 else -continuous
        return values


def _continuous(quaternions: Array) -> Array:
    flips = np.cumsum([0, *((quaternions[1:] * quaternions[:-1]).sum(axis=1) < 0)])
    return np.where(flips[:, None] % 2, -quaternions, quaternions)
