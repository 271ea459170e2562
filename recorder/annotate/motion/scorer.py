"""The default scorer: progress, subtasks, idle spans and flaws from the state and the action."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from math import prod

import numpy as np
from pydantic import BaseModel, JsonValue

from recorder.annotate.motion.joints import JointColumns, smoothed
from recorder.annotate.motion.naming import asked_names, names_of
from recorder.annotate.motion.reference import ReferenceEpisodes
from recorder.annotate.motion.reference_path import PathProgress
from recorder.annotate.motion.subtasks import TakeMotion
from recorder.annotate.motion.trajectory import Trajectory, active_rows
from recorder.annotate.scorer import AnnotationSettings, EpisodeScores, SignalDescriptors
from recorder.dataset.edit.subtask_columns import marks_in
from recorder.dataset.quality.measure import measure
from recorder.dataset.quality.rules import judge
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.meta.labels import Automatic, Span, spans_within

SIGNAL = "progress"

_PROBLEM = 0.2  # less than a fault, since it may concern a few pixels
_FAULT = 0.5  # the share of quality that one fault costs
_FAILED = 0.9
_UNUSUAL = 0.1
_SHORTEST_REPORTED_S = 0.5
_FINISHED = 0.9
_DEVIATES, _LEAST_DEVIATION = 1.6, 0.1  # a flaw starts at 1.6 * max(usual deviation, 0.1)
_SLOW = 1.5


class MotionFindings(BaseModel):
    subtasks: list[Span]
    misfit: str = ""
    asked: list[str] = []
    overrules: bool = False  # whether this run was given the names
    idle: list[Span]
    flaws: dict[str, float]  # the share of quality that each reason costs
    unusual: float = 0  # the share that small differences from the other takes cost, which get no reason


class MotionScorer:
    def __init__(self, dataset: Dataset, settings: AnnotationSettings) -> None:
        knows_names = settings.is_update and asked_names(dataset)  # after a merge, each task has its own
        self._joints, self._names = JointColumns(dataset), [] if knows_names else settings.subtasks
        self._candidates: dict[str, list[Episode]] = defaultdict(list)
        for episode in filter(is_reference_episode, dataset):
            self._candidates[episode.task].append(episode)
        every = [episode for episodes in self._candidates.values() for episode in episodes]
        self._all_tasks = ReferenceEpisodes(self._joints, every, self._names) if len(self._candidates) > 1 else None
        self._examples: dict[str, ReferenceEpisodes] = {}

    def describe(self) -> SignalDescriptors:
        description = "How far the robot has come along the usual motion of its task. Automatic."
        return {SIGNAL: {"description": description, "greater_is_better": True, "bounds": [0.0, 1.0]}}

    def fingerprint(self, episode: Episode) -> str:
        return f"{self._joints.fps:g}-{bool(self._names)}-{self._examples_for(episode).digest}"

    def score(self, episode: Episode) -> EpisodeScores:
        if not len(episode):
            return EpisodeScores({SIGNAL: np.zeros(0, np.float32)})
        joints, rows, fps = self._joints, len(episode), self._joints.fps
        examples = self._examples_for(episode)
        reference, columns = examples.reference, joints.read(episode)
        values = reference.values(columns)
        track = reference.track(values)
        measures = measure(episode.task, episode.seconds, columns, joints.groups, {})
        peers = [peer for name, peer in reference.peers.items() if name != episode.id]
        flaws = dict.fromkeys(judge(measures, peers), _FAULT)
        unusual = 0.0
        if reference.ref_path is not None and track.length > 1:
            followed = reference.ref_path.follow(track)
            progress = followed.progress
            subtasks, misfit = reference.subtasks.label(TakeMotion(track, progress))
            flaws |= _flaws(followed, track, reference.moving_rows, reference.ref_path.deviation)
            unusual = _unusual(followed, track, reference.moving_rows)
        else:
            progress, flaws = np.zeros(rows), {"never moved": 1.0} | flaws
            subtasks, misfit = [], "no motion" if examples.names else ""
        active = active_rows(track, smoothed(values, fps) / reference.scale.units)
        idle = spans_within([Span(start=0, end=active.start), Span(start=active.stop, end=rows)], range(rows))
        flaws = {reason: round(cost, 4) for reason, cost in flaws.items()}
        findings = MotionFindings(
            subtasks=subtasks,
            misfit=misfit,
            asked=examples.asked,
            overrules=bool(self._names),
            idle=idle,
            flaws=flaws,
            unusual=unusual,
        )
        return EpisodeScores({SIGNAL: progress.astype(np.float32)}, findings.model_dump())

    def _examples_for(self, episode: Episode) -> ReferenceEpisodes:
        candidates = self._candidates.get(episode.task, [episode])
        examples = self._examples.get(episode.task) or ReferenceEpisodes(
            self._joints, candidates, self._names, self._all_tasks
        )
        if len(candidates) > 1:  # otherwise a dataset with a task for each episode would fill the memory
            self._examples[episode.task] = examples
        return examples


def automatic_labels(episode: Episode, findings: Mapping[str, JsonValue]) -> Automatic:
    """Adds the problems and warnings from the recording, such as a frozen camera, to the scorer's findings."""
    found = MotionFindings.model_validate(findings)
    flaws = (
        dict.fromkeys(episode.record.problems, _PROBLEM) | dict.fromkeys(episode.record.warnings, _FAULT) | found.flaws
    )
    if episode.labels.success is False:
        flaws["marked as a failure"] = _FAILED
    quality = round(prod(1 - cost for cost in (*flaws.values(), found.unusual)), 4)
    reasons = sorted(flaws, key=lambda reason: -flaws[reason])
    earlier = episode.labels.auto
    overruled = names_of(marks_in(episode)) if found.overrules or not earlier else earlier.overruled
    return Automatic(
        subtasks=found.subtasks,
        misfit=found.misfit,
        asked=found.asked,
        overruled=overruled,
        idle=found.idle,
        quality=quality,
        reasons=reasons,
    )


