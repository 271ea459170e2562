"""A task's typical motion. It is fitted to a few episodes, so the cost does not grow with the dataset."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from recorder.annotate.motion.holds import closing_as, fit_hands
from recorder.annotate.motion.joints import JointColumns, fit_scale, smoothed
from recorder.annotate.motion.naming import asked_names, names_in_use, names_of
from recorder.annotate.motion.quaternions import Quaternions
from recorder.annotate.motion.reference_path import fit_reference_path
from recorder.annotate.motion.subtasks import SubtaskModel, TakeMotion
from recorder.annotate.motion.trajectory import Trajectory, typical_speed
from recorder.dataset.edit.subtask_columns import marks_in
from recorder.dataset.quality.angles import Angles
from recorder.dataset.quality.measure import measure
from recorder.dataset.read.dataset import Episode
from recorder.meta.format.arrays import Array
from recorder.meta.ledger.measures import Measures

MOST_EPISODES = 12
_ENOUGH = 6  # episodes, to tell which way a hand closes


class ReferenceEpisodes:
    """The episodes that a task's reference is fitted to, and the task's subtask names."""

    def __init__(
        self,
        joints: JointColumns,
        episodes: Sequence[Episode],
        names: Sequence[str],
        all_tasks: ReferenceEpisodes | None = None,
    ) -> None:
        """`names` are this run's `--subtasks`. `all_tasks` stands in where a task is new, or has few episodes."""
        self.joints, self.episodes = joints, _sample(episodes)
        marks = {episode: marks_in(episode) for episode in episodes}
        is_new = not any(episode.labels.auto or spans for episode, spans in marks.items())
        self.asked: list[str] = list(
            names or asked_names(episodes) or (all_tasks.asked if all_tasks and is_new else ())
        )
        self.names = list(names) or names_in_use(self.asked, marks)
        alike = [episode for episode, spans in marks.items() if spans and names_of(spans) == self.names]
        self.others = all_tasks if len(episodes) < _ENOUGH else None
        self.marked = {episode: marks[episode] for episode in _sample(alike)}

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(
            repr(
                (
                    self.names,
                    self.asked,
                    list(self.marked.values()),
                    self.joints.hand.tolist(),
                    self.joints.side.tolist(),
                )
            ).encode()
        )
        for episode in (*self.episodes, *self.marked):
            for values in self.joints.read(episode).values():
                digest.update(values.tobytes())
        return digest.hexdigest() + (self.others.digest if self.others else "")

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
        self._examples, self._tracks = examples, tracks

    def values(self, columns: dict[str, Array]) -> Array:
        return self._without_jumps(self._joints.values(columns))

    def track(self, values: Array) -> Trajectory:
        fps = self._joints.fps
        return Trajectory(self.scale.pose(smoothed(values, fps)), self.scale.is_gripper, self._speed, fps)

    def _without_jumps(self, values: Array) -> Array:
        return self._quaternions.unflipped(self._angles.unwrapped(values))

    @cached_property
    def subtasks(self) -> SubtaskModel:
        """Only for a task that has a reference path."""
        path, examples = self.ref_path, self._examples
        assert path is not None
        tracks = ((self.track(self.values(self._joints.read(e))), spans) for e, spans in examples.marked.items())
        marked = [
            (TakeMotion(track, path.follow(track).progress), spans) for track, spans in tracks if track.length > 1
        ]
        motions = [TakeMotion(track, path.follow(track).progress) for track in self._tracks]
        hands = fit_hands(self.scale.limbs, self._tracks, examples.names)
        if examples.others:
            hands = closing_as(hands, examples.others.reference.closing[self.scale.used])
        return SubtaskModel(path, hands, motions, examples.names, marked)

    @cached_property
    def closing(self) -> Array:
        """For each joint value, how it changes as its hand closes."""
        closing = np.zeros(len(self.scale.units))
        for hand in fit_hands(self.scale.limbs, self._tracks, self._examples.names) if self._tracks else ():
            closing[self.scale.used[hand.limb.hand]] = hand.axis
        return closing


def _sample(episodes: Sequence[Episode]) -> list[Episode]:
    return evenly(episodes)[:MOST_EPISODES]


def evenly(episodes: Sequence[Episode]) -> list[Episode]:
    """Sorts so that the first few sample the whole dataset (golden ratio), and mostly stay when it grows."""
    return sorted(episodes, key=lambda episode: (episode.index + 1) * 0.6180339887 % 1)
