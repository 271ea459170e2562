"""Places a task's subtasks in each episode: by what the names mean, or as a person marked them in other episodes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from recorder.annotate.motion import meanings
from recorder.annotate.motion.holds import Hand, Hold
from recorder.annotate.motion.meanings import CARRY, FREE
from recorder.annotate.motion.naming import numbered
from recorder.annotate.motion.phases import PhaseRule, Phases, described
from recorder.annotate.motion.reference_path import ReferencePath
from recorder.annotate.motion.stages import POINTS, clearest_turns, find_cuts, first_rows, last_departure, turns
from recorder.annotate.motion.trajectory import Trajectory
from recorder.meta.format.arrays import Array
from recorder.meta.labels import Span
from recorder.text import counted

_RULES = PhaseRule(0.4, hands_apart=False), PhaseRule(0.4, hands_apart=True), PhaseRule(0.15, hands_apart=False)
_SAME_S = 0.05  # a mark this near to the automatic boundary was left as it was
_ASTRAY, _LEAST_SPREAD = 2.5, 0.03  # a boundary this many spreads from its usual pose is a mistake in that episode


@dataclass(frozen=True)
class TakeMotion:
    track: Trajectory
    progress: Array


class _TakeLandmarks:
    """Converts between rows and positions. Position 2.5 is half way through the third phase, without its pauses."""

    def __init__(self, motion: TakeMotion, phases: Phases) -> None:
        self.motion, self.phases, rows = motion, phases, len(motion.progress)
        # Mostly progress, which skips retries. Time keeps the clock running where an episode is unlike the others.
        clock = motion.progress + 0.2 * motion.track.clock / motion.track.length + 0.02 * np.arange(rows) / rows
        self._clock = np.append(clock, clock[-1] + 0.02 / rows)
        self._edges = self._clock[np.minimum([*phases.starts, rows], rows)]

    def rows(self, positions: Array) -> Array:
        clock = np.interp(positions, np.arange(len(self._edges)), self._edges)
        return np.asarray(np.interp(clock, self._clock, np.arange(len(self._clock))).round(), int)

    def positions(self, rows: Array) -> Array:
        return np.asarray(np.interp(self._clock[rows], self._edges, np.arange(len(self._edges))))

    def arm_at(self, rows: Array) -> Array:
        track = self.motion.track
        return np.asarray(track.poses[np.minimum(rows, len(track.poses) - 1)][:, ~track.is_gripper])

    def progress_at(self, rows: Array) -> Array:
        return np.asarray(self.motion.progress[np.minimum(rows, len(self.motion.progress) - 1)])


class SubtaskModel:
    """Boundaries are positions among an episode's own phases. In a task without phases, they are values of progress."""

    def __init__(
        self,
        ref_path: ReferencePath,
        hands: Sequence[Hand],
        examples: Sequence[TakeMotion],
        names: Sequence[str],
        marked: Sequence[tuple[TakeMotion, Sequence[Span]]],
    ) -> None:
        self._starts_holding, self._ends_holding = meanings.may_start_holding(names), meanings.ends_holding(names)
        self._returns_empty = meanings.returns_empty_handed(names)
        self._hands, self._is_named = hands, bool(names)
        self._positions: Array | None = None
        for rule in (*_RULES, _RULES[0]):  # if none fits, the first describes the task
            timelines = self._find_phases(rule, examples)
            if self._kinds != FREE and (positions := _named_positions(names, timelines)) is not None:
                self._positions = positions
                break
        marks = [(motion, np.array([span.start for span in spans[1:]], int)) for motion, spans in marked]
        fitting = [(line, rows) for m, rows in marks if (line := self._fitted_timeline(m)).phases.kinds == self._kinds]
        if fitting and self._kinds != FREE and len(timelines) > len(examples) / 2:
            self._positions = _marked_positions(self._positions, fitting, timelines)
        self._cuts: list[float] | None = None
        if self._positions is not None:
            self._cuts = _usual_progress(self._positions, timelines).tolist()
        elif marks:
            self._cuts = np.median([motion.progress[rows] for motion, rows in marks], axis=0).tolist()
        elif len(names) == 1 or (self._kinds == FREE and not meanings.needs_a_hold(names)):
            self._cuts = find_cuts(ref_path, examples[0].track.fps, len(names) or None)
        self._finds_return = self._returns_empty and not marks and self._kinds == FREE
        self.names = list(names) or numbered(len(self._cuts or ()) + 1)

    def label(self, motion: TakeMotion) -> tuple[list[Span], str]:
        """Returns the subtasks. If the names do not fit the episode, returns none, and what the episode has instead."""
        if self._cuts is None:
            return [], self._task_misfit()
        rows, timeline = len(motion.progress), self._fitted_timeline(motion)
        if self._positions is not None and timeline.phases.kinds == self._kinds:
            starts = timeline.rows(self._positions).tolist()
        elif self._positions is not None and self._is_named:
            return [], f"{described(timeline.phases.kinds)}, where the task has {described(self._kinds)}"
        else:
            starts = first_rows(self._cuts, motion.progress, motion.track)
            if self._finds_return and 0 < len(starts) == len(self._cuts):  # a push is too small to show in progress
                starts[-1] = max(starts[-1], last_departure(motion.track))
        edges = [0]
        for start in starts:
            edges.append(min(max(start, edges[-1] + 1), rows))
        spans = zip(self.names, pairwise([*edges, rows]), strict=False)
        return [Span(start=start, end=end, name=name) for name, (start, end) in spans if start < end], ""

    def _task_misfit(self) -> str:
        found = described(self._kinds)
        if not self._hands:
            found = "no gripper or hand that opens and closes"
        if self._kinds == FREE and not meanings.needs_a_hold(self.names):
            found += ", and too few slow points"
        elif self._kinds != FREE:
            found += f", which do not divide into these {counted(len(self.names), 'subtask')}"
        return found

    def _find_phases(self, rule: PhaseRule, examples: Sequence[TakeMotion]) -> list[_TakeLandmarks]:
        """Finds the task's usual phases. Returns the examples that have them."""
        counts = Counter(rule.count(self._holds(motion)) for motion in examples)
        self._rule, self._count = rule, counts.most_common(1)[0][0]
        timelines = list(map(self._timeline, examples))
        self._kinds: str = Counter(timeline.phases.kinds for timeline in timelines).most_common(1)[0][0]
        return [timeline for timeline in timelines if timeline.phases.kinds == self._kinds]

    def _holds(self, motion: TakeMotion, slight: bool = False) -> list[Hold]:
        holds = [hold for hand in self._hands for hold in hand.holds(motion.track, self._starts_holding, slight)]
        released = [hold for hold in holds if hold.release]  # a hand that closes at the end is usually at rest
        if self._returns_empty or (released and not self._ends_holding):
            holds = released
        return [hold for hold in holds if not hold.is_gesture]

    def _timeline(self, motion: TakeMotion, slight: bool = False) -> _TakeLandmarks:
        return _TakeLandmarks(motion, self._rule.phases(self._holds(motion, slight), self._count))

    def _fitted_timeline(self, motion: TakeMotion) -> _TakeLandmarks:
        """Looks again if a release is missing: a gripper may open only just enough to let go."""
        timeline = self._timeline(motion)
        if timeline.phases.kinds.endswith(CARRY) and not self._kinds.endswith(CARRY):
            closer = self._timeline(motion, slight=True)
            return closer if closer.phases.kinds == self._kinds else timeline
        return timeline


