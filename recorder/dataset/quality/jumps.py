"""Finds a step of a position that no motion explains."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from recorder.dataset.quality.limbs import Limb
from recorder.meta.format.arrays import Array
from recorder.meta.ledger.measures import Kind

_FEWEST_STEPS = 10  # a value that changes fewer times is a switch, such as a gripper's command
_LEAST, _LEAST_SHARE = 0.05, 0.15  # in the value's unit, and of the widest range in its column
_FASTEST = 4.5  # widest ranges a second. With few rows a second, a slower motion may take only one step
_LAG_S = 1
_HAND_SHARE, _START_SHARE = 0.5, 0.3
_START_S = 0.5
_TIMES_USUAL, _TIMES_AROUND = 8, 5
_SPIKE_ROWS = 3
_MOST_LEAPS = 8  # that are examined in each value
_AT_REST, _EACH_END = 0.7, 0.05  # of the rows
_RATE = 0.7  # the correlation of a velocity or a change with its position's slope


def largest_jump(limb: Limb, stale: Array | None, state: Array | None) -> float:
    """`state` is given with a command that is not known to be a position."""
    if len(limb.values) <= _FEWEST_STEPS:
        return 0
    least = max(_LEAST, _LEAST_SHARE * limb.reach)
    steps, largest = np.abs(np.diff(limb.values, axis=0)), 0.0
    for place in np.flatnonzero(steps.max(axis=0) > least).tolist():
        each = steps[:, place]
        if stale is not None:
            each = each / _rows_spanned((each == 0) & stale[1:])
        found = max((each[at] for at in _leaps(each, least) if _is_glitch(limb, place, each, at)), default=0)
        if found > largest and not (state is not None and _is_rate(limb.values[:, place], state)):
            largest = found
    return largest


def _leaps(steps: Array, least: float) -> Iterator[int]:
    for at in np.argsort(-steps, kind="stable")[:_MOST_LEAPS].tolist():
        if steps[at] > least:
            yield at


def _is_glitch(limb: Limb, place: int, steps: Array, at: int) -> bool:
    values, kind, size = limb.values[:, place], limb.kinds[place], steps[at]
    back = _step_back(values, at)
    around = [steps[row] for row in (at - 2, at + 2) if 0 <= row < len(steps) and row != back]
    moves = np.sort(steps[(steps > 0) & (steps < size / 2)])
    is_switch = len(moves) < _FEWEST_STEPS
    usual = 0 if is_switch else moves[int(0.8 * len(moves)) - 1]
    if size <= max(_TIMES_USUAL * usual, _TIMES_AROUND * max(around, default=0)) or _leaps_often(steps, size):
        return False
    if kind is Kind.UNKNOWN and not limb.is_commanded and _rests(values, np.median(values), size / 20):
        return False  # like a force or a sound between impacts
    command = None if limb.targets is None else limb.targets[:, place]
    outside = range(at + 1, at + 2) if back is None else range(min(at, back) + 1, max(at, back) + 1)
    if size * limb.fps < _FASTEST * limb.reach and not _is_contradicted(limb, place, outside, size):
        return False
    if _may_grip(kind, values if command is None else command):  # it snaps and twitches, but within its range
        if size < _HAND_SHARE * limb.reach or (command is None and (back is None or is_switch)):
            return False
        others = np.delete(limb.values, outside, axis=0) if limb.targets is None else limb.targets
        return _is_beyond(values[outside], others if limb.is_hand else others[:, place], size)
    if not limb.is_state and at < limb.rows(_START_S) and size < _START_SHARE * limb.reach:
        return False  # the operator takes over
    if command is not None and back is None:
        before, after = np.abs(values[at : at + 2] - command[at])
        recent = command[max(0, at - limb.rows(1)) : at + 2]
        return bool(after > before) and _is_beyond(values[outside], recent, size)  # or it went where it was sent
    return not is_switch or (back is not None and limb.is_state)


def _is_contradicted(limb: Limb, place: int, rows: range, size: float) -> bool:
    """In these rows a joint is far from its recent commands, or a command is far from where the joint then goes."""
    other, lag = limb.counterparts.get(place), limb.rows(_LAG_S)
    if other is None or (not limb.is_state and rows.stop + lag // 2 > len(other)):
        return False
    first, last = (rows.start - lag, rows.stop + 1) if limb.is_state else (rows.start - 1, rows.stop + lag)
    return _is_beyond(limb.values[rows, place], other[max(0, first) : last], 2 * size)


def _may_grip(kind: Kind, values: Array) -> bool:
    """A gripper without a telling name is mostly open or shut."""
    if kind not in (Kind.JOINT, Kind.UNKNOWN):
        return kind is Kind.HAND
    near = np.ptp(values) / 20
    shut, opened = (values <= values.min() + near).mean(), (values >= values.max() - near).mean()
    return bool(min(shut, opened) >= _EACH_END and shut + opened >= _AT_REST)


def _is_beyond(values: Array, others: Array, size: float) -> bool:
    return bool(max(values.max() - others.max(), others.min() - values.min()) > size / 4)


def _step_back(values: Array, at: int) -> int | None:
    """A spike is a step out and, within a few rows, a like step back."""
    first = max(0, at - _SPIKE_ROWS)
    left = np.abs(np.diff(values[first : at + _SPIKE_ROWS + 2]) + values[at + 1] - values[at])
    return first + int(left.argmin()) if left.min() < abs(values[at + 1] - values[at]) / 4 else None


def _leaps_often(steps: Array, size: float) -> bool:
    """Such a value moves in leaps: it is coarse, noisy or seldom read."""
    return bool(np.count_nonzero(steps >= size / 2) > max(4, np.count_nonzero(steps) / 5))


def _rests(values: Array, level: Array | float, within: float) -> bool:
    return bool((np.abs(values - level) <= within).mean() >= _AT_REST)


def _is_rate(command: Array, state: Array) -> bool:
    """A command that holds velocities or changes goes with the state's slope, and may start and stop at once."""

    def closest(values: Array) -> float:
        own, others = command - command.mean(), values - values.mean(axis=0)
        scales = np.linalg.norm(others, axis=0) * np.linalg.norm(own)
        return float((np.abs(own @ others) / np.maximum(scales, 1e-30)).max())

    return closest(np.gradient(state, axis=0)) > max(_RATE, closest(state))


def _rows_spanned(held: Array) -> Array:
    """How many rows each step covers. After stale rows, the next step makes up for all of them."""
    steps = np.arange(len(held))
    spanned: Array = steps - np.maximum.accumulate(np.append(-1, np.where(held, -1, steps)))[:-1]
    return spanned
