"""Angles that wrap around, as a downward gripper's roll does at 180 degrees. That leap is no motion."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from recorder.meta.format.arrays import Array

_TURNS = (2 * np.pi, 360.0)
_NEARLY = 0.03  # of a turn


class Angles:
    """A value is one if it spans a whole turn and no more, and crosses that from one row to the next."""

    def __init__(self, takes: Sequence[Array]) -> None:
        spans = np.ptp(np.concatenate(takes), axis=0)
        leaps = np.concatenate([np.abs(np.diff(values, axis=0)) for values in takes]).max(axis=0, initial=0)
        self._wrapping = [
            (place, turn, np.median(np.unwrap(takes[0][:, place], period=turn)))
            for turn in _TURNS
            for place in np.flatnonzero((leaps > (1 - _NEARLY) * turn) & (spans < (1 + _NEARLY) * turn))
        ]

    def unwrapped(self, values: Array) -> Array:
        """Every take ends up in the same turn, whichever side of the leap it begins on."""
        values = values.copy()
        for place, turn, usual in self._wrapping:
            angle = np.unwrap(values[:, place], period=turn)
            values[:, place] = angle - turn * round((np.median(angle) - usual) / turn)
        return values