def _named_positions(names: Sequence[str], timelines: Sequence[_TakeLandmarks]) -> Array | None:
    kinds = timelines[0].phases.kinds
    if not names:  # a binary gripper's switch is one boundary, not two
        is_sudden = np.mean([timeline.phases.is_sudden for timeline in timelines]) > 0.5
        return np.arange(1.0, len(kinds), 1 + is_sudden)
    if (boundaries := meanings.boundaries(names, kinds)) is None:
        return None
    positions: list[float] = []
    numbered_boundaries = enumerate(boundaries)
    for (phase, is_inside), group in groupby(numbered_boundaries, lambda each: (each[1].phase, bool(each[1].within))):
        inside = list(group)
        if not is_inside:
            positions.append(phase)
            continue
        along = phase + np.linspace(0, 1, POINTS)
        usual = np.median([turns(line.motion.track, line.rows(along)) for line in timelines], axis=0)
        found = clearest_turns(usual, [boundary.within or "any" for _, boundary in inside])
        for (number, boundary), (share, is_clear) in zip(inside, found, strict=True):
            if not is_clear and not all(map(meanings.is_known, names[number : number + 2])):
                return None
            positions.append(phase + (1 if boundary.is_optional and not is_clear else share))
    return np.array(positions, float)


def _usual_progress(positions: Array, timelines: Sequence[_TakeLandmarks]) -> Array:
    return np.asarray(np.median([line.progress_at(line.rows(positions)) for line in timelines], axis=0))


def _marked_positions(
    automatic: Array | None, marks: Sequence[tuple[_TakeLandmarks, Array]], timelines: Sequence[_TakeLandmarks]
) -> Array:
    """A boundary moves if at least half of the marked episodes move it. So each may correct a different one."""
    marked = np.array([line.positions(rows) for line, rows in marks])
    if automatic is None:
        return np.asarray(np.median(marked, axis=0))
    poses = np.array([line.arm_at(line.rows(automatic)) for line in timelines])
    usual, moved = np.median(poses, axis=0), []
    spread = np.maximum(np.median(np.linalg.norm(poses - usual, axis=2), axis=0), _LEAST_SPREAD)
    for line, rows in marks:
        found = line.rows(automatic)
        before, after = (np.linalg.norm(line.arm_at(each) - usual, axis=1) for each in (found, rows))
        only_mends_this_one = (before > _ASTRAY * spread) & (after < before / 2)
        moved.append((np.abs(rows - found) > _SAME_S * line.motion.track.fps) & ~only_mends_this_one)
    positions = automatic.copy()
    for number, chosen in enumerate(np.transpose(moved)):
        if chosen.mean() >= 0.5:
            positions[number] = np.median(marked[chosen, number])
    return np.asarray(np.maximum.accumulate(positions))
