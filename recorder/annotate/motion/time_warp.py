"""Dynamic time warping (DTW) that can also move backward, as a robot does when it retries."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from recorder.annotate.motion.trajectory import PosePath
from recorder.meta.format.arrays import Array

_BODY_WEIGHT, _GRIP_WEIGHT, _HEADING_WEIGHT = 2.0, 3.0, 0.5
_BACKWARD_COST = 0.03  # extra cost per reference point


@dataclass(frozen=True)
class Alignment:
    points: Array  # for each step of the episode, the index of the matching reference point
    deviations: Array

    @property
    def reached(self) -> Array:
        """Like `points`, but a point counts as reached only when the robot never falls behind it again."""
        return np.minimum.accumulate(self.points[::-1])[::-1]


class TimeWarp:
    """At each step, the episode stays at its reference point, or pays for every point that it passes."""

    def __init__(self, path: PosePath, reference: PosePath, unfinished_cost: float, stay_weight: float = 1) -> None:
        """`unfinished_cost` is paid per point after the final one reached. `stay_weight` scales the cost of staying."""
        parts = ~reference.is_gripper, reference.is_gripper
        body, gripper = (_distances(path.poses[:, part], reference.poses[:, part]) for part in parts)
        apart = _BODY_WEIGHT * body + _GRIP_WEIGHT * gripper  # an object's position changes only the body term
        self._deviation = apart + _HEADING_WEIGHT * _distances(path.headings, reference.headings)
        reversing = apart + _HEADING_WEIGHT * _distances(path.headings, -reference.headings) + _BACKWARD_COST
        self._stay = stay_weight * self._deviation
        self._on, self._back = self._deviation.cumsum(axis=1), reversing[:, ::-1].cumsum(axis=1)[:, ::-1]
        totals = self._totals = self._on.copy()
        for step in range(1, len(path)):
            before, now, on, back = totals[step - 1], totals[step], self._on[step], self._back[step]
            np.add(before, self._stay[step], out=now)
            np.minimum(now[1:], np.minimum.accumulate(before - on)[:-1] + on[1:], out=now[1:])
            np.minimum(now[:-1], np.minimum.accumulate((before - back)[::-1])[-2::-1] + back[:-1], out=now[:-1])
        self._ends = totals[-1] + unfinished_cost * np.arange(len(reference))[::-1]
        self.cost = float(self._ends.min())

    def match(self) -> Alignment:
        points = np.full(len(self._totals), self._ends.argmin())
        for step in range(len(points) - 1, 0, -1):
            at, on, back = points[step], self._on[step], self._back[step]
            moves = np.concatenate([on[at] - on[:at], self._stay[step, at : at + 1], back[at] - back[at + 1 :]])
            points[step - 1] = (self._totals[step - 1] + moves).argmin()
        return Alignment(points, self._deviation[np.arange(len(points)), points])


def _distances(these: Array, those: Array) -> Array:
    these, those = these - those[0], those - those[0]  # a large offset would cost precision
    squares = (these**2).sum(axis=1)[:, None] + (those**2).sum(axis=1) - 2 * these @ those.T
    return np.asarray(np.sqrt(np.maximum(squares, 0)))
