"""The rows of an episode that stay at a lower rate."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from recorder.meta.format.arrays import Array


@dataclass(frozen=True)
class PickedRows(Sequence[int]):
    """A `range` whose step may be a fraction. Each number is rounded to the nearest row, and a tie goes down."""

    start: int
    stop: int
    step: Fraction

    def __len__(self) -> int:
        return ((2 * (self.stop - self.start) - 1) * self.step.denominator) // (2 * self.step.numerator) + 1

    def __getitem__(self, place: Any) -> Any:
        places = range(len(self))[place]
        return [self._row(each) for each in places] if isinstance(places, range) else self._row(places)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self._row(np.arange(len(self))), dtype)

    def _row(self, place: Any) -> Any:
        return self.start + (2 * place * self.step.numerator + self.step.denominator - 1) // (2 * self.step.denominator)


Rows: TypeAlias = range | PickedRows


def step_between(source_fps: float, fps: float) -> Fraction:
    """The source's rows for each new row."""
    return Fraction(source_fps).limit_denominator(1001) / Fraction(fps).limit_denominator(1001)


def rows_from(first: int, rows: Rows) -> Rows:
    """The same pattern of rows, starting at another row."""
    stop = first + rows.stop - rows.start
    return range(first, stop) if isinstance(rows, range) else PickedRows(first, stop, rows.step)
