"""Finds when a gripper or a hand holds something: it closes, the arm travels, and it opens."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from recorder.annotate.motion import meanings
from recorder.annotate.motion.joints import GraspingLimb, smoothed
from recorder.annotate.motion.trajectory import Trajectory
from recorder.meta.format.arrays import Array

_SWING, _SLIGHT_SWING = 0.25, 0.07  # shares of a hand's range; a smaller change is no opening or closing
_IDLE_HAND = 0.3  # share of the busiest hand's range
_BEGUN, _DONE = 0.12, 0.85  # shares of one opening or closing
_IN_PLACE, _ON_ITS_WAY = 0.06, 0.3  # shares of a hold's travel
_LEAST_TRAVEL = 0.1  # share of the arm's usual range
_FROM_HOME = 0.4  # share of the arm's usual range; nearer to its first pose, an object is unlikely
_AT_HOME = 0.3  # share of the arm's usual range
_UNFINISHED = 0.4  # the likelihood of a hold that never ends
_SHORTEST_S, _SETTLE_S = 0.2, 0.2
_SEARCHED_AT_ONCE = 128  # rows
_SUDDEN_S = 0.25  # smoothing stretches the switch of a binary gripper to nearly this


class Contact(NamedTuple):
    """The rows of a grasp or a release: from when the fingers move until the arm moves on."""

    start: int
    end: int
    is_sudden: bool


@dataclass(frozen=True)
class Hold:
    grasp: Contact | None  # None if the episode starts with the object in the hand
    release: Contact | None  # None if it ends so
    weight: float  # high if the arm travels far, and is slow and away from home at both ends
    is_gesture: bool = False  # closes and opens at home: the hand only takes a shape, such as to press a button


class _HandChange(NamedTuple):
    """One opening or closing, with the rows at which it has begun, is half done and is done."""

    rises: bool
    begun: int
    half: int
    done: int


@dataclass(frozen=True)
class Hand:
    limb: GraspingLimb
    axis: Array  # the direction in which the hand's values change as it closes
    span: float  # usual range along the axis
    reach: float  # usual range of the arm

    def holds(self, track: Trajectory, starts_holding: bool, slight: bool = False) -> list[Hold]:
        closure, arm = track.poses[:, self.limb.hand] @ self.axis, _Arm(track, self.limb.arm, self.reach)
        span = float(np.clip(np.ptp(closure), self.span / 2, self.span))
        changes = list(_changes(closure, (_SLIGHT_SWING if slight else _SWING) * span))
        ends: list[_HandChange | None] = [None, *changes] if starts_holding else [*changes, None]
        pairs = ((a, b) for a, b in pairwise(ends) if (a.rises if a else b and not b.rises))
        return [hold for pair in pairs if (hold := arm.hold(*pair))]


class _Arm:
    def __init__(self, track: Trajectory, indices: Array, reach: float) -> None:
        self._poses, self._reach, self._fps = track.poses[:, indices], reach, track.fps
        self._speed = smoothed(np.linalg.norm(track.velocities[:, indices], axis=1, keepdims=True), track.fps)[:, 0]
        self._usual_speed = float((self._speed**2).sum() / (self._speed.sum() or 1)) or 1.0

    def hold(self, closing: _HandChange | None, opening: _HandChange | None) -> Hold | None:
        first, last = closing.half if closing else 0, opening.half if opening else len(self._poses)
        away = self._away(first, slice(first, max(last, first + 1)))
        if (travel := float(away.max())) <= _LEAST_TRAVEL * self._reach:
            return None
        grasp = release = None
        if closing:
            on_its_way = first + int(np.argmax(away > _ON_ITS_WAY * travel))
            end = self._stay(first, min(self._settled(closing), on_its_way), travel)[1]
            grasp = self._contact(closing, closing.begun, min(end, on_its_way))
        if opening:
            start, end = self._stay(opening.begun, self._settled(opening), travel)
            end = opening.done if end == len(self._poses) else end
            release = self._contact(opening, int(np.clip(start, opening.begun, last)), end)
        likelihood = self._likelihood(closing) if closing else 1.0
        likelihood *= self._likelihood(opening) if opening else _UNFINISHED * self._off_home(-1)
        from_home = self._away(0, np.array([first, last])).max() if closing and opening else np.inf
        return Hold(grasp, release, travel / self._reach * likelihood, bool(from_home < _AT_HOME * self._reach))

    def _contact(self, change: _HandChange, start: int, end: int) -> Contact:
        end = max(end, change.half, start + max(1, round(_SHORTEST_S * self._fps)))
        return Contact(start, end, change.done - change.begun <= max(1, _SUDDEN_S * self._fps))

    def _settled(self, change: _HandChange) -> int:
        return change.done + round(_SETTLE_S * self._fps)

    def _stay(self, first: int, last: int, travel: float) -> tuple[int, int]:
        """The rows at which the arm arrives at, and leaves, the place where it is slowest from `first` to `last`."""
        slowest = first + int(self._speed[first : last + 1].argmin())
        arrives, leaves = (self._leaves(slowest, step, _IN_PLACE * travel) for step in (-1, 1))
        if leaves < len(self._poses):  # back to where this motion began
            earliest = max(slowest, leaves - round(_SETTLE_S * self._fps))
            leaves -= int(np.sum(self._speed[earliest:leaves] > self._speed[leaves] / 3))
        return arrives, leaves

    def _leaves(self, row: int, step: int, radius: float) -> int:
        """The nearest row in this direction at which the arm is further than `radius` from where it is at `row`."""
        rows = range(row, len(self._poses)) if step > 0 else range(row, -1, -1)
        for start in range(0, len(rows), _SEARCHED_AT_ONCE):
            some = np.array(rows[start : start + _SEARCHED_AT_ONCE])
            if len(outside := some[self._away(row, some) > radius]):
                return int(outside[0])
        return len(self._poses) if step > 0 else 0

    def _likelihood(self, change: _HandChange) -> float:
        """An arm slows for an object. A hand that only gets ready, or relaxes, does so on the way or at home."""
        slow = np.exp(-self._speed[change.begun : change.done + 1].mean() / self._usual_speed)
        return float(slow) * self._off_home(change.half)

    def _off_home(self, row: int) -> float:
        return float(np.clip(self._away(0, row) / (_FROM_HOME * self._reach), 0.3, 1))

    def _away(self, origin: int, rows: int | slice | Array) -> Array:
        return np.asarray(np.linalg.norm(self._poses[rows] - self._poses[origin], axis=-1))


def fit_hands(limbs: Sequence[GraspingLimb], tracks: Sequence[Trajectory], names: Sequence[str]) -> list[Hand]:
    """The hands that work. No convention says which way a hand closes, so the way with the likelier holds wins."""
    hands = [_hand(limb, tracks) for limb in limbs if len(limb.arm)]
    reach, widest = max((hand.reach for hand in hands), default=0), max((hand.span for hand in hands), default=0)
    fitted, starts_holding = [], meanings.may_start_holding(names)
    for hand in (replace(hand, reach=reach) for hand in hands if reach and hand.span > _IDLE_HAND * widest):
        ways = [hand, replace(hand, axis=-hand.axis)]
        evidence = np.zeros(2)
        for track in tracks:
            found = [way.holds(track, starts_holding) for way in ways]
            par = max((hold.weight for holds in found for hold in holds), default=0) / 2
            # An unlikely hold counts against that way, unless the hand may just have closed to rest.
            evidence += [sum(h.weight - par for h in holds if h.release or h.weight > par) for holds in found]
        fitted.append(ways[int(evidence.argmax())])
    return fitted


def closing_as(hands: Sequence[Hand], closing: Array) -> list[Hand]:
    """Turns the hands that close against `closing`, a direction in the pose."""
    return [replace(hand, axis=-hand.axis) if closing[hand.limb.hand] @ hand.axis < 0 else hand for hand in hands]


def _hand(limb: GraspingLimb, tracks: Sequence[Trajectory]) -> Hand:
    centred = [track.poses[:, limb.hand] - track.poses[:, limb.hand].mean(axis=0) for track in tracks]
    axis = np.linalg.eigh(sum(each.T @ each / len(each) for each in centred))[1][:, -1]
    span = np.quantile([np.ptp(each @ axis) for each in centred], 0.75)
    arms = (track.poses[:, limb.arm] for track in tracks)
    reach = np.quantile([np.linalg.norm(arm - arm[0], axis=1).max() for arm in arms], 0.75)
    return Hand(limb, axis, float(span), float(reach))


def _changes(closure: Array, swing: float) -> Iterator[_HandChange]:
    for first, last in pairwise(_extrema(closure, swing)):
        share = (closure[first : last + 1] - closure[first]) / (closure[last] - closure[first])
        half, most, done = (int(np.argmax(share >= level)) for level in (0.5, 0.7, _DONE))
        begun = int(np.flatnonzero(share[:half] < _BEGUN)[-1])
        begun = max(begun, half - 3 * (most + 1 - half))  # fingers may drift long before they move in earnest
        yield _HandChange(bool(closure[last] > closure[first]), first + begun, first + half, first + done)


def _extrema(values: Array, swing: float) -> list[int]:
    """Indices of the alternating minima and maxima that differ by more than `swing`."""
    extrema: list[int] = []
    low = high = heading = 0
    for point, value in enumerate(values):
        low, high = (point if value < values[low] else low), (point if value > values[high] else high)
        if heading <= 0 and value - values[low] > swing:
            extrema, heading, high = [*extrema, low], 1, point
        elif heading >= 0 and values[high] - value > swing:
            extrema, heading, low = [*extrema, high], -1, point
    return [*extrema, high if heading > 0 else low] if extrema else []
