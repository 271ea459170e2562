"""Measures an episode for `rules.judge`. These functions read no files."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from recorder.dataset.quality.angles import Angles
from recorder.dataset.quality.following import following
from recorder.dataset.quality.groups import Group
from recorder.dataset.quality.holds import holds
from recorder.dataset.quality.jumps import largest_jump
from recorder.dataset.quality.limbs import Limb, limbs_of, link_counterparts
from recorder.dataset.quality.rules import FOLLOWED
from recorder.media.thumbnails import Thumbnails
from recorder.meta.format.arrays import Array
from recorder.meta.format.modality import section_of
from recorder.meta.format.schema import SUCCESS, stale_columns
from recorder.meta.ledger.measures import METHOD, CameraMeasures, Kind, Measures, Motion

_BLACK_LEVEL, _BLACK_AREA = 16, 0.99
_BLOWN_LEVEL, _BLOWN_AREA = 247, 0.8
_CODEC_NOISE = 2  # levels by which two thumbnails of the same image may differ after video encoding
_FEWEST_HOLDS = 3  # an image that stands still once or twice may show a place that the robot has left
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
    # A window or a pad may be large, so only columns with positions are copied.
    moving = dict.fromkeys(group.column for group in groups.values() if set(group.kinds) != {Kind.SENSOR})
    clean = _unwrapped({key: fill_non_finite(numeric[key]) for key in moving})
    flags = [numeric[key] > 0 for key in stale_columns(numeric).values()]
    stale = np.hstack(flags) if flags else None
    fps = max(map(len, numeric.values()), default=1) / (seconds or 1)
    limbs = limbs_of(clean, groups, fps)
    motions = {name: _motion(groups[name], limb, stale) for name, limb in limbs.items()}
    link_counterparts(limbs.values())
    states = [limb for limb in limbs.values() if limb.is_state]
    has_targets = any(limb.targets is not None and not limb.is_hand for limb in states)
    state = np.hstack([limb.values for limb in states]) if states and not has_targets else None
    any_stale = None if stale is None else stale.any(axis=1)
    for name, limb in limbs.items():
        if _is_learnt(groups[name]):
            motions[name].jump = _rounded(largest_jump(limb, any_stale, None if limb.is_state else state))
    noise = _CODEC_NOISE if from_video else 0
    return Measures(
        method=METHOD,
        task=task,
        seconds=seconds,
        non_finite=[key for key, values in numeric.items() if key != SUCCESS and not np.isfinite(values).all()],
        zero=[key for key in used if not numeric[key].any()],
        groups={name: motions.get(name) or _sensor(group, numeric[group.column]) for name, group in groups.items()},
        cameras={key: _camera_measures(each, clean, 1 / fps, noise) for key, each in images.items() if each},
    )


def fill_non_finite(values: Array) -> Array:
    """Replaces NaN and infinity with the value before, so that they count as neither motion nor a jump."""
    finite = np.isfinite(values)
    if not finite.all():
        rows = np.where(finite, np.arange(len(values))[:, None], finite.argmax(axis=0))
        values = np.nan_to_num(np.take_along_axis(values, np.maximum.accumulate(rows), axis=0))
    return np.clip(values.astype(np.float64), -_LARGEST, _LARGEST)


def _unwrapped(columns: Mapping[str, Array]) -> dict[str, Array]:
    """A state and its command may start on either side of an angle's leap, so columns of one width go together."""
    widths = {values.shape[1] for values in columns.values()}
    angles = {width: Angles([each for each in columns.values() if each.shape[1] == width]) for width in widths}
    return {key: angles[each.shape[1]].unwrapped(Angles([each]).unwrapped(each)) for key, each in columns.items()}


def _sensor(group: Group, values: Array) -> Motion:
    ends = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])[:, group.places]
    return Motion(group.column, Kind.SENSOR, span=_rounded(np.ptp(fill_non_finite(ends), axis=0).max()))


def _is_learnt(group: Group) -> bool:
    return group.is_main or section_of(group.column) is not None


def _motion(group: Group, limb: Limb, stale: Array | None) -> Motion:
    """Also sets the limb's `targets`."""
    motion = Motion(group.column, limb.kinds[0], span=_rounded(np.ptp(limb.values, axis=0).max()))
    if limb.is_state and (group.is_main or (limb.commands is not None and _is_learnt(group))):
        motion.followed, motion.astray = (round(share, 2) for share in following(limb))
        motion.held, motion.frozen_s = map(_rounded, holds(limb, stale))
        limb.targets = limb.paired if motion.followed >= FOLLOWED else None
    return motion


def _camera_measures(thumbnails: Thumbnails, columns: Mapping[str, Array], row_s: float, noise: int) -> CameraMeasures:
    rows, images = list(thumbnails), np.stack(list(thumbnails.values())).astype(np.int16)
    starts = [0]  # where each run of equal images starts
    for n in range(1, len(rows)):
        if np.abs(images[n] - images[starts[-1]]).max() > noise:
            starts.append(n)
    runs = [(rows[first], rows[after - 1]) for first, after in pairwise([*starts, len(rows)]) if after - first > 1]
    spans = {key: np.ptp(values, axis=0).max() for key, values in columns.items()} if runs else {}

    def moved(first: int, last: int, share: float) -> bool:
        return any(np.ptp(columns[key][first : last + 1], axis=0).max() > share * span for key, span in spans.items())

    stuck = [last - first for first, last in runs if moved(first, last, 0.3)]
    held = [last - first for first, last in runs if moved(first, last, 0.05)]
    is_stepping = len(held) >= _FEWEST_HOLDS and len(starts) <= len(runs) + 1  # no image is seen only once
    return CameraMeasures(
        black=_rounded(((images <= _BLACK_LEVEL).mean(axis=(1, 2)) >= _BLACK_AREA).mean()),
        blown=_rounded(((images >= _BLOWN_LEVEL).mean(axis=(1, 2)) >= _BLOWN_AREA).mean()),
        frozen=len(starts) == 1 and len(rows) > 2,
        stuck_s=_rounded(max(stuck, default=0) * row_s),
        held=_rounded(sum(held) / (rows[-1] - rows[0])) if is_stepping else 0,
    )


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
