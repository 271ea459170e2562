"""A task's typical motion. It is fitted to a few episodes, so the cost does not grow with the dataset."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from recorder.annotate.motion.joints import JointColumns, fit_scale, smoothed
from recorder.annotate.motion.quaternions import Quaternions
from recorder.annotate.motion.reference_path import fit_reference_path
from recorder.annotate.motion.stages import find_cuts
from recorder.annotate.motion.trajectory import Trajectory, typical_speed
from recorder.dataset.edit.subtask_columns import marks_in
from recorder.dataset.quality.angles import Angles
from recorder.dataset.quality.measure import measure
from recorder.dataset.read.dataset import Episode
from recorder.meta.format.arrays import Array
from recorder.meta.labels import Span
from recorder.meta.ledger.measures import Measures

MOST_EPISODES = 12


class ReferenceEpisodes:
    """The episodes that a task's reference is fitted to, and the task's subtask names."""

    def __init__(self, joints: JointColumns, episodes: Sequence[Episode], names: Sequence[str]) -> None:
        self.joints, self.episodes = joints, _sample(episodes)
        marks = {episode: marks_in(episode) for episode in episodes}
        in_use = [spans if _are_subtasks(spans, len(e)) else _earlier_named_subtasks(e) for e, spans in marks.items()]
        self.names = list(names) or _usual_names(in_use)
        alike = [episode for episode, spans in marks.items() if spans and _names(spans) == self.names]
        self.marked = {episode: marks[episode] for episode in _sample(alike)}

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(repr((self.names, list(self.marked.values()), self.joints.hand.tolist())).encode())
        for episode in (*self.episodes, *self.marked):
            for values in self.joints.read(episode).values():
                digest.update(values.tobytes())
        return digest.hexdigest()

    @cached_property
    def reference(self) -> TaskReference:
        return TaskReference(self)


class TaskReference:
    def __init__(self, examples: ReferenceEpisodes) -> None:
        joints = self._joints = examples.joints
        self.peers: dict[str, Measures] = {}
        takes = []
        for episode in examples.episodes:
            columns = joints.read(episode)
            self.peers[episode.id] = measure(episode.task, episode.seconds, columns, joints.groups, {})
            takes.append(joints.values(columns))
        self._angles, self._quaternions = Angles(takes), Quaternions(takes)
        takes = list(map(self._without_jumps, takes))
        self.scale = fit_scale(joints, takes)
        self._speed = typical_speed([self.scale.pose(smoothed(values, joints.fps)) for values in takes])
        tracks = [track for track in map(self.track, takes) if track.length > 1]
        self.ref_path = fit_reference_path(tracks, joints.fps) if tracks else None
        self.moving_rows = float(np.median([track.length for track in tracks] or [0]))
        self.cuts = self._cuts(examples)
        self.names = examples.names or _numbered(len(self.cuts) + 1)

    def values(self, columns: dict[str, Array]) -> Array:
        return self._without_jumps(self._joints.values(columns))

    def track(self, values: Array) -> Trajectory:
        fps = self._joints.fps
        return Trajectory(self.scale.pose(smoothed(values, fps)), self.scale.is_gripper, self._speed, fps)

    def _without_jumps(self, values: Array) -> Array:
        return self._quaternions.unflipped(self._angles.unwrapped(values))

    def _cuts(self, examples: ReferenceEpisodes) -> list[float]:
        """The progress at each subtask boundary. Boundaries that people marked win over detected ones."""
        if self.ref_path is None:
            return []
        marked = []
        for episode, spans in examples.marked.items():
            track = self.track(self.values(self._joints.read(episode)))
            if track.length > 1:
                marked.append(self.ref_path.follow(track).progress[[span.start for span in spans[1:]]])
        if marked:
            return [float(cut) for cut in np.median(marked, axis=0)]
        return find_cuts(self.ref_path, self.scale.hands, self._joints.fps, len(examples.names) or None)


def _sample(episodes: Sequence[Episode]) -> list[Episode]:
    """Samples the whole dataset evenly (golden ratio). Mostly picks the same episodes after the dataset grows."""
    return sorted(episodes, key=lambda episode: (episode.index + 1) * 0.6180339887 % 1)[:MOST_EPISODES]


def _names(spans: Sequence[Span]) -> list[str]:
    return [span.name for span in spans]


def _usual_names(episodes: Sequence[Sequence[Span]]) -> list[str]:
    counts = Counter(tuple(_names(spans)) for spans in episodes if spans)
    return list(max(counts, key=lambda names: (counts[names], len(names)), default=()))


def _numbered(count: int) -> list[str]:
    return [f"subtask {number + 1}" for number in range(count)]


def _earlier_named_subtasks(episode: Episode) -> list[Span]:
    spans = episode.labels.auto.subtasks if episode.labels.auto else []
    return [] if _names(spans) == _numbered(len(spans)) else spans


def _are_subtasks(spans: Sequence[Span], length: int) -> bool:
    """Whether the marks split the task into subtasks. A single short mark only notes an event."""
    return len(spans) > 1 and sum(span.end - span.start for span in spans) > length / 2
