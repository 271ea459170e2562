"""Finds boundaries where no gripper shows them: at the slow points and the turns of a motion."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from recorder.annotate.motion.joints import velocity
from recorder.annotate.motion.meanings import Part
from recorder.annotate.motion.reference_path import ReferencePath
from recorder.annotate.motion.trajectory import Trajectory, typical_speed
from recorder.meta.format.arrays import Array, runs

POINTS = 41  # at which a phase is searched for turns
_MARGIN_S = 0.3  # no cut is this near to either end of the path
_SLOW, _SLOW_IF_NAMED = 0.25, 0.6  # shares of the mean speed
_NEAR_PAUSE_S = 0.2
_WAY_BACK = 0.15  # the least share of the arm's travel that a return has
_LEG = 5  # points before and after a turn
_CLEAR = 0.35  # a turn of 30 degrees, or a third less speed than both before and after
_PARTS = {"early": (0.0, 0.5), "late": (0.5, 1.0), "any": (0.0, 1.0)}


def find_cuts(ref_path: ReferencePath, fps: float, count: int | None) -> list[float] | None:
    """The progress at the path's slowest points. A long slow part is a subtask. None if there are too few."""
    poses = ref_path.path.poses
    last, margin = len(poses) - 1, _MARGIN_S * fps / ref_path.step
    speed = np.linalg.norm(velocity(poses), axis=1)
    slow = runs(speed < (_SLOW if count is None else _SLOW_IF_NAMED) * speed.mean())
    cuts: list[int] = []
    points: list[int] = []
    for start, end in sorted(slow, key=lambda run: speed[run[0] : run[1]].min()):
        is_subtask = count is not None and count > 2 and end - start > 2 * margin and start > 0 and end <= last
        points += [start, end] if is_subtask else [start + int(speed[start:end].argmin())]
    for point in points:
        if margin <= point <= last - margin and all(abs(point - cut) >= 2 * margin for cut in cuts):
            cuts.append(point)
    if count is not None and len(cuts) < count - 1:
        return None
    return sorted(cut / last for cut in cuts[: None if count is None else count - 1])


def last_departure(track: Trajectory) -> int:
    """The row at which the arm leaves the last place where it was slow, to travel a good way."""
    speed = np.linalg.norm(track.velocities[:, ~track.is_gripper], axis=1)
    is_far = speed[::-1].cumsum()[::-1] >= _WAY_BACK * speed.sum()
    return int(
        np.flatnonzero(is_far & (speed <= _SLOW * typical_speed([track.poses[:, ~track.is_gripper]]))).max(initial=0)
    )


def turns(track: Trajectory, rows: Array) -> Array:
    """How sharply the arm turns or slows at each of these rows. A right angle gives 1, and so does a stop."""
    path = track.poses[np.minimum(rows, len(track.poses) - 1)][:, ~track.is_gripper]
    points = np.arange(len(path))
    before, after = path - path[np.maximum(points - _LEG, 0)], path[np.minimum(points + _LEG, len(path) - 1)] - path
    lengths = np.linalg.norm([before, after], axis=2) + 1e-12
    angle = np.arccos(np.clip((before * after).sum(axis=1) / lengths.prod(axis=0), -1, 1)) / (np.pi / 2)
    speed = np.linalg.norm(velocity(path), axis=1) + 1e-12
    around = np.minimum(np.maximum.accumulate(speed), np.maximum.accumulate(speed[::-1])[::-1])
    has_legs = np.minimum(1, 3 * around / speed.max())  # a still arm's direction is noise
    return np.asarray((angle + 1 - speed / around) * has_legs)


def clearest_turns(sharpness: Array, parts: Sequence[Part]) -> list[tuple[float, bool]]:
    """For each boundary in a phase, in order: its share of the phase, and whether there is a clear turn."""
    shares, left, chosen = np.linspace(0, 1, len(sharpness)), sharpness.astype(float), []
    left[:_LEG] = left[-_LEG:] = -1
    for part in sorted(parts, key=lambda part: part == "any"):
        low, high = _PARTS[part]
        point = int(np.where((low <= shares) & (shares <= high), left, -2).argmax())
        chosen.append((float(shares[point]), bool(left[point] > _CLEAR)))
        left[max(0, point - _LEG) : point + _LEG + 1] = -1
    return sorted(chosen)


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
