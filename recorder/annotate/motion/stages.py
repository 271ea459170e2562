"""Divides a task's reference path into subtasks, first at gripper events and then at pauses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from recorder.annotate.motion.joints import velocity
from recorder.annotate.motion.reference_path import ReferencePath
from recorder.annotate.motion.trajectory import Trajectory
from recorder.meta.format.arrays import Array, runs

_SWING = 0.3  # share of a hand's range
_EDGE = 0.15  # share of an event's top speed
_STRONG = 0.4  # share of the strongest event's strength
_SHORTEST_S = 0.15
_SUDDEN_S = 0.25  # smoothing stretches the switch of a binary gripper to nearly this
_MARGIN_S = 0.3  # no cut is this near to either end of the path
_SLOW = 0.25  # share of the mean speed
_NEAR_PAUSE_S = 0.2


def find_cuts(ref_path: ReferencePath, hands: Sequence[Array], fps: float, count: int | None) -> list[float]:
    """Returns the progress at each subtask boundary. If `count` is given, there are exactly `count` subtasks."""
    poses, step_s = ref_path.path.poses, ref_path.step / fps
    last, margin, gap = len(poses) - 1, _MARGIN_S / step_s, max(1, _SHORTEST_S / step_s)
    body = poses[:, ~ref_path.path.is_gripper]
    events = [event for hand in hands for event in _events(poses[:, hand], body) if margin <= event[1]]
    events.sort(reverse=True)
    strong = [event for event in events if event[0] >= _STRONG * events[0][0]]
    speed = np.linalg.norm(velocity(poses), axis=1)
    dips = [start + int(speed[start:end].argmin()) for start, end in runs(speed < _SLOW * speed.mean())]
    dips.sort(key=lambda point: speed[point])
    gradual = [(start, end) for _, start, end in strong if count is not None or (end - start) * step_s > _SUDDEN_S]
    ends = sorted(max(end, start + np.ceil(gap)) for start, end in gradual)
    candidates = [start for _, start, _ in strong] + ends
    if count is not None or not strong:
        candidates += [*(edge for _, *edges in events[len(strong) :] for edge in edges), *dips]
    cuts: list[float] = []
    for rank, point in enumerate(candidates):
        room = gap if rank < len(strong) + len(ends) else 2 * margin
        if margin <= point <= last - margin and all(abs(point - cut) >= room for cut in cuts):
            cuts.append(point)
    cuts = cuts if count is None else cuts[: count - 1]
    while count is not None and len(cuts) < count - 1:  # split the longest subtask at its slowest point
        start, end = max(pairwise([0, *sorted(cuts), last]), key=lambda pair: pair[1] - pair[0])
        middle = np.linspace(start, end, 41)[10:-10]
        cuts.append(float(middle[np.interp(middle, np.arange(len(speed)), speed).argmin()]))
    return sorted(cut / last for cut in cuts)


def first_rows(cuts: Sequence[float], progress: Array, track: Trajectory) -> list[int]:
    """The row at which the episode passes each cut. If the robot waits there, the row is the end of the wait."""
    waiting, rows = track.waiting(), np.searchsorted(progress, cuts).tolist()
    clock = np.cumsum(~waiting)
    resumptions = np.array([end for start, end in runs(waiting) if start > 0 and end < len(waiting)], int)
    for number, row in enumerate(rows):
        if row < len(progress) and len(resumptions):
            away = np.abs(clock[resumptions] - clock[row])
            nearest = resumptions[away.argmin()]
            is_nearest_cut = np.abs(np.subtract(cuts, progress[nearest])).argmin() == number
            rows[number] = int(nearest) if is_nearest_cut and away.min() <= _NEAR_PAUSE_S * track.fps else row
    for number, row in enumerate(rows):
        rows[number] = max(row, rows[number - 1] + 1 if number else 1)
    return [row for row in rows if row < len(progress)]


def _events(hand: Array, body: Array) -> Iterator[tuple[float, float, float]]:
    """Yields (strength, start, end) of each opening or closing. An event is stronger if the body slows for it."""
    centred = hand - hand.mean(axis=0)
    closure = centred @ np.linalg.svd(centred, full_matrices=False)[2][0]
    body_speed = np.linalg.norm(np.diff(body, axis=0), axis=1)
    for first, last in pairwise(_extrema(closure, _SWING * np.ptp(closure))):
        speed = np.diff(closure[first : last + 1]) * np.sign(closure[last] - closure[first])
        start, end = max(runs(speed > _EDGE * speed.max()), key=lambda run: speed[run[0] : run[1]].sum())
        body_share = body_speed[first + start : first + end].mean() / (body_speed.mean() or 1)
        yield float(np.sqrt(speed[start:end].sum()) * np.exp(-body_share)), first + start, first + end


def _extrema(values: Array, swing: float) -> list[int]:
    """Indices of the alternating minima and maxima that differ by more than `swing`."""
    extrema: list[int] = []
    low = high = heading = 0
    for point, value in enumerate(values):
        low, high = (point if value < values[low] else low), (point if value > values[high] else high)
        if heading <= 0 and value - values[low] > swing:
            extrema, heading, high = [*extrema, low], 1, point
        elif heading >= 0 and values[high] - value > swing:
            extrema, heading, low = [*extrema, high], -1, point
    return [*extrema, high if heading > 0 else low] if extrema else []
