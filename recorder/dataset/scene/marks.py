"""Learns from takes that a person marked as failures, to find failures that are too common or slight to stand out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import comb

import numpy as np

from recorder.meta.format.arrays import Array

_LEAST_SPREAD = 6  # of 255
_HALFWAY = 0.5
_APART = 8  # standard deviations between a failure's look and the other takes
_CHANCE = 0.1


class MarkedFailures:
    """A look is what two failures have in common. Likeness to it is 0 for a usual take, and 1 for those two.

    A take may be marked for a cause that no camera saw. So a look counts only if it splits the takes into two clear
    groups, with no marked success and more marked failures in it than chance would put there.
    """

    def __init__(self, failures: Mapping[str, Array], others: Sequence[Array], successes: Sequence[Array]) -> None:
        self._looks: dict[str, Array] = {}
        if len(failures) < 2:
            return
        peers = np.array([change[1].ravel() for change in others], np.float32)
        self._middle, self._spread = np.median(peers, axis=0), _LEAST_SPREAD + peers.std(axis=0)
        marked, peers = np.array(list(map(self._scaled, failures.values()))), (peers - self._middle) / self._spread
        for number, name in enumerate(failures):
            one, rest = marked[number], np.delete(marked, number, axis=0)
            common = np.minimum(one, rest).clip(0) + np.maximum(one, rest).clip(None, 0)
            partner = int((common**4).sum(axis=1).argmax())
            look = common[partner] ** 3
            look /= max(float(look @ (one + rest[partner])) / 2, 1)
            is_vetoed = any(look @ self._scaled(change) > _HALFWAY for change in successes)
            if not is_vetoed and _is_telling(peers @ look, rest @ look):
                self._looks[name] = look

    def nearest(self, change: Array) -> tuple[str, float]:
        """The failure that this change is most like, and the oddness: above 1, it is the same failure."""
        oddness = {name: float(look @ self._scaled(change)) / _HALFWAY for name, look in self._looks.items()}
        return max(oddness.items(), key=lambda each: each[1], default=("", 0.0))

    def _scaled(self, change: Array) -> Array:
        return np.asarray((change[1].ravel() - self._middle) / self._spread)


def _is_telling(peers: Array, failures: Array) -> bool:
    """Each argument has likenesses to one look."""
    alike, unlike = peers[peers > _HALFWAY], peers[peers <= _HALFWAY]
    if len(alike) >= len(unlike) or _APART * unlike.std() > 1 - unlike.mean():
        return False
    share, tries, hits = (len(alike) + 1) / (len(peers) + 1), len(failures), int((failures > _HALFWAY).sum())
    return bool(sum(comb(tries, n) * share**n * (1 - share) ** (tries - n) for n in range(hits, tries + 1)) < _CHANCE)
