"""Groups a dataset's values by limb, under names that can be spoken."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from math import prod
from typing import NamedTuple

from recorder.dataset.quality.kinds import kind_of
from recorder.meta.format.modality import DEFAULT_COLUMN, Modality, section_of
from recorder.meta.format.schema import Feature, window_times_column
from recorder.meta.ledger.measures import Kind

MAIN_COLUMNS = {*DEFAULT_COLUMN.values(), "state", "actions"}  # the last two are openpi's names

_MOST_JOINTS = 256  # a wider column is a sound, a scan or an embedding
_LIMBS = {
    "gripper": {"gripper"},
    "hand": {"hand", "finger", "thumb"},
    "leg": {"leg", "hip", "knee", "ankle"},
    "arm": {"arm", "shoulder", "elbow", "forearm", "wrist"},
}
_TRUNK = {"waist": {"waist", "torso"}, "head": {"head", "neck"}}  # `left_waist` is the first joint of an arm


class Value(NamedTuple):
    name: str  # empty if it has none
    kind: Kind


class Group(NamedTuple):
    column: str
    places: list[int]
    values: tuple[Value, ...] = ()  # one for each place, or none

    @property
    def kinds(self) -> list[Kind]:
        return [value.kind for value in self.values] or [Kind.UNKNOWN] * len(self.places)

    @property
    def is_main(self) -> bool:
        return self.column in MAIN_COLUMNS

    def positions(self) -> Group:
        """Without forces, velocities and the like."""
        if Kind.SENSOR not in self.kinds:
            return self
        kept = [n for n, kind in enumerate(self.kinds) if kind is not Kind.SENSOR]
        return Group(self.column, [self.places[n] for n in kept], tuple(self.values[n] for n in kept if self.values))


def words(name: str) -> list[str]:
    """Splits a name such as `left_hand`, `kLeftHand` or `left.hand`."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def groups_of(features: Mapping[str, Feature], modality: Modality | None) -> dict[str, Group]:
    """Keyed by `state.<name>` or `action.<name>`. Uses the slices of `modality.json`, or else the values' names."""
    slices = modality.slices() if modality else {}
    groups: dict[str, Group] = {}
    for key, feature in features.items():
        width, section = prod(feature.shape), "state" if key == "state" else section_of(key)
        if not feature.is_numeric or not width:
            continue
        own = {name: list(range(a, b)) for name, (column, a, b) in slices.items() if column == key and a < b <= width}
        if section and len(own) < 2:
            limbs, whole = limbs_of(feature.flat_names() or ()), key.partition(".")[2] or key
            if len(limbs) > 1:
                prefix = "" if whole in ("state", "action", "actions") else f"{whole} "
                own = {f"{section}.{prefix}{limb or section}": places for limb, places in limbs.items()}
            own = own or {f"{section}.{whole}": list(range(width))}
        is_array = window_times_column(key) in features or (len(feature.shape) > 1 and key not in MAIN_COLUMNS)
        names = feature.flat_names() or []
        names = names if len(names) == width else [""] * width
        for name, places in own.items():
            if is_array or width > _MOST_JOINTS:  # it holds impacts, not a motion
                values = (Value("", Kind.SENSOR),) * len(places)
            else:
                said = {*words(name), *words(key)}
                kinds = (kind_of({*words(names[n])}, said, is_last=n == places[-1]) for n in places)
                values = tuple(map(Value, (names[n] for n in places), kinds))
            groups[name] = Group(key, places, values)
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
