"""Sorts the parts into features, and gives them their names, types and windows."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recorder.meta.format.schema import check_feature_name
from recorder.meta.profile.rig import MAX_WINDOW_VALUES
from recorder.probe.arms import ACTION, STATE, Pairs, arrange
from recorder.probe.parts import ProbedPart
from recorder.probe.roles import SIGNALS, FieldRole
from recorder.probe.words import AXES, UniqueNames
from recorder.sources.windows import window_for

_FEATURES = {"buttons": "teleop.buttons", "settings": "observation.settings", "diagnostics": "observation.diagnostics"}
_NEXT_STATE = "The action will be the next state, because of --action. The starter profile does not say so."
_SMALL_TYPES = ("uint8", "int16")
_AS_FAST = 1.02  # a stream within this of the rows' rate loses no samples worth a window


@dataclass
class ProbedFeature:
    parts: list[ProbedPart]

    @property
    def dtype(self) -> str:
        if stated := self.parts[0].stated:
            return stated.dtype
        fields = [field for part in self.parts for field in part.fields]
        sent = {field.latest.dtype.name for field in fields}
        if len(sent) == 1 and sent <= {*_SMALL_TYPES} and self.parts[0].role.kind in SIGNALS:
            return sent.pop()
        return np.result_type(*(dtype for field in fields for dtype in field.dtypes)).name

    @property
    def shape(self) -> tuple[int, ...]:
        first = self.parts[0]
        sample = first.shape if len(self.parts) == 1 else (sum(part.size for part in self.parts),)
        return (first.window, *sample) if first.window else sample

    def entry(self, part: ProbedPart, source: str) -> dict[str, Any]:
        """The part as a profile has it."""
        extent = {"shape": list(part.shape)} if len(part.shape) > 1 else {"size": part.size}
        window = {"window": part.window} if part.window else {}
        return {"source": source, "field": part.field} | ({"names": part.names} if part.names else extent) | window


def lay_out(
    parts: Sequence[ProbedPart], fps: int, taken: Collection[str], next_state: bool
) -> tuple[dict[str, ProbedFeature], list[str]]:
    """Returns the features, and notes on what they lack. `taken` are the features that a publisher describes."""
    features = _stated(parts)
    parts = [part for part in parts if not part.stated]
    _set_unknown_aside([part for part in parts if part.role.kind == "state"])
    grouped, pairs = arrange([part for part in parts if part.role.kind in ("state", "command", "leader")])
    for kind in SIGNALS:
        grouped |= _signals(f"observation.{kind}", [part for part in parts if part.role.kind == kind], fps)
    for part in (part for part in parts if part.role.kind in _FEATURES):
        part.shape = (part.size,)
        grouped.setdefault(_FEATURES[part.role.kind], []).append(part)
    stated = {key: feature.parts for key, feature in features.items() if ACTION not in features}
    for key, members in grouped.items():
        is_joinable = all(len(part.shape) == 1 for part in members)
        for group in [members] if is_joinable else [[part] for part in members]:
            _name_parts(group, pairs)
            features[_free_key(key, {*taken, *features})] = ProbedFeature(group)
    on_action = [_NEXT_STATE] if next_state else _unmatched(grouped | stated, pairs, taken)
    return features, [*on_action, *_too_fast(parts, fps)]


def _stated(parts: Sequence[ProbedPart]) -> dict[str, ProbedFeature]:
    features: dict[str, ProbedFeature] = {}
    names: dict[str, UniqueNames] = defaultdict(UniqueNames)
    for part in parts:
        if stated := part.stated:
            part.name = names[stated.feature].new(stated.name, "value")
            features.setdefault(stated.feature, ProbedFeature([])).parts.append(part)
    return features


def _set_unknown_aside(parts: Sequence[ProbedPart]) -> None:
    """Where some parts are plainly the robot's, a topic of no known name is not added to them."""
    robots = {part.topic for part in parts if not part.is_unknown}
    for part in (part for part in parts if robots and part.topic not in robots):
        if part.topic.is_continuous:
            part.role = FieldRole("signal", "its name is not known")
        else:
            part.role = FieldRole("settings", "it is seldom sent")


