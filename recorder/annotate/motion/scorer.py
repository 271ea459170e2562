"""The default annotation, which goes by the state and the action alone."""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise

import numpy as np

from recorder.annotate.motion.joints import Joints, smoothed
from recorder.annotate.motion.reference import Examples, Reference
from recorder.annotate.motion.route import Course
from recorder.annotate.motion.stages import first_rows
from recorder.annotate.motion.trajectory import Trajectory, busy_rows
from recorder.annotate.rank import FAULT, MotionFindings
from recorder.annotate.scorer import Result, Signals
from recorder.annotate.settings import Settings
from recorder.dataset.quality.measure import measure
from recorder.dataset.quality.rules import judge
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.meta.labels import Span, spans_within

SIGNAL = "progress"

_WORTH_TELLING_S = 0.5
_FINISHED = 0.9
_STRAYS, _LEAST_MISFIT = 1.6, 0.1  # times the usual misfit, which counts as at least this
_SLOW = 1.5


class MotionScorer:
    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        self._joints, self._names = Joints(dataset), settings.subtasks
        self._good: dict[str, list[Episode]] = defaultdict(list)
        for episode in filter(is_example, dataset):
            self._good[episode.task].append(episode)
        self._examples: dict[str, Examples] = {}
        self._references: dict[Examples, Reference] = {}

    def describe(self) -> Signals:
        description = "How far the robot has come along the usual motion of its task. Automatic."
        return {SIGNAL: {"description": description, "greater_is_better": True, "bounds": [0.0, 1.0]}}

    def stamp(self, episode: Episode) -> str:
        return f"{self._joints.fps:g}-{self._examples_for(episode).digest}"

    def score(self, episode: Episode) -> Result:
        if not len(episode):
            return Result({SIGNAL: np.zeros(0, np.float32)})
        joints, rows, fps = self._joints, len(episode), self._joints.fps
        reference, columns = self._reference_for(episode), joints.read(episode)
        values = reference.values(columns)
        track = reference.track(values)
        measures = measure(episode.task, episode.seconds, columns, joints.groups, {})
        peers = [peer for name, peer in reference.peers.items() if name != episode.id]
        flaws = dict.fromkeys(judge(measures, peers), FAULT)
        if reference.route is not None and track.length > 1:
            course = reference.route.follow(track)
            progress, starts = course.progress, first_rows(reference.cuts, course.progress, track, fps)
            flaws |= _flaws(course, track, reference, reference.route.misfit, fps)
        else:
            progress, starts, flaws = np.zeros(rows), [], {"never moved": 1.0} | flaws
        edges = zip(reference.names, pairwise([0, *starts, rows]), strict=False)
        subtasks = [Span(start=start, end=end, name=name) for name, (start, end) in edges]
        busy = busy_rows(track, smoothed(values, fps) / reference.scale.units, fps)
        idle = spans_within([Span(start=0, end=busy.start), Span(start=busy.stop, end=rows)], range(rows))
        findings = MotionFindings(
            subtasks=subtasks, idle=idle, flaws={why: round(cost, 4) for why, cost in flaws.items()}
        )
        return Result({SIGNAL: progress.astype(np.float32)}, findings.model_dump())

    def _examples_for(self, episode: Episode) -> Examples:
        if episode.task not in self._good:
            return Examples(self._joints, [episode], self._names)
        if episode.task not in self._examples:
            self._examples[episode.task] = Examples(self._joints, self._good[episode.task], self._names)
        return self._examples[episode.task]

    def _reference_for(self, episode: Episode) -> Reference:
        examples = self._examples_for(episode)
        reference = self._references.get(examples) or Reference(examples)
        if len(self._good.get(episode.task, ())) > 1:
            self._references[examples] = reference
        return reference


def is_example(episode: Episode) -> bool:
    """Whether it may shape its task's reference."""
    return episode.reason is None and episode.labels.success is not False and len(episode) > 0


def _flaws(
    course: Course, track: Trajectory, reference: Reference, usual_misfit: float, fps: float
) -> dict[str, float]:
    paused = sum(end - start for start, end in track.pauses)
    strays = course.misfit / max(usual_misfit, _LEAST_MISFIT)
    slow = (track.length - course.repeated) / reference.moving_rows
    flaws = {}
    if course.progress[-1] < _FINISHED:
        flaws[f"stopped at {course.progress[-1]:.0%}"] = max(FAULT, 1 - course.progress[-1])
    if course.repeated >= _WORTH_TELLING_S * fps:
        flaws[f"went back for {course.repeated / fps:.1f} s"] = min(FAULT, 1.5 * course.repeated / track.length)
    if paused >= _WORTH_TELLING_S * fps:
        flaws[f"paused for {paused / fps:.1f} s"] = FAULT * paused / (paused + track.length)
    if strays > _STRAYS:
        flaws["moved unlike the others"] = min(FAULT, 1 - 1 / strays)
    if slow > _SLOW:
        flaws[f"took {slow:.1f} times as long as usual"] = FAULT * (1 - 1 / slow)
    return flaws
