"""Divides a task's route into subtasks, at gripper events and then at pauses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from recorder.annotate.motion.joints import velocity
from recorder.annotate.motion.route import Route
from recorder.annotate.motion.trajectory import Trajectory
from recorder.meta.format.arrays import Array, runs

_SWING = 0.3  # of a hand's range
_EDGE = 0.15  # of an event's top speed
_STRONG = 0.4  # of the clearest event
_SHORTEST_S = 0.15
_SUDDEN_S = 0.25  # smoothing stretches the switch of a binary gripper to nearly this
_MARGIN_S = 0.3  # at each end of the route
_SLOW = 0.25  # of the usual speed
_NEAR_PAUSE_S = 0.2


def find_cuts(route: Route, hands: Sequence[Array], fps: float, count: int | None) -> list[float]:
    """The progress at which each subtask but the first begins. With a `count` of subtasks, there are that many."""
    poses, step_s = route.path.poses, route.step / fps
    last, margin, gap = len(poses) - 1, _MARGIN_S / step_s, max(1, _SHORTEST_S / step_s)
    body = poses[:, ~route.path.grips]
    events = [event for hand in hands for event in _events(poses[:, hand], body) if margin <= event[1]]
    events.sort(reverse=True)
    strong = [event for event in events if event[0] >= _STRONG * events[0][0]]
    speed = np.linalg.norm(velocity(poses), axis=1)
    dips = [start + int(speed[start:end].argmin()) for start, end in runs(speed < _SLOW * speed.mean())]
    dips.sort(key=lambda place: speed[place])
    lasting = [(start, end) for _, start, end in strong if count is not None or (end - start) * step_s > _SUDDEN_S]
    ends = sorted(max(end, start + np.ceil(gap)) for start, end in lasting)
    offered = [start for _, start, _ in strong] + ends
    if count is not None or not strong:
        offered += [*(edge for _, *edges in events[len(strong) :] for edge in edges), *dips]
    cuts: list[float] = []
    for rank, place in enumerate(offered):
        room = gap if rank < len(strong) + len(ends) else 2 * margin
        if margin <= place <= last - margin and all(abs(place - cut) >= room for cut in cuts):
            cuts.append(place)
    cuts = cuts if count is None else cuts[: count - 1]
    while count is not None and len(cuts) < count - 1:  # the longest is split where it is slowest
        start, end = max(pairwise([0, *sorted(cuts), last]), key=lambda pair: pair[1] - pair[0])
        middle = np.linspace(start, end, 41)[10:-10]
        cuts.append(float(middle[np.interp(middle, np.arange(len(speed)), speed).argmin()]))
    return sorted(cut / last for cut in cuts)


def first_rows(cuts: Sequence[float], progress: Array, track: Trajectory, fps: float) -> list[int]:
    """Where an episode passes the cuts that it gets to. If it waits there, the next subtask begins afterwards."""
    waiting, rows = track.waiting(fps), np.searchsorted(progress, cuts).tolist()
    clock = np.cumsum(~waiting)
    resumptions = np.array([end for start, end in runs(waiting) if start > 0 and end < len(waiting)], int)
    for number, row in enumerate(rows):
        if row < len(progress) and len(resumptions):
            away = np.abs(clock[resumptions] - clock[row])
            nearest = resumptions[away.argmin()]
            is_its_own = np.abs(np.subtract(cuts, progress[nearest])).argmin() == number
            rows[number] = int(nearest) if is_its_own and away.min() <= _NEAR_PAUSE_S * fps else row
    for number, row in enumerate(rows):
        rows[number] = max(row, rows[number - 1] + 1 if number else 1)
    return [row for row in rows if row < len(progress)]


def _events(hand: Array, body: Array) -> Iterator[tuple[float, float, float]]:
    """Each opening or closing: how clear it is, its start and its end. The body slows down for one that matters."""
    centred = hand - hand.mean(axis=0)
    closure = centred @ np.linalg.svd(centred, full_matrices=False)[2][0]
    body_speed = np.linalg.norm(np.diff(body, axis=0), axis=1)
    for first, last in pairwise(_turns(closure, _SWING * np.ptp(closure))):
        speed = np.diff(closure[first : last + 1]) * np.sign(closure[last] - closure[first])
        start, end = max(runs(speed > _EDGE * speed.max()), key=lambda run: speed[run[0] : run[1]].sum())
        haste = body_speed[first + start : first + end].mean() / (body_speed.mean() or 1)
        yield float(np.sqrt(speed[start:end].sum()) * np.exp(-haste)), first + start, first + end


def _turns(values: Array, swing: float) -> list[int]:
    """The highs and lows between which they change by more than `swing`."""
    turns: list[int] = []
    low = high = heading = 0
    for place, value in enumerate(values):
        low, high = (place if value < values[low] else low), (place if value > values[high] else high)
        if heading <= 0 and value - values[low] > swing:
            turns, heading, high = [*turns, low], 1, place
        elif heading >= 0 and values[high] - value > swing:
            turns, heading, low = [*turns, high], -1, place
    return [*turns, high if heading > 0 else low] if turns else []
