"""Finds readings that were repeated while the robot moved, in rows that are not marked stale."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from recorder.dataset.quality.limbs import Limb
from recorder.meta.format.arrays import Array

_HOLD_S, _HAND_HOLD_S = 0.1, 0.5  # many hands are read only a few times a second
_LEAST_RANGE, _LEAST_SHARE = 0.05, 0.15  # of a limb that moves: in its unit, and of the widest range in its column
_LEVELS = 10  # a value with fewer may be a switch
_CATCH_UP = 0.1  # of the limb's range
_BUSY = 0.25  # of a command's range
_TAIL_S = 1


class Holds(NamedTuple):
    share: float = 0  # of the limb's travel, made in single steps between holds
    longest_s: float = 0  # of the holds that hid a large motion


def holds(limb: Limb, stale: Array | None) -> Holds:
    """`stale` has a column for each stream. A limb at rest also repeats, but then it does not catch up in one step."""
    span = limb.span
    if span < max(_LEAST_RANGE, _LEAST_SHARE * limb.reach):
        return Holds()
    steps = np.abs(np.diff(limb.values, axis=0)).max(axis=1) / span
    ends = np.flatnonzero(steps)  # the last row of each hold
    starts, sizes = np.append(0, ends[:-1] + 1), steps[ends]
    lengths = ends - starts
    held = lengths >= max(2, limb.rows(_HAND_HOLD_S if limb.is_hand else _HOLD_S))
    if not held.any():
        return Holds(0, _frozen_tail(limb, ends, stale) / limb.fps)
    held &= np.append(steps, 0)[ends + 1] < sizes / 3
    if stale is not None:
        held &= ~(stale[ends] & ~stale[ends + 1]).any(axis=1)
    commanded = np.zeros(len(ends), bool)
    if limb.commands is not None and not limb.is_hand:
        changes = np.append(0, np.diff(limb.commands, axis=0).any(axis=1).cumsum())
        commanded = changes[ends] - changes[starts] > lengths / 2
    if held.sum() < _LEVELS or len(np.unique(limb.values[ends], axis=0)) < _LEVELS:
        held &= commanded
    longest = max(lengths[held & commanded & (sizes >= _CATCH_UP)].max(initial=0), _frozen_tail(limb, ends, stale))
    return Holds(sizes[held].sum() / sizes.sum() if held.sum() > 1 else 0, longest / limb.fps)


def _frozen_tail(limb: Limb, changes: Array, stale: Array | None) -> int:
    """The rows for which the readings had stopped at the take's end, if most of the commands went on."""
    first = int(changes[-1]) + 1
    rows = len(limb.values) - 1 - first
    if limb.commands is None or limb.is_hand or rows < limb.rows(_TAIL_S):
        return 0
    if stale is not None and (stale[first + 1 :].all(axis=0) & ~stale[first]).any():
        return 0
    ranges, late = np.ptp(limb.commands, axis=0), limb.commands[first + rows // 3 :]
    busy = (np.ptp(late, axis=0) > _BUSY * ranges) & ((np.diff(late, axis=0) != 0).mean(axis=0) > 0.5)
    moving = ranges > _BUSY * ranges.max()
    return rows if (busy & moving).sum() > max(1, moving.sum() / 2) else 0
