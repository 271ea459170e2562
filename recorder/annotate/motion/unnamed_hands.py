"""Finds grippers and hands among joints that have no names."""

from __future__ import annotations

import numpy as np

from recorder.meta.format.arrays import Array, runs

_ALONE, _OFTEN = 0.95, 0.2  # a gripper makes 95% of all motion during at least 20% of its own travel
_FEWEST_FINGERS, _IN_STEP, _ALONG = 4, 0.7, 0.45  # the last two are correlations of speeds
_THUMB = 2  # joints
_BRIEF = 0.3  # a gripper makes 90% of its travel in this share of the time that the robot moves
_FEWEST_JOINTS = 4  # of an arm with its gripper


def find_hands(speeds: Array, columns: Array, width: int) -> list[Array]:
    """`speeds` has a column for each joint that moves, which is number `columns` of `width`. Returns each hand's."""
    if hands := _fingers(speeds, columns):
        return hands
    ends = [width - 1, width // 2 - 1] if width % 2 == 0 and width >= 2 * _FEWEST_JOINTS else [width - 1]
    alone = _moves_alone(speeds)
    last = np.isin(columns, ends) & (alone | _moves_briefly(speeds))  # a gripper usually comes after its arm
    grippers = last if last.any() and width >= _FEWEST_JOINTS else alone
    return [np.array([joint]) for joint in np.flatnonzero(grippers)] if grippers.mean() <= 0.5 else []


def _moves_alone(speeds: Array) -> Array:
    alone = speeds**2 > _ALONE * (speeds**2).sum(axis=1, keepdims=True)
    return np.asarray((np.abs(speeds) * alone).sum(axis=0) > _OFTEN * np.abs(speeds).sum(axis=0))


def _moves_briefly(speeds: Array) -> Array:
    """Rows are counted until they hold 90% of the squared speed, which noise hardly changes."""
    each = np.column_stack([speeds**2, np.linalg.norm(speeds, axis=1)])
    totals = np.sort(each, axis=0)[::-1].cumsum(axis=0)
    rows = (totals < 0.9 * totals[-1]).sum(axis=0)
    return np.asarray(rows[:-1] < _BRIEF * rows[-1])


def _fingers(speeds: Array, columns: Array) -> list[Array]:
    """A hand is a run of adjacent joints that bend in step, and the neighbours that go along, such as the thumb's."""
    with np.errstate(invalid="ignore", divide="ignore"):
        alike = np.nan_to_num(np.corrcoef(speeds, rowvar=False))
    adjacent = np.diff(columns) == 1
    is_finger = np.zeros(len(columns), bool)
    for start, end in runs(adjacent & (np.diagonal(alike, 1) > _IN_STEP)):
        if end + 1 - start >= _FEWEST_FINGERS:
            along = np.abs(alike[start : end + 1]).mean(axis=0) > _ALONG
            first, last = next(run for run in runs(along) if run[1] > start)
            is_finger[max(first, start - _THUMB) : min(last, end + 1 + _THUMB)] = True
    if (~is_finger).sum() < _FEWEST_JOINTS - 1:
        return []
    hands = []
    for start, end in runs(is_finger):  # two hands may lie side by side
        apart = start + 1 + np.flatnonzero(np.abs(np.diagonal(alike, 1)[start : end - 1]) < _ALONG / 2)
        hands += np.split(np.arange(start, end), apart - start)
    return hands
