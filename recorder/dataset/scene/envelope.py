"""The range of changes that usual takes show, and how far outside it one take is."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from recorder.meta.format.arrays import Array

TAIL = 0.05  # the share of takes that may lie beyond each side of the range

_LEAST_SPREAD = 12  # of 255


class Envelope:
    """A take is odd where it has a change that the others have nowhere near, or lacks one that all of them have."""

    def __init__(self, changes: Sequence[Array], tail: float = TAIL, vouched: Sequence[Array] = ()) -> None:
        """The range always includes the `vouched` changes."""
        ordered = np.sort(np.stack(changes, axis=-1).astype(np.float32))
        beyond = max(1, round(tail * (len(changes) - 1)))
        self._least, self._most = ordered[0, ..., beyond], ordered[1, ..., -1 - beyond]
        middle = ordered[..., len(changes) // 2]
        self._below, self._above = _LEAST_SPREAD + middle[0] - self._least, _LEAST_SPREAD + self._most - middle[1]
        for change in vouched:
            self._least, self._most = np.minimum(self._least, change[1]), np.maximum(self._most, change[0])
        self._least, self._most = self._least.copy(), self._most.copy()

    def apart(self, change: Array) -> Array:
        """How far outside the range each place and kind is, in units of the usual takes' spread."""
        more, less = (change[0] - self._most) / self._above, (self._least - change[1]) / self._below
        return np.asarray(np.maximum(more, less).clip(0))

    def outside(self, change: Array) -> float:
        return float(by_place(self.apart(change)).max())


def by_place(apart: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("pk,pk->p", apart, apart) / apart.shape[1]))