def is_reference_episode(episode: Episode) -> bool:
    """Whether the task's reference may be fitted to this episode."""
    return episode.reason is None and episode.labels.success is not False and len(episode) > 0


def _unusual(followed: PathProgress, track: Trajectory, usual_rows: float) -> float:
    """Ranks the takes that have no flaw: those nearest to the usual path and pace come first."""
    apart = followed.deviation + abs(np.log(track.length / usual_rows)) / 2
    return float(_UNUSUAL * np.tanh(apart))


def _flaws(followed: PathProgress, track: Trajectory, usual_rows: float, usual_deviation: float) -> dict[str, float]:
    fps, paused = track.fps, sum(end - start for start, end in track.pauses)
    deviates = followed.deviation / max(usual_deviation, _LEAST_DEVIATION)
    slow = (track.length - followed.repeated) / usual_rows
    flaws = {}
    if followed.progress[-1] < _FINISHED:
        flaws[f"stopped at {followed.progress[-1]:.0%}"] = max(_FAULT, 1 - followed.progress[-1])
    if followed.repeated >= _SHORTEST_REPORTED_S * fps:
        flaws[f"went back for {followed.repeated / fps:.1f} s"] = min(_FAULT, 1.5 * followed.repeated / track.length)
    if paused >= _SHORTEST_REPORTED_S * fps:
        flaws[f"paused for {paused / fps:.1f} s"] = _FAULT * paused / (paused + track.length)
    if deviates > _DEVIATES:
        flaws["moved unlike the others"] = min(_FAULT, 1 - 1 / deviates)
    if slow > _SLOW:
        flaws[f"took {slow:.1f} times as long as usual"] = _FAULT * (1 - 1 / slow)
    return flaws
