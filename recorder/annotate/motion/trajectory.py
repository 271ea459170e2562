"""An episode's motion without its pauses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recorder.annotate.motion.joints import velocity
from recorder.meta.format.arrays import Array, runs

SHORTEST_PAUSE_S = 0.4
_SHORTEST_HALT_S = 0.15
_STILL, _HALTED = 0.08, 0.04  # of the pace
_CREEP_S, _CREEP = 0.5, 0.012  # slow motion covers this much of the range, both before and after a moment
_TWITCH, _FIDGET = 0.02, 0.04  # of the range
_IDLE_BAND, _IDLE_MARGIN_S = 0.15, 0.2


@dataclass(frozen=True)
class PosePath:
    """Poses at even steps of moving time."""

    poses: Array
    headings: Array  # of length 1 at speed, and shorter when slow
    grips: Array  # whether each value of a pose is of a hand

    def __len__(self) -> int:
        return len(self.poses)

    def less(self, offset: Array) -> PosePath:
        return PosePath(self.poses - offset, self.headings, self.grips)


@dataclass(frozen=True)
class Trajectory:
    poses: Array
    velocities: Array
    moving: Array
    pace: float
    grips: Array

    @classmethod
    def of(cls, poses: Array, grips: Array, pace: float, fps: float) -> Trajectory:
        velocities, rows, reach = velocity(poses), np.arange(len(poses)), max(1, round(_CREEP_S * fps))
        before, after = (poses[np.clip(rows + step, 0, len(rows) - 1)] - poses for step in (-reach, reach))
        creeps = np.minimum(np.linalg.norm(before, axis=1), np.linalg.norm(after, axis=1)) > _CREEP
        moving = creeps | (np.linalg.norm(velocities, axis=1) > _STILL * pace)
        for start, end in runs(~moving):
            moving[start:end] = start > 0 and end < len(rows) and end - start < SHORTEST_PAUSE_S * fps
        for start, end in runs(moving):
            moving[start:end] = np.linalg.norm(np.ptp(poses[start:end], axis=0)) > _TWITCH
        moving &= _has_left(poses, fps) & _has_left(poses[::-1], fps)[::-1]
        return cls(poses, velocities, moving, pace, grips)

    @property
    def clock(self) -> Array:
        """For each row, how many rows of motion lie behind it."""
        return np.asarray(np.maximum(np.cumsum(self.moving) - 1, 0))

    @property
    def length(self) -> int:
        return int(self.moving.sum())

    @property
    def pauses(self) -> list[tuple[int, int]]:
        return [(start, end) for start, end in runs(~self.moving) if start > 0 and end < len(self.moving)]

    def waiting(self, fps: float) -> Array:
        """For each row: in a pause, or in a halt that belongs to the motion, as while a binary gripper closes."""
        waiting: Array = ~self.moving
        for start, end in runs(np.linalg.norm(self.velocities, axis=1) < _HALTED * self.pace):
            waiting[start:end] |= end - start >= _SHORTEST_HALT_S * fps
        return waiting

    def ticks(self, step: float, most: int) -> Array:
        """Readings of the clock, about `step` apart."""
        return np.linspace(0, self.length - 1, int(np.clip(round(self.length / step), 2, most)))

    def path(self, ticks: Array) -> PosePath:
        rows = np.flatnonzero(self.moving)[ticks.round().astype(int)]
        speeds = np.linalg.norm(self.velocities[rows], axis=1, keepdims=True)
        return PosePath(self.poses[rows], self.velocities[rows] / (speeds + self.pace / 4), self.grips)


def _has_left(poses: Array, fps: float) -> Array:
    """False while it only fidgets about its first pose."""
    away = np.linalg.norm(poses - poses[0], axis=1) > _FIDGET
    return np.asarray(np.arange(len(poses)) >= away.argmax() - _IDLE_MARGIN_S * fps)


def pace_of(takes: Sequence[Array]) -> float:
    """The speed at which the usual stretch of the way is covered, which time spent standing hardly changes."""
    speeds = [np.linalg.norm(velocity(poses), axis=1) for poses in takes]
    return float(np.median([(each**2).sum() / each.sum() for each in speeds if each.any()] or [1.0]))


def busy_rows(track: Trajectory, every_value: Array, fps: float) -> range:
    """From the first motion to the last. Values that are no part of the pose count too, such as a base's command."""
    from_first, from_last = ((np.abs(every_value - every_value[row]) > _IDLE_BAND).any(axis=1) for row in (0, -1))
    begun, unfinished = np.flatnonzero(track.moving | from_first), np.flatnonzero(track.moving | from_last)
    if not len(begun) or not len(unfinished):
        return range(0)
    margin = int(np.ceil(_IDLE_MARGIN_S * fps))
    return range(max(0, begun[0] - margin), min(len(every_value), unfinished[-1] + 1 + margin))
