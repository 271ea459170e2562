"""Learns from takes that a person marked as failures, to find failures that are too slight to stand out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from recorder.meta.format.arrays import Array

_LEAST_SPREAD = 4  # of 255
_TELLING = 2.0  # spreads; smaller differences from the usual takes are not learnt
_HALFWAY, _APART = 0.5, 5.0


class MarkedFailures:
    """Each failure gives a direction in which it differs from usual takes. Likeness is 0 for those, and 1 for it."""

    def __init__(self, failures: Mapping[str, Array], usual: Sequence[Array], successes: Sequence[Array]) -> None:
        self._names: list[str] = []
        if not failures:
            return
        peers = np.array([change[1].ravel() for change in usual], np.float32)
        self._middle = np.median(peers, axis=0)
        self._spread = _LEAST_SPREAD + _spread(peers)
        marked = np.array([self._scaled(change) for change in failures.values()])
        telling = np.sign(marked) * (np.abs(marked) - _TELLING).clip(0)
        self._names = list(failures)
        self._directions = telling / np.maximum((telling * marked).sum(axis=1, keepdims=True), 1)
        likeness = np.array([self._likeness(change) for change in usual])
        limits = [np.median(likeness, axis=0) + _APART * _spread(likeness), np.full(len(marked), _HALFWAY)]
        self._limits = np.max([*limits, *((1 + self._likeness(change)) / 2 for change in successes)], axis=0)

    def nearest(self, change: Array) -> tuple[str, float]:
        """The failure that this change is most like, and the oddness: above 1, it is the same failure."""
        if not self._names:
            return "", 0.0
        oddness = self._likeness(change) / self._limits
        return self._names[int(oddness.argmax())], float(oddness.max())

    def _scaled(self, change: Array) -> Array:
        return np.asarray((change[1].ravel() - self._middle) / self._spread)

    def _likeness(self, change: Array) -> Array:
        return np.asarray(self._directions @ self._scaled(change))


def _spread(values: Array) -> Array:
    """A standard deviation that unmarked failures hardly change."""
    return np.asarray(1.48 * np.median(np.abs(values - np.median(values, axis=0)), axis=0), np.float32)