def _signals(key: str, parts: Sequence[ProbedPart], fps: int) -> dict[str, list[ProbedPart]]:
    """Parts with a window can be joined only within a source, and an array cannot be joined at all."""
    groups: dict[object, list[ProbedPart]] = defaultdict(list)
    for part in sorted(parts, key=lambda part: (not part.side, part.side)):
        is_alone = part.per_message or len(part.shape) > 1
        groups[part if is_alone else part.topic if _loses_samples(part, fps) else None].append(part)
    for group in groups.values():
        for part in group if _loses_samples(group[0], fps) else ():
            part.window = _window(group, fps)
    if len(groups) == 1:
        return {key: next(iter(groups.values()))}
    has_sides = len({group[0].side for group in groups.values()} - {""}) == len(groups)
    names, own = UniqueNames(), key.rpartition(".")[2]
    stems = (group[0].side if has_sides else group[0].stem().replace(own, "") for group in groups.values())
    return {f"{key}_{names.new(stem, 'other')}": group for stem, group in zip(stems, groups.values(), strict=True)}


def _loses_samples(part: ProbedPart, fps: int) -> bool:
    return bool(part.per_message) or part.sample_rate_hz > _AS_FAST * fps


def _window(group: Sequence[ProbedPart], fps: int) -> int:
    """The rate is rounded, so that a rig gets the same shape each time that it is probed."""
    rate_hz = group[0].sample_rate_hz
    rate_hz = float(f"{rate_hz:.2g}") if rate_hz < 10_000 else round(rate_hz, -2)
    return max(1, min(window_for(rate_hz, fps), MAX_WINDOW_VALUES // sum(part.size for part in group)))


def _too_fast(parts: Sequence[ProbedPart], fps: int) -> Iterator[str]:
    for part in parts:
        if part.window and part.window < part.sample_rate_hz / fps:
            yield f"No window can hold every sample of {part.name}. The rest stay in raw/."


def _name_parts(parts: Sequence[ProbedPart], pairs: Pairs) -> None:
    """An action part is named after the state that it moves. No two values of a feature share a name, if possible."""
    names = UniqueNames()
    for part in parts:
        moved = pairs.get(part, part)
        is_alike = moved is not part and part.quantity in (moved.quantity, "unknown", "position")
        part.name = names.new(moved.name if is_alike else part.stem(), "value")
    uses = Counter(name for part in parts for name in part.names or ())
    joints = (part for part in parts if not AXES.issuperset(part.names or ()))
    sides = Counter(part.side for part in joints if any(uses[name] > 1 for name in part.names or ()))
    for part in (part for part in parts if part.names and not part.selects_by_name):
        own = part.names or []
        if AXES.issuperset(own) or any(uses[name] > 1 for name in own):
            prefix = part.side if part.side and sides[part.side] == 1 and not AXES.issuperset(own) else part.name
            part.names = [f"{prefix}_{name}" for name in own]


def _free_key(key: str, taken: Collection[str]) -> str:
    key = key.replace("image", "img")
    try:
        check_feature_name(key)
    except ValueError:
        key = f"{key.partition('.')[0]}.array"
    while key in taken:
        key += "_extra"
    return key


def _unmatched(features: dict[str, list[ProbedPart]], pairs: Pairs, taken: Collection[str]) -> Iterator[str]:
    remedy = "If a leader arm or a command is among the state, name its endpoint: recorder probe leader=PORT ..."
    state, action = features.get(STATE, []), features.get(ACTION, [])
    if state and not action and ACTION not in taken:
        yield "No action was found, and training needs one." + ("" if state[0].stated else f" {remedy}")
        yield (
            f"If nothing sends commands, use the next state: add the feature `action: {{next: {STATE}}}`, "
            "or import with --action next-state."
        )
    elif state and (loose := [part.name for part in action if part.is_joints and part not in pairs]):
        yield f"Nothing in the state matches {', '.join(loose)} in the action. Check the order of both."
    elif action and (idle := [part.name for part in state if part.is_joints and part not in pairs.values()]):
        yield f"No action was found for {', '.join(idle)}."
    for part, moved in pairs.items():
        if part.size != moved.size and not part.is_pose:
            yield f"{moved.name} has {moved.size} values in the state and {part.size} in the action."
