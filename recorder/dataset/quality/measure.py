"""Measures an episode for `rules.judge`. These functions read no files."""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np

from recorder.dataset.quality.angles import Angles, may_wrap
from recorder.dataset.quality.cameras import camera_measures, image_facts, motion_during, pauses_of, rounded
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
from recorder.meta.ledger.measures import METHOD, Kind, Measures, Motion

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
    numeric = _numeric(columns)
    groups = {name: group for name, group in groups.items() if group.column in numeric}
    used = dict.fromkeys(group.column for group in groups.values())
    clean = positions_of(numeric, groups)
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
            motions[name].jump = rounded(largest_jump(limb, any_stale, None if limb.is_state else state))
    cameras = {key: image_facts(each, from_video) for key, each in images.items() if each}
    motion = motion_during(pauses, clean) if (pauses := pauses_of(cameras.values())) else {}
    return Measures(
        method=METHOD,
        task=task,
        seconds=seconds,
        non_finite=[k for k, v in numeric.items() if k != SUCCESS and v.dtype.kind == "f" and not np.isfinite(v).all()],
        zero=[key for key in used if not numeric[key].any()],
        groups={name: motions.get(name) or _sensor(group, numeric[group.column]) for name, group in groups.items()},
        cameras={key: camera_measures(each, motion, 1 / fps) for key, each in cameras.items()},
    )


def positions_of(columns: Mapping[str, Array], groups: Mapping[str, Group]) -> dict[str, Array]:
    """The columns that hold positions, finite and unwrapped. A window or a pad may be large, and is not copied."""
    numeric = _numeric(columns)
    moving = dict.fromkeys(
        group.column for group in groups.values() if any(kind is not Kind.SENSOR for kind in group.kinds)
    )
    return _unwrapped({key: fill_non_finite(numeric[key]) for key in moving if key in numeric})


def _numeric(columns: Mapping[str, Array]) -> dict[str, Array]:
    return {key: v.reshape(len(v), -1) for key, v in columns.items() if v.dtype.kind in "biuf" and v.size}


def fill_non_finite(values: Array) -> Array:
    """Replaces NaN and infinity with the value before, so that they count as neither motion nor a jump."""
    finite = np.isfinite(values)
    if not finite.all():
        rows = np.where(finite, np.arange(len(values))[:, None], finite.argmax(axis=0))
        values = np.nan_to_num(np.take_along_axis(values, np.maximum.accumulate(rows), axis=0))
    return np.clip(values.astype(np.float64), -_LARGEST, _LARGEST)


def _unwrapped(columns: Mapping[str, Array]) -> dict[str, Array]:
    """A state and its command may start on either side of an angle's leap, so columns of one width go together."""
    if not any(map(may_wrap, columns.values())):
        return dict(columns)
    widths = {values.shape[1] for values in columns.values()}
    angles = {width: Angles([each for each in columns.values() if each.shape[1] == width]) for width in widths}
    return {key: angles[each.shape[1]].unwrapped(Angles([each]).unwrapped(each)) for key, each in columns.items()}


def _sensor(group: Group, values: Array) -> Motion:
    ends = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])[:, group.places]
    return Motion(group.column, Kind.SENSOR, span=rounded(np.ptp(fill_non_finite(ends), axis=0).max()))


def _is_learnt(group: Group) -> bool:
    return group.is_main or section_of(group.column) is not None


def _motion(group: Group, limb: Limb, stale: Array | None) -> Motion:
    """Also sets the limb's `targets`."""
    motion = Motion(group.column, limb.kinds[0], span=rounded(limb.span))
    if limb.is_state and (group.is_main or (limb.commands is not None and _is_learnt(group))):
        motion.followed, motion.astray = (round(share, 2) for share in following(limb))
        motion.held, motion.frozen_s = map(rounded, holds(limb, stale))
        limb.targets = limb.paired if motion.followed >= FOLLOWED else None
    return motion
