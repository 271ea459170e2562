"""An episode's poses, and which of its rows are motion and which are pauses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recorder.annotate.motion.joints import velocity
from recorder.meta.format.arrays import Array, runs

SHORTEST_PAUSE_S = 0.4
_SHORTEST_HALT_S = 0.15
_STILL, _HALTED = 0.08, 0.04  # shares of the typical speed
_CREEP_S, _CREEP = 0.5, 0.012  # slow motion: 1.2% of the range in the 0.5 s both before and after a row
_SMALLEST_MOVE, _START_NOISE = 0.02, 0.04  # shares of the range; smaller motion is noise
_IDLE_BAND, _IDLE_MARGIN_S = 0.15, 0.2


@dataclass(frozen=True)
class PosePath:
    """Poses at equal steps of time, with the pauses left out."""

    poses: Array
    headings: Array  # directions of motion: length near 1 when fast, shorter when slow
    is_gripper: Array  # for each value of a pose

    def __len__(self) -> int:
        return len(self.poses)

    def minus(self, offset: Array) -> PosePath:
        return PosePath(self.poses - offset, self.headings, self.is_gripper)


class Trajectory:
    def __init__(self, poses: Array, is_gripper: Array, usual_speed: float, fps: float) -> None:
        self.poses, self.is_gripper, self.usual_speed, self.fps = poses, is_gripper, usual_speed, fps
        self.velocities = velocity(poses)
        rows, reach = np.arange(len(poses)), max(1, round(_CREEP_S * fps))
        before, after = (poses[np.clip(rows + step, 0, len(rows) - 1)] - poses for step in (-reach, reach))
        creeps = np.minimum(np.linalg.norm(before, axis=1), np.linalg.norm(after, axis=1)) > _CREEP
        moving = creeps | (np.linalg.norm(self.velocities, axis=1) > _STILL * usual_speed)
        for start, end in runs(~moving):
            moving[start:end] = start > 0 and end < len(rows) and end - start < SHORTEST_PAUSE_S * fps
        for start, end in runs(moving):
            moving[start:end] = np.linalg.norm(np.ptp(poses[start:end], axis=0)) > _SMALLEST_MOVE
        self.moving: Array = moving & _has_left(poses, fps) & _has_left(poses[::-1], fps)[::-1]

    @property
    def clock(self) -> Array:
        """For each row, the number of moving rows before it."""
        return np.asarray(np.maximum(np.cumsum(self.moving) - 1, 0))

    @property
    def length(self) -> int:
        return int(self.moving.sum())

    @property
    def pauses(self) -> list[tuple[int, int]]:
        return [(start, end) for start, end in runs(~self.moving) if start > 0 and end < len(self.moving)]

    def waiting(self) -> Array:
        """True for rows in a pause, or in a short halt within the motion, such as while a binary gripper closes."""
        waiting: Array = ~self.moving
        for start, end in runs(np.linalg.norm(self.velocities, axis=1) < _HALTED * self.usual_speed):
            waiting[start:end] |= end - start >= _SHORTEST_HALT_S * self.fps
        return waiting

    def ticks(self, step: float, most: int) -> Array:
        """Values of `clock` that are about `step` apart."""
        return np.linspace(0, self.length - 1, int(np.clip(round(self.length / step), 2, most)))

    def path(self, ticks: Array) -> PosePath:
        rows = np.flatnonzero(self.moving)[ticks.round().astype(int)]
        speeds = np.linalg.norm(self.velocities[rows], axis=1, keepdims=True)
        return PosePath(self.poses[rows], self.velocities[rows] / (speeds + self.usual_speed / 4), self.is_gripper)


def _has_left(poses: Array, fps: float) -> Array:
    """For each row, whether the robot has left its first pose."""
    away = np.linalg.norm(poses - poses[0], axis=1) > _START_NOISE
    return np.asarray(np.arange(len(poses)) >= away.argmax() - _IDLE_MARGIN_S * fps)


def typical_speed(takes: Sequence[Array]) -> float:
    """The mean speed weighted by distance, so that standing still hardly changes it."""
    speeds = [np.linalg.norm(velocity(poses), axis=1) for poses in takes]
    return float(np.median([float((each**2).sum() / each.sum()) for each in speeds if each.any()] or [1.0]))


def active_rows(track: Trajectory, every_value: Array) -> range:
    """The rows from the first motion to the last. Values outside the pose count too, such as a base command."""
    from_first, from_last = ((np.abs(every_value - every_value[row]) > _IDLE_BAND).any(axis=1) for row in (0, -1))
    begun, unfinished = np.flatnonzero(track.moving | from_first), np.flatnonzero(track.moving | from_last)
    if not len(begun) or not len(unfinished):
        return range(0)
    margin = int(np.ceil(_IDLE_MARGIN_S * track.fps))
    return range(max(0, int(begun[0]) - margin), min(len(every_value), int(unfinished[-1]) + 1 + margin))
