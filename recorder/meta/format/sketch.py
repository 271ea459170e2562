"""A quantile sketch for the Pythons that `datasketches` has no wheels for, with the methods that we use of its KLL."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray


class LevelSketch:
    """A value on level i stands for 2**i values. A level that is too full passes every second value to the next."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._levels: list[NDArray[np.float64]] = [np.empty(0)]

    @property
    def n(self) -> int:
        return sum(len(values) << level for level, values in enumerate(self._levels))

    def is_empty(self) -> bool:
        return self.n == 0

    def update(self, values: NDArray[np.float64]) -> None:
        for level, held in enumerate(self._levels):  # the list may grow meanwhile
            values = np.concatenate([held, values])
            if len(values) <= self._size:
                self._levels[level] = values
                return
            values.sort()
            paired = len(values) // 2 * 2
            self._levels[level] = values[paired:].copy()
            if level + 1 == len(self._levels):
                self._levels.append(np.empty(0))
            # Always passing on the lower of each pair would add the errors up. The seed makes it repeatable.
            values = values[np.random.default_rng([level, self.n, paired]).integers(2) : paired : 2]

    def get_quantiles(self, ranks: list[float], inclusive: bool) -> NDArray[np.float64]:
        values = np.concatenate(self._levels)
        weights = np.repeat(1 << np.arange(len(self._levels)), [len(each) for each in self._levels])
        order = np.argsort(values)
        places = np.searchsorted(weights[order].cumsum(), np.multiply(ranks, self.n), "left" if inclusive else "right")
        return values[order.take(places, mode="clip")]

    def serialize(self) -> tuple[int, list[bytes]]:
        """Not bytes, so each kind of sketch refuses what the other stored, and the statistics are made afresh."""
        return self._size, [values.tobytes() for values in self._levels]

    @classmethod
    def deserialize(cls, stored: tuple[int, list[bytes]]) -> LevelSketch:
        size, levels = stored
        sketch = cls(size)
        sketch._levels = [np.frombuffer(values) for values in levels]
        return sketch
