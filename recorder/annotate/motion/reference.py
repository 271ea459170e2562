"""What a task's episodes usually do, learnt from a few of them, so that its cost does not grow with their number."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from recorder.annotate.motion.joints import Joints, fit_scale, smoothed
from recorder.annotate.motion.quaternions import Quaternions
from recorder.annotate.motion.route import fit_route
from recorder.annotate.motion.stages import find_cuts
from recorder.annotate.motion.trajectory import Trajectory, pace_of
from recorder.dataset.edit.subtask_columns import marks_in
from recorder.dataset.quality.angles import Angles
from recorder.dataset.quality.measure import measure
from recorder.dataset.read.dataset import Episode
from recorder.meta.format.arrays import Array
from recorder.meta.labels import Span
from recorder.meta.ledger.measures import Measures

MOST_EPISODES = 12


class Examples:
    """The episodes that a task's reference is made from, and the names of its subtasks."""

    def __init__(self, joints: Joints, episodes: Sequence[Episode], names: Sequence[str]) -> None:
        self.joints, self.episodes = joints, _spread(episodes)
        marks = {episode: marks_in(episode) for episode in episodes}
        in_use = [spans if _divides(spans, len(e)) else _named_earlier(e) for e, spans in marks.items()]
        self.names = list(names) or _usual_names(in_use)
        alike = [episode for episode, spans in marks.items() if spans and _names(spans) == self.names]
        self.marked = {episode: marks[episode] for episode in _spread(alike)}

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(repr((self.names, list(self.marked.values()), self.joints.hand.tolist())).encode())
        for episode in (*self.episodes, *self.marked):
            for values in self.joints.read(episode).values():
                digest.update(values.tobytes())
        return digest.hexdigest()


class Reference:
    def __init__(self, examples: Examples) -> None:
        joints = self._joints = examples.joints
        self.peers: dict[str, Measures] = {}
        takes = []
        for episode in examples.episodes:
            columns = joints.read(episode)
            self.peers[episode.id] = measure(episode.task, episode.seconds, columns, joints.groups, {})
            takes.append(joints.values(columns))
        self._angles, self._quaternions = Angles(takes), Quaternions(takes)
        takes = list(map(self._without_leaps, takes))
        self.scale = fit_scale(joints, takes)
        self._pace = pace_of([self.scale.pose(smoothed(values, joints.fps)) for values in takes])
        tracks = [track for track in map(self.track, takes) if track.length > 1]
        self.route = fit_route(tracks, joints.fps) if tracks else None
        self.moving_rows = float(np.median([track.length for track in tracks] or [0]))
        self.cuts = self._cuts(examples)
        self.names = examples.names or _numbered(len(self.cuts) + 1)

    def values(self, columns: dict[str, Array]) -> Array:
        return self._without_leaps(self._joints.values(columns))

    def track(self, values: Array) -> Trajectory:
        fps = self._joints.fps
        return Trajectory.of(self.scale.pose(smoothed(values, fps)), self.scale.grips, self._pace, fps)

    def _without_leaps(self, values: Array) -> Array:
        return self._quaternions.unflipped(self._angles.unwrapped(values))

    def _cuts(self, examples: Examples) -> list[float]:
        """Where people put them, if they marked any episode with these names."""
        if self.route is None:
            return []
        marked = []
        for episode, spans in examples.marked.items():
            track = self.track(self.values(self._joints.read(episode)))
            if track.length > 1:
                marked.append(self.route.follow(track).progress[[span.start for span in spans[1:]]])
        if marked:
            return [float(cut) for cut in np.median(marked, axis=0)]
        return find_cuts(self.route, self.scale.hands, self._joints.fps, len(examples.names) or None)


def _spread(episodes: Sequence[Episode]) -> list[Episode]:
    """From all over the dataset, and mostly the same ones when it has grown."""
    return sorted(episodes, key=lambda episode: (episode.index + 1) * 0.6180339887 % 1)[:MOST_EPISODES]


def _names(spans: Sequence[Span]) -> list[str]:
    return [span.name for span in spans]


def _usual_names(episodes: Sequence[Sequence[Span]]) -> list[str]:
    counts = Counter(tuple(_names(spans)) for spans in episodes if spans)
    return list(max(counts, key=lambda names: (counts[names], len(names)), default=()))


def _numbered(count: int) -> list[str]:
    return [f"subtask {number + 1}" for number in range(count)]


def _named_earlier(episode: Episode) -> list[Span]:
    spans = episode.labels.auto.subtasks if episode.labels.auto else []
    return [] if _names(spans) == _numbered(len(spans)) else spans


def _divides(spans: Sequence[Span], length: int) -> bool:
    """A mark on one moment of one episode says nothing of how the task is divided."""
    return len(spans) > 1 and sum(span.end - span.start for span in spans) > length / 2
