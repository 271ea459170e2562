"""Groups a dataset's values by limb, under names that can be spoken."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from math import prod
from typing import NamedTuple

from recorder.meta.format.modality import Modality, section_of
from recorder.meta.format.schema import Feature

_LIMBS = {
    "gripper": {"gripper"},
    "hand": {"hand", "finger", "thumb"},
    "leg": {"leg", "hip", "knee", "ankle"},
    "arm": {"arm", "shoulder", "elbow", "forearm", "wrist"},
}
_TRUNK = {"waist": {"waist", "torso"}, "head": {"head", "neck"}}  # `left_waist` is the first joint of an arm


class Group(NamedTuple):
    column: str
    places: list[int]
    names: tuple[str, ...] = ()  # of its values, if they have any


def words(name: str) -> list[str]:
    """Splits a name such as `left_hand`, `kLeftHand` or `left.hand`."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def groups_of(features: Mapping[str, Feature], modality: Modality | None) -> dict[str, Group]:
    """Keyed by `state.<name>` or `action.<name>`. Uses the slices of `modality.json`, or else the values' names."""
    slices = modality.slices() if modality else {}
    groups: dict[str, Group] = {}
    for key, feature in features.items():
        width, section = prod(feature.shape), section_of(key)
        if not feature.is_numeric or not width:
            continue
        own = {name: list(range(a, b)) for name, (column, a, b) in slices.items() if column == key and a < b <= width}
        if section and len(own) < 2:
            limbs, whole = limbs_of(feature.flat_names() or ()), key.partition(".")[2] or key
            if len(limbs) > 1:
                prefix = "" if whole in ("state", "action") else f"{whole} "
                own = {f"{section}.{prefix}{limb or section}": places for limb, places in limbs.items()}
            own = own or {f"{section}.{whole}": list(range(width))}
        names = feature.flat_names() or []
        for name, places in own.items():
            groups[name] = Group(key, places, tuple(names[n] for n in places) if len(names) == width else ())
    return groups


def limbs_of(names: Iterable[str]) -> dict[str, list[int]]:
    """The places of each limb's values. Those whose names show no limb are under the empty name."""
    limbs: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        spoken = set(words(name))
        side = [side for side in ("left", "right") if side in spoken][:1]
        limb = [limb for limb, signs in _LIMBS.items() if signs & spoken][:1] or (["arm"] if side else [])
        if "wheel" in spoken:
            side, limb = [], ["base"]
        limb = limb or [part for part, signs in _TRUNK.items() if signs & spoken][:1]
        limbs.setdefault("_".join(side + limb), []).append(place)
    return limbs
