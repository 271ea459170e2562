"""Dynamic time warping that may also go back, as a robot does when it tries again."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from recorder.annotate.motion.trajectory import PosePath
from recorder.meta.format.arrays import Array

_BODY_WEIGHT, _GRIP_WEIGHT, _HEADING_WEIGHT = 2.0, 3.0, 0.5
_GOING_BACK = 0.03  # for each step of the route


@dataclass(frozen=True)
class Match:
    places: Array  # on the route, for each step of the path
    misfits: Array

    @property
    def lasting(self) -> Array:
        """A place counts as reached only once the robot never falls behind it again."""
        return np.minimum.accumulate(self.places[::-1])[::-1]


class Warp:
    """Each step of the path stays at its place on the route, or pays for every place that it passes."""

    def __init__(self, path: PosePath, route: PosePath, undone: float, staying: float = 1) -> None:
        """`undone` is the price of each place that is left at the end, and `staying` a factor on standing still."""
        body, grips = (_distances(path.poses[:, part], route.poses[:, part]) for part in (~route.grips, route.grips))
        apart = _BODY_WEIGHT * body + _GRIP_WEIGHT * grips  # where an object lies changes the first, but not the second
        self._misfit = apart + _HEADING_WEIGHT * _distances(path.headings, route.headings)
        reversing = apart + _HEADING_WEIGHT * _distances(path.headings, -route.headings) + _GOING_BACK
        self._stay = staying * self._misfit
        self._on, self._back = self._misfit.cumsum(axis=1), reversing[:, ::-1].cumsum(axis=1)[:, ::-1]
        totals = self._totals = self._on.copy()
        for step in range(1, len(path)):
            before, now, on, back = totals[step - 1], totals[step], self._on[step], self._back[step]
            np.add(before, self._stay[step], out=now)
            np.minimum(now[1:], np.minimum.accumulate(before - on)[:-1] + on[1:], out=now[1:])
            np.minimum(now[:-1], np.minimum.accumulate((before - back)[::-1])[-2::-1] + back[:-1], out=now[:-1])
        self._ends = totals[-1] + undone * np.arange(len(route))[::-1]
        self.cost = float(self._ends.min())

    def match(self) -> Match:
        places = np.full(len(self._totals), self._ends.argmin())
        for step in range(len(places) - 1, 0, -1):
            at, on, back = places[step], self._on[step], self._back[step]
            moves = np.concatenate([on[at] - on[:at], self._stay[step, at : at + 1], back[at] - back[at + 1 :]])
            places[step - 1] = (self._totals[step - 1] + moves).argmin()
        return Match(places, self._misfit[np.arange(len(places)), places])


def _distances(these: Array, those: Array) -> Array:
    these, those = these - those[0], those - those[0]  # or a large offset would drown the differences
    squares = (these**2).sum(axis=1)[:, None] + (those**2).sum(axis=1) - 2 * these @ those.T
    distances: Array = np.sqrt(np.maximum(squares, 0))
    return distances
