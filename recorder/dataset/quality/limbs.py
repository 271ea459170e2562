"""Takes the positions out of a take's columns, limb by limb, each with its commands."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from recorder.dataset.quality.groups import Group
from recorder.meta.format.arrays import Array
from recorder.meta.ledger.measures import Kind


@dataclass
class Limb:
    """A group's values, less forces and the like. Arrays have a column for each value."""

    values: Array
    kinds: list[Kind]
    fps: float
    is_state: bool
    reach: float  # the widest range among like values of its column
    commands: Array | None = None  # of a state: the action for this limb, in any space
    paired: Array | None = None  # the action's value for each of `values`, in any unit
    targets: Array | None = None  # `paired`, once the limb is seen to follow it
    counterparts: dict[int, Array] = field(default_factory=dict)  # by place: a joint's target, or a target's joint

    @cached_property
    def span(self) -> float:
        """The widest range of any of its values."""
        return float(np.ptp(self.values, axis=0).max())

    @cached_property
    def is_hand(self) -> bool:
        return self.kinds.count(Kind.HAND) == len(self.kinds)

    @property
    def is_commanded(self) -> bool:
        return self.targets is not None or not self.is_state

    def rows(self, seconds: float) -> int:
        return max(1, round(seconds * self.fps))


def limbs_of(columns: Mapping[str, Array], groups: Mapping[str, Group], fps: float) -> dict[str, Limb]:
    """`columns` are finite, with unwrapped angles. A group that has no positions is left out."""
    kept = {name: each for name, group in groups.items() if (each := group.positions()).places}
    limbs = {
        name: Limb(columns[group.column][:, group.places], group.kinds, fps, name.startswith("state."), 0)
        for name, group in kept.items()
    }
    for name, limb in limbs.items():
        alike = (n for n, g in kept.items() if g.column == kept[name].column and limbs[n].is_hand == limb.is_hand)
        limb.reach = max(limbs[other].span for other in alike)
        if limb.is_state:
            limb.commands, limb.paired = _commands(name, kept[name], groups, columns)
    return limbs


def link_counterparts(limbs: Collection[Limb]) -> None:
    """Call it once the states' `targets` are set."""
    joints: dict[bytes, Array] = {}
    for limb in limbs:
        if limb.targets is not None:
            limb.counterparts = dict(enumerate(limb.targets.T))
            joints |= {target.tobytes(): joint for target, joint in zip(limb.targets.T, limb.values.T, strict=True)}
    for limb in limbs:
        if not limb.is_state:
            limb.counterparts = {
                n: joints[key] for n, each in enumerate(limb.values.T) if (key := each.tobytes()) in joints
            }


def _commands(
    name: str, own: Group, groups: Mapping[str, Group], columns: Mapping[str, Array]
) -> tuple[Array | None, Array | None]:
    """Pairs values by name, or else by their order in the action's group of the same name."""
    part = name.removeprefix("state.")
    wanted = [value.name for value in own.values]
    actions = {key: group for key, group in groups.items() if key.startswith("action.") and group.column in columns}
    action = actions.get(f"action.{part}")
    if own.is_main:
        main = [group for group in actions.values() if group.is_main]
        named = {value.name: n for group in main for value, n in zip(group.values, group.places, strict=False)}
        if wanted and all(wanted) and named.keys() >= set(wanted) and len(set(wanted)) == len(wanted):
            paired = columns[main[0].column][:, [named[each] for each in wanted]]
            return paired, paired
        if action is None and main and (len(main) == 1 or part == "state"):
            action = Group(main[0].column, sorted(n for group in main for n in group.places))
    if action is None:
        return None, None
    commands = columns[action.column][:, action.places]
    names = [value.name for value in action.values]
    is_shuffled = any(each in names and each != there for each, there in zip(wanted, names, strict=False))
    return commands, commands if len(action.places) == len(own.places) and not is_shuffled else None
