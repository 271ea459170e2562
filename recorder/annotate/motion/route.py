"""The way that a task's episodes usually go, and how far along it an episode is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from recorder.annotate.motion.trajectory import PosePath, Trajectory
from recorder.annotate.motion.warp import Match, Warp
from recorder.meta.format.arrays import Array

_STEP_S = 1 / 15
_MOST_PLACES, _MOST_STEPS = 600, 1500  # of a route and of a path; their product bounds the memory
_SKETCH_PLACES, _SKETCH_UNDONE = 32, 1.0
_EXTRA_MOTION = 0.2  # its price against missing motion, so that a take without a retry becomes the model
_NEAR_END, _LONG_TAIL = 0.8, 0.3
_UNDONE, _UNDONE_PER_MISFIT = 0.2, 1.2
_NEVER = 1e6
_ROUNDS = 2
_PACE_PLACES = 5
_SMOOTH = 0.05  # of its time that an episode may spend going back, and still shape the route


@dataclass(frozen=True)
class Course:
    """Of one episode along a route."""

    progress: Array  # for each row
    misfit: float  # of the motion that lasts
    repeated: int  # rows of motion that was undone or done again


@dataclass(frozen=True)
class Route:
    path: PosePath
    step: float  # rows of motion from one place to the next
    misfit: float  # of the usual episode

    def follow(self, track: Trajectory) -> Course:
        ticks = track.ticks(self.step, _MOST_STEPS)
        match = self.match(track.path(ticks))
        lasting = match.lasting
        # So that a slow episode climbs evenly, and not in stairs.
        soft = np.convolve(np.pad(lasting, 1, "reflect", reflect_type="odd"), [0.25, 0.5, 0.25], "valid")
        progress = np.interp(track.clock, ticks, soft / (len(self.path) - 1))
        progress[: int(track.moving.argmax()) + 1] = 0
        undone = match.places > lasting
        return Course(progress, float(match.misfits[~undone].mean()), round(undone.mean() * track.length))

    def match(self, path: PosePath) -> Match:
        """Without the episode's constant offset, such as from another calibration or another operator's hand."""
        undone = _UNDONE + _UNDONE_PER_MISFIT * self.misfit
        places = Warp(path, self.path, undone).match().places
        path = path.less(np.median(path.poses - self.path.poses[places], axis=0))
        return Warp(path, self.path, undone).match()


def fit_route(tracks: Sequence[Trajectory], fps: float) -> Route:
    """The most typical of these, moved to the middle of them all. Each must have some motion."""
    model = _most_typical(tracks)
    step = max(1, _STEP_S * fps, model.length / _MOST_PLACES)
    ticks = model.ticks(step, _MOST_PLACES)
    route = Route(model.path(ticks), step, misfit=1.0)
    paths = [track.path(track.ticks(route.step, _MOST_STEPS)) for track in tracks]
    for _ in range(_ROUNDS):
        matches = [route.match(path) for path in paths]
        retries = [(match.places > match.lasting).mean() for match in matches]
        smooth = [number for number, share in enumerate(retries) if share <= min(retries) + _SMOOTH]
        steps = np.array([_passing(matches[number], len(route.path)) for number in smooth])
        passed = list(zip((paths[number] for number in smooth), steps[:, _at_usual_pace(steps)], strict=True))
        each = np.array([path.poses[at] for path, at in passed])
        poses = np.median(each - np.median(each - each.mean(axis=0), axis=1, keepdims=True), axis=0)
        headings = np.median([path.headings[at] for path, at in passed], axis=0)
        misfit = float(np.quantile([match.misfits.mean() for match in matches], 0.5, method="higher"))
        route = Route(PosePath(poses, headings, model.grips), route.step, misfit)
    return route


def _passing(match: Match, places: int) -> Array:
    """For each place, the step at which it is reached for good."""
    steps: Array = np.minimum(np.searchsorted(match.lasting, np.arange(places)), len(match.places) - 1)
    return steps


def _at_usual_pace(steps: Array) -> Array:
    """Places that lie equally far apart in the usual episode's time, and not just in the model's."""
    spent = cv2.blur(np.diff(steps).astype(float), (_PACE_PLACES, 1))
    usual = np.median(spent / np.maximum(spent.mean(axis=1, keepdims=True), 1e-9), axis=0)
    times = np.concatenate([[0], (usual + 0.01).cumsum()])
    places = int(np.clip(np.median(steps[:, -1]) + 1, len(times) / 2 + 1, min(2 * len(times), _MOST_PLACES)))
    return np.interp(np.linspace(0, times[-1], places), times, np.arange(len(times))).round().astype(int)


def _most_typical(tracks: Sequence[Trajectory]) -> Trajectory:
    """Sketches are spaced by distance and not by time, or the quickest take would seem to have the least to it."""
    ways = [np.linalg.norm(track.velocities[track.moving], axis=1).cumsum() for track in tracks]
    spacing, sketches = np.median([way[-1] for way in ways]) / _SKETCH_PLACES, []
    for track, way in zip(tracks, ways, strict=True):
        marks = np.linspace(0, way[-1], int(np.clip(way[-1] / spacing, 2, 3 * _SKETCH_PLACES)))
        sketch = track.path(np.interp(marks, way, np.arange(len(way))))
        sketches.append(sketch.less(sketch.poses.mean(axis=0)))
    costs = [
        sum(Warp(other, sketch, _SKETCH_UNDONE, _EXTRA_MOTION).cost for other in sketches if other is not sketch)
        for sketch in sketches
    ]
    ranked = sorted(range(len(costs)), key=costs.__getitem__)
    return tracks[next((number for number in ranked if not _ends_early(sketches[number], sketches)), ranked[0])]


def _ends_early(model: PosePath, paths: Sequence[PosePath]) -> bool:
    """Whether most takes go on well after its end."""
    reached = (np.maximum.accumulate(Warp(path, model, _NEVER).match().places) for path in paths if path is not model)
    return bool(np.median([(places >= _NEAR_END * len(model)).mean() for places in reached] or [0]) > _LONG_TAIL)
