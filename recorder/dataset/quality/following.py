"""Measures whether a limb went where it was sent.

An action may hold changes, velocities, other units or another space, so a gap alone means nothing. `followed` is the
evidence that the action holds this limb's target positions, and `astray` is the gap.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from recorder.dataset.quality.limbs import Limb
from recorder.meta.format.arrays import Array
from recorder.meta.ledger.measures import Kind

_LONGEST_LAG_S, _LAGS = 1.5, 13
_SLACK_S = 0.5  # by which a limb may be later than usual
_START_S, _HALT_S = 1, 2
_LEAD_S = 0.2  # by which a state may be dated before its command
_MOVE_S = 0.3  # moves are compared over this time
_GAP_S = 0.5  # a gap counts if it lasts this long
_LEAST_RANGE, _LEAST_SHARE = 0.05, 0.05  # of a command that moves: in its unit, and of its size
_MOVING = 0.2  # of the widest range among the limb's commands
_PROPORTIONAL = 0.9  # the correlation of a position with its command in another unit
_SELDOM = 0.2  # of a command's moves
_MOST_ROWS = 1500
_MOST_VALUES = 15_000  # that are compared at once: a short take with all its lags, a long one with each


class Following(NamedTuple):
    followed: float = 0  # the share of the command's moves that the limb made too
    astray: float = 0  # the widest lasting gap, as a share of the command's range


def following(limb: Limb) -> Following:
    if limb.paired is None or Kind.LEG in limb.kinds or len(limb.values) < max(8, limb.rows(2 * _GAP_S)):
        return Following()  # a leg's controller aims far from the joint, to make a force
    stride = max(1, min(len(limb.values) // _MOST_ROWS, limb.rows(0.1)))
    state, command, fps = limb.values[::stride], limb.paired[::stride], limb.fps / stride
    ranges, kinds = np.ptp(command, axis=0), np.array(limb.kinds)
    usable = ~_is_noise(command) | (ranges < _MOVING * ranges.max())
    scale = ranges[usable].max(initial=0)
    if scale < max(_LEAST_RANGE, _LEAST_SHARE * np.abs(command).max(), _MOVING * limb.reach):
        return Following()
    state, command, ranges, kinds = state[:, usable], command[:, usable], ranges[usable], kinds[usable]
    moving, rows = ranges >= _MOVING * scale, len(state)
    lags = sorted({round(n * (min(_LONGEST_LAG_S * fps, rows / 3) / (_LAGS - 1))) for n in range(_LAGS)})
    move_rows = max(1, min(round(_MOVE_S * fps), rows // 3))
    fits = _moves_made(state, command, lags, move_rows, scale)
    best = int(fits[:, moving].sum(axis=1).argmax())
    made, lag = fits[best], lags[best]
    followed = float(made[moving].mean())

    is_noise = _is_noise(state)
    dead = moving & is_noise
    if not limb.is_hand and is_noise.all() and moving.sum() >= 2:
        followed = 1  # in no unit or space does a robot stand still while it is told to move
    elif limb.is_hand:  # an object stops a hand, so only one that never stirs is at fault
        return Following(1, 1) if _ignores(state, command, moving) else Following(followed)
    elif lag > move_rows and _is_velocity(state[:, moving], command[:, moving], lag, move_rows):
        return Following()

    gaps = _gaps(state, command, lag + round(_SLACK_S * fps), fps)
    gaps[:, dead] = ranges[dead] / 2
    if (seldom := moving & (made < _SELDOM)).any():
        gaps[:, seldom & (np.abs(_correlations(state[lag:], command[: rows - lag])) > _PROPORTIONAL)] = 0
    gaps[:, kinds == Kind.HAND] = 0
    lasts = np.ones((round(_GAP_S * fps) + 1, 1), np.uint8)
    if not cv2.erode(gaps, lasts, borderValue=0).any():
        return Following(followed)
    # A value that may be a gripper counts if it is dead, leaves the commands' range, or stops with all the others.
    doubtful = (kinds != Kind.ARM) & (kinds != Kind.HAND) & ~dead
    window = np.ones((round(_HALT_S * fps) + 1, 1), np.uint8)
    made_then, asked_then = (
        cv2.morphologyEx(each[:, moving].copy(), cv2.MORPH_GRADIENT, window) > scale / 30 for each in (state, command)
    )
    halted = ~made_then.any(axis=1) & (asked_then.sum(axis=1) >= max(2, 0.6 * moving.sum()))
    above, below = state - command.max(axis=0), command.min(axis=0) - state
    beyond = np.maximum(above, below).clip(0) * (made > _SELDOM / 2)
    smaller = np.minimum(gaps, beyond)
    gaps[:, doubtful] = np.where(halted[:, None], gaps, smaller)[:, doubtful]
    return Following(followed, float(cv2.erode(gaps, lasts, borderValue=0).max() / scale))


def _moves_made(state: Array, command: Array, lags: list[int], rows: int, scale: float) -> Array:
    """For each lag and value, the share of the command's travel that the state made too, at about the same place."""
    asked, moves = (each[rows:] - each[:-rows] for each in (command, state))
    sizes, lengths = np.abs(asked), np.abs(moves)
    tolerance, least, shares = 0.4 * sizes, 0.2 * sizes, np.empty((3, len(lags), state.shape[1]))
    step = max(1, _MOST_VALUES // sizes.size)
    for first in range(0, len(lags), step):
        later = np.add.outer(lags[first : first + step], np.arange(len(asked)))
        counted = sizes * (later < len(asked))[..., None]
        made, place = moves.take(later, 0, mode="clip"), state[rows:].take(later, 0, mode="clip")
        made -= asked
        place -= command[rows:]
        alike = (np.abs(made, out=made) < tolerance) & (np.abs(place, out=place) < 0.25 * scale)
        stirred = lengths.take(later, 0, mode="clip") > least
        shares[:, first : first + step] = [
            np.ones(len(asked)) @ each for each in (counted * alike, counted * stirred, counted)
        ]
    followed, in_motion, whole = shares
    # Time at a standstill counts for less, or a limb that halts early would seem never to have followed.
    return np.asarray(followed / np.maximum(0.8 * in_motion + 0.2 * whole, 1e-30))


def _is_velocity(state: Array, command: Array, lag: int, rows: int) -> bool:
    """A position that swings also looks like its own velocity, a quarter of a swing late."""
    as_position = _correlations(state[lag:], command[: len(state) - lag])
    return bool(np.median(_correlations(state[rows:] - state[:-rows], command[:-rows])) > np.median(as_position))


def _gaps(state: Array, command: Array, lag: int, fps: float) -> Array:
    """How far each value is from all its commands of the last `lag` rows, less an offset that it always has."""
    lead = round(_LEAD_S * fps)
    command, window = np.ascontiguousarray(command), np.ones((lag + lead + 1, 1), np.uint8)
    low, high = (extreme(command, window, anchor=(0, lag)) for extreme in (cv2.erode, cv2.dilate))
    gaps = state - np.minimum(np.maximum(state, low), high)
    gaps = np.abs(gaps - np.minimum(np.maximum(0, gaps.min(axis=0)), gaps.max(axis=0)))
    gaps[: round(_START_S * fps)] = 0  # the robot may start far from its first command
    return np.ascontiguousarray(gaps)


def _is_noise(values: Array) -> Array:
    """Constant, or with no more motion than from one row to the next."""
    steps, spread = values[1:] - values[:-1], values - values[0]
    spread -= spread.sum(axis=0) / len(values)
    found: Array = (steps * steps).sum(axis=0) / len(steps) >= (spread * spread).sum(axis=0) / len(values)
    return found


def _correlations(state: Array, command: Array) -> Array:
    ours, theirs = state - state.mean(axis=0), command - command.mean(axis=0)
    sizes = np.linalg.norm(ours, axis=0) * np.linalg.norm(theirs, axis=0)
    found: Array = (ours * theirs).sum(axis=0) / np.maximum(sizes, 1e-30)
    return found


def _ignores(state: Array, command: Array, moving: Array) -> bool:
    """The hand was told to close and to open, and no finger stirred."""
    travel = np.abs(np.diff(command[:, moving], axis=0)).sum(axis=0)
    return bool(_is_noise(state).all() and (travel > 1.8 * np.ptp(command[:, moving], axis=0)).any())
