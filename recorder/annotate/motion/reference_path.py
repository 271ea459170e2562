"""Fits the typical path of a task's episodes, and measures an episode's progress along that path."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from recorder.annotate.motion.time_warp import Alignment, TimeWarp
from recorder.annotate.motion.trajectory import PosePath, Trajectory
from recorder.meta.format.arrays import Array

_STEP_S = 1 / 15
_MOST_POINTS, _MOST_STEPS = 600, 1500  # the product of the two limits the memory of a time warp
_COARSE_POINTS, _COARSE_UNFINISHED_COST = 32, 1.0
_EXTRA_MOTION = 0.2  # cost relative to missing motion; low, so that a take without a retry is the most typical
_NEAR_END, _LONG_TAIL = 0.8, 0.3
_UNFINISHED_COST, _UNFINISHED_COST_PER_DEVIATION = 0.2, 1.2
_PROHIBITIVE_COST = 1e6
_ROUNDS = 2
_PACE_WINDOW = 5
_MOST_RETRY_SHARE = 0.05  # an episode that spends a larger share of its time on retries does not shape the path


@dataclass(frozen=True)
class PathProgress:
    progress: Array  # for each row
    deviation: float  # mean distance from the reference path, without retries
    repeated: int  # rows spent on retries


@dataclass(frozen=True)
class ReferencePath:
    path: PosePath
    step: float  # rows of motion between two points
    deviation: float  # of the median episode

    def follow(self, track: Trajectory) -> PathProgress:
        ticks = track.ticks(self.step, _MOST_STEPS)
        match = self.match(track.path(ticks))
        reached = match.reached
        # Smoothed, so that a slow episode's progress rises evenly and not in steps.
        smoothed = np.convolve(np.pad(reached, 1, "reflect", reflect_type="odd"), [0.25, 0.5, 0.25], "valid")
        progress = np.interp(track.clock, ticks, smoothed / (len(self.path) - 1))
        progress[: int(track.moving.argmax()) + 1] = 0
        retried = match.points > reached
        return PathProgress(progress, float(match.deviations[~retried].mean()), round(retried.mean() * track.length))

    def match(self, path: PosePath) -> Alignment:
        """Aligns twice, to remove a constant offset such as another calibration or another operator's posture."""
        unfinished_cost = _UNFINISHED_COST + _UNFINISHED_COST_PER_DEVIATION * self.deviation
        points = TimeWarp(path, self.path, unfinished_cost).match().points
        path = path.minus(np.median(path.poses - self.path.poses[points], axis=0))
        return TimeWarp(path, self.path, unfinished_cost).match()


def fit_reference_path(tracks: Sequence[Trajectory], fps: float) -> ReferencePath:
    """Starts from the most typical trajectory, and moves it to the median of all. Each must have some motion."""
    model = _most_typical(tracks)
    step = max(1, _STEP_S * fps, model.length / _MOST_POINTS)
    reference = ReferencePath(model.path(model.ticks(step, _MOST_POINTS)), step, deviation=1.0)
    paths = [track.path(track.ticks(step, _MOST_STEPS)) for track in tracks]
    for _ in range(_ROUNDS):
        matches = [reference.match(path) for path in paths]
        retries = [(match.points > match.reached).mean() for match in matches]
        clean = [number for number, share in enumerate(retries) if share <= min(retries) + _MOST_RETRY_SHARE]
        steps = np.array([_arrival_steps(matches[number], len(reference.path)) for number in clean])
        passed = list(zip((paths[number] for number in clean), steps[:, _at_usual_pace(steps)], strict=True))
        each = np.array([path.poses[at] for path, at in passed])
        poses = np.median(each - np.median(each - each.mean(axis=0), axis=1, keepdims=True), axis=0)
        headings = np.median([path.headings[at] for path, at in passed], axis=0)
        deviation = float(np.quantile([match.deviations.mean() for match in matches], 0.5, method="higher"))
        reference = ReferencePath(PosePath(poses, headings, model.is_gripper), step, deviation)
    return reference


def _arrival_steps(match: Alignment, points: int) -> Array:
    """For each point of the reference, the step after which the episode never falls behind that point."""
    return np.asarray(np.minimum(np.searchsorted(match.reached, np.arange(points)), len(match.points) - 1))


def _at_usual_pace(steps: Array) -> Array:
    """Picks points that are evenly spaced in the median episode's time, not only in the starting episode's."""
    spent = cv2.blur(np.diff(steps).astype(float), (_PACE_WINDOW, 1))
    usual = np.median(spent / np.maximum(spent.mean(axis=1, keepdims=True), 1e-9), axis=0)
    times = np.concatenate([[0], (usual + 0.01).cumsum()])
    points = int(np.clip(np.median(steps[:, -1]) + 1, len(times) / 2 + 1, min(2 * len(times), _MOST_POINTS)))
    return np.asarray(np.interp(np.linspace(0, times[-1], points), times, np.arange(len(times))).round(), int)


def _most_typical(tracks: Sequence[Trajectory]) -> Trajectory:
    """Compares coarse paths, sampled by distance. Sampled by time, the fastest take would always look simplest."""
    distances = [np.linalg.norm(track.velocities[track.moving], axis=1).cumsum() for track in tracks]
    spacing, coarse_paths = np.median([distance[-1] for distance in distances]) / _COARSE_POINTS, []
    for track, distance in zip(tracks, distances, strict=True):
        marks = np.linspace(0, distance[-1], int(np.clip(distance[-1] / spacing, 2, 3 * _COARSE_POINTS)))
        coarse = track.path(np.interp(marks, distance, np.arange(len(distance))))
        coarse_paths.append(coarse.minus(coarse.poses.mean(axis=0)))

    def cost(model: PosePath) -> float:
        others = (path for path in coarse_paths if path is not model)
        return sum(TimeWarp(path, model, _COARSE_UNFINISHED_COST, _EXTRA_MOTION).cost for path in others)

    ranked = sorted(range(len(tracks)), key=lambda number: cost(coarse_paths[number]))
    return tracks[next((number for number in ranked if not _ends_early(coarse_paths[number], coarse_paths)), ranked[0])]


def _ends_early(model: PosePath, paths: Sequence[PosePath]) -> bool:
    """Whether most `paths` continue well past the end of `model`."""
    others = (path for path in paths if path is not model)
    reached = (np.maximum.accumulate(TimeWarp(path, model, _PROHIBITIVE_COST).match().points) for path in others)
    tails = [float((points >= _NEAR_END * len(model)).mean()) for points in reached]
    return bool(np.median(tails or [0.0]) > _LONG_TAIL)
