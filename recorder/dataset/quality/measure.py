"""Measures an episode for `rules.judge`. These functions read no files."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from recorder.dataset.quality.angles import Angles
from recorder.dataset.quality.groups import Group
from recorder.media.thumbnails import Thumbnails
from recorder.meta.format.arrays import Array
from recorder.meta.format.modality import DEFAULT_COLUMN, section_of
from recorder.meta.format.schema import SUCCESS, stale_columns
from recorder.meta.ledger.measures import CameraMeasures, Measures, Motion

_BLACK_LEVEL, _BLACK_AREA = 16, 0.99
_BLOWN_LEVEL, _BLOWN_AREA = 247, 0.8
_CODEC_NOISE = 2  # levels by which two thumbnails of the same image may differ after video encoding
_FEWEST_STEPS = 10  # a value that changes fewer times is a switch, such as a gripper's command, and may jump
SPIKY = re.compile(r"vel|effort|torque|force|acc|gyro|current|tactile|token|quat|dq", re.IGNORECASE)
_LARGEST = 1e30


def measure(
    task: str,
    seconds: float,
    columns: Mapping[str, Array],
    groups: Mapping[str, Group],
    images: Mapping[str, Thumbnails],
    *,
    from_video: bool = False,
) -> Measures:
    """Set `from_video` if the images have been through a lossy codec."""
    numeric = {key: v.reshape(len(v), -1) for key, v in columns.items() if v.dtype.kind in "biuf" and v.size}
    groups = {name: group for name, group in groups.items() if group.column in numeric}
    used = dict.fromkeys(group.column for group in groups.values())
    # A window or a pad may be large, and it holds impacts, not a motion that could jump.
    arrays = {key for key in used if columns[key].ndim > 2 and key not in DEFAULT_COLUMN.values()}
    clean = {key: fill_non_finite(numeric[key]) for key in used if key not in arrays}
    clean = {key: Angles([values]).unwrapped(values) for key, values in clean.items()}
    flags = [numeric[key] for key in stale_columns(numeric).values()]
    stale = np.hstack(flags).max(axis=1) > 0 if flags else None
    rows = max(map(len, numeric.values()), default=1)
    noise = _CODEC_NOISE if from_video else 0
    return Measures(
        task=task,
        seconds=seconds,
        non_finite=[key for key, values in numeric.items() if key != SUCCESS and not np.isfinite(values).all()],
        zero=[key for key in used if not numeric[key].any()],
        groups={
            name: _span(key, numeric[key], places)
            if key in arrays
            else _motion(name, key, clean[key][:, places], stale)
            for name, (key, places, _) in groups.items()
        },
        cameras={key: _camera_measures(each, clean, seconds / rows, noise) for key, each in images.items() if each},
    )


def fill_non_finite(values: Array) -> Array:
    """Replaces NaN and infinity with the value before, so that they count as neither motion nor a jump."""
    finite = np.isfinite(values)
    if not finite.all():
        rows = np.where(finite, np.arange(len(values))[:, None], finite.argmax(axis=0))
        values = np.nan_to_num(np.take_along_axis(values, np.maximum.accumulate(rows), axis=0))
    return np.clip(values.astype(np.float64), -_LARGEST, _LARGEST)


def _span(column: str, values: Array, places: list[int]) -> Motion:
    ends = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])[:, places]
    return Motion(column=column, span=_rounded(np.ptp(fill_non_finite(ends), axis=0).max()), jump=0)


def _motion(name: str, column: str, values: Array, stale: Array | None) -> Motion:
    jump = _jump(values, stale) if section_of(column) and not SPIKY.search(f"{name} {column}") else 0.0
    return Motion(column=column, span=_rounded(np.ptp(values, axis=0).max()), jump=_rounded(jump))


def _jump(values: Array, stale: Array | None) -> float:
    if len(values) <= _FEWEST_STEPS:
        return 0
    steps, largest = np.abs(np.diff(values, axis=0)), 0.0
    for each in steps.T[steps.max(axis=0) > 0.25 * np.ptp(values, axis=0).max()]:
        if stale is not None:
            each /= _rows_spanned((each == 0) & stale[1:])
        at, moves = int(each.argmax()), np.sort(each[each > 0])
        # Compare two rows away, because a spike is a step out and a step back.
        around = max(each[row] for row in (at - 2, at + 2) if 0 <= row < len(each))
        if len(moves) >= _FEWEST_STEPS and each[at] > max(8 * moves[int(0.8 * len(moves)) - 1], 5 * around):
            largest = max(largest, each[at])
    return largest


def _rows_spanned(held: Array) -> Array:
    """How many rows each step covers. After stale rows, the next step makes up for all of them."""
    steps = np.arange(len(held))
    spanned: Array = steps - np.maximum.accumulate(np.append(-1, np.where(held, -1, steps)))[:-1]
    return spanned


def _camera_measures(thumbnails: Thumbnails, columns: Mapping[str, Array], row_s: float, noise: int) -> CameraMeasures:
    rows, images = list(thumbnails), np.stack(list(thumbnails.values())).astype(np.int16)
    starts = [0]  # where each run of equal images starts
    for n in range(1, len(rows)):
        if np.abs(images[n] - images[starts[-1]]).max() > noise:
            starts.append(n)
    runs = [(rows[first], rows[after - 1]) for first, after in pairwise([*starts, len(rows)]) if after - first > 1]
    spans = {key: np.ptp(values, axis=0).max() for key, values in columns.items()} if runs else {}
    stuck = [
        last - first
        for first, last in runs
        if any(np.ptp(columns[key][first : last + 1], axis=0).max() > 0.3 * span for key, span in spans.items())
    ]
    return CameraMeasures(
        black=_rounded(((images <= _BLACK_LEVEL).mean(axis=(1, 2)) >= _BLACK_AREA).mean()),
        blown=_rounded(((images >= _BLOWN_LEVEL).mean(axis=(1, 2)) >= _BLOWN_AREA).mean()),
        frozen=len(starts) == 1 and len(rows) > 2,
        stuck_s=_rounded(max(stuck, default=0) * row_s),
    )


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
