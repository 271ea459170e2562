"""Unwraps angles. A downward gripper's roll leaps from 180 to -180 degrees, and that is not motion."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from recorder.meta.format.arrays import Array

_TURNS = (2 * np.pi, 360.0)
_NEARLY = 0.03  # of a turn


def may_wrap(values: Array) -> bool:
    """A quick test: without a leap of nearly a turn, `Angles` changes nothing."""
    return bool(np.abs(values[1:] - values[:-1]).max(initial=0) > (1 - _NEARLY) * min(_TURNS))


class Angles:
    """A value counts as an angle if its range is about one turn, and it leaps that far between two rows."""

    def __init__(self, takes: Sequence[Array]) -> None:
        spans = np.ptp(np.concatenate(takes), axis=0)
        leaps = np.concatenate([np.abs(np.diff(values, axis=0)) for values in takes]).max(axis=0, initial=0)
        self._wrapping = [
            (place, turn, np.median(np.unwrap(takes[0][:, place], period=turn)))
            for turn in _TURNS
            for place in np.flatnonzero((leaps > (1 - _NEARLY) * turn) & (spans < (1 + _NEARLY) * turn))
        ]

    def unwrapped(self, values: Array) -> Array:
        """All takes end up in the same turn, whichever side of the leap they start on."""
        values = values.copy()
        for place, turn, usual in self._wrapping:
            angle = np.unwrap(values[:, place], period=turn)
            values[:, place] = angle - turn * round((np.median(angle) - usual) / turn)
        return values
