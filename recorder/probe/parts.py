"""Turns a topic's fields into parts: joins single numbers, finds their names, and says which cannot be stored."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Literal, NamedTuple

import numpy as np

from recorder.meta.format.arrays import Array
from recorder.meta.profile.rig import MAX_PART_SIZE
from recorder.probe import words as known
from recorder.probe.roles import SIGNALS, FieldRole, role_of
from recorder.probe.topics import ProbedTopic
from recorder.probe.values import ProbedField
from recorder.probe.words import among, side_of, telling, words_of
from recorder.sources.discovery import StatedPart
from recorder.sources.fields import MalformedError, numbers
from recorder.sources.windows import sample_rate_hz, samples

Quantity = Literal["position", "velocity", "effort", "acceleration", "unknown"]
_SUFFIXES = known.POSITION | known.VELOCITY | known.EFFORT | {"current", "temperature"}  # as in `elbow.pos`
_NAME_LISTS = ("name", "names", "joint_names", "joints", "motor_names", "motors", "labels")
_MOST_CHANNELS = 8


class LeftOut(NamedTuple):
    topic: ProbedTopic
    path: str
    why: str


@dataclass(eq=False)
class ProbedPart:
    topic: ProbedTopic
    role: FieldRole
    fields: list[ProbedField]
    field: str  # the path in the profile
    words: list[str]  # its own; those of the single numbers in it are in `names`
    shape: tuple[int, ...]  # of one sample
    names: list[str] | None = None
    per_message: float | None = None  # samples, if they come in blocks
    name: str = ""
    window: int | None = None
    stated: StatedPart | None = None

    @property
    def paths(self) -> list[str]:
        return [field.path for field in self.fields]

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def selects_by_name(self) -> bool:
        """Then `names` must stay as the protocol gave them."""
        return self.field in self.topic.hints.names and "," not in self.field

    @property
    def name_lists(self) -> dict[str, list[str]]:
        """By path, the lists of names in its messages that its values are taken to follow."""
        lists = {path: self.topic.texts.get(path) or [] for path in _name_paths(self.fields[0])}
        own = {path: names for path, names in lists.items() if len(names) == self.size}
        return own if self.names and not self.selects_by_name else {}

    @property
    def sample_rate_hz(self) -> float:
        stated = self.per_message and sample_rate_hz(self.fields[0].message, self.field)
        return stated or self.topic.timeline().rate_hz * (self.per_message or 1)

    @cached_property
    def all_words(self) -> list[str]:
        return [*self.topic.words, *self.words]

    @cached_property
    def side(self) -> str:
        sides = {side_of(words_of(name)) for name in self.names or ()}
        return side_of(self.fields[0].words) or side_of(self.topic.words) or (sides.pop() if len(sides) == 1 else "")

    @cached_property
    def quantity(self) -> Quantity:
        quantity = _quantity(self.fields[0].words)
        if quantity == "unknown" and len(self.fields) > 1 and self.is_pose:
            return "position"
        return _quantity(self.topic.words) if quantity == "unknown" and not telling(self.words) else quantity

    @cached_property
    def is_gripper(self) -> bool:
        if self.selects_by_name and all(map(_is_gripper_joint, self.names or ())):
            return True
        return self.size <= 2 and bool(among([*self.fields[0].words, *self.topic.words], known.GRIPPER))

    @cached_property
    def is_base(self) -> bool:
        is_cmd_vel = self.all_words[:2] == ["cmd", "vel"]
        return is_cmd_vel or bool(
            among(self.all_words, known.BASE) and not among(self.words, known.JOINTS | known.POSE)
        )

    @cached_property
    def is_pose(self) -> bool:
        if self.is_gripper or among(self.words, known.JOINTS):
            return False
        has_axes = {"x", "y"} <= set(self.names or ()) or known.AXES.issuperset(self.names or ["none"])
        is_point = self.size == 3 and not self.names and among(self.words, ["pos", "position"])
        if is_point and not among(self.all_words, known.BODY | known.JOINTS):
            return True
        return has_axes or self.shape == (4, 4) or bool(among(self.all_words, known.POSE))

    @property
    def is_joints(self) -> bool:
        return self.quantity in ("position", "unknown") and not (self.is_gripper or self.is_pose or self.is_base)

    @property
    def is_unknown(self) -> bool:
        """Whether nothing in its name says that it belongs to the robot."""
        is_named = among(self.all_words, known.FOLLOWER | known.BODY | known.POSITION | known.POSE | {"state", "robot"})
        return self.quantity == "unknown" and not (is_named or self.side or self.names)

    def latest(self) -> Array:
        """Its values in the last message, flat."""
        values = np.concatenate([field.latest.ravel() for field in self.fields]).astype(np.float64)
        if not self.selects_by_name:
            return values
        by_name = dict(zip(self.topic.hints.names[self.field], values, strict=False))
        return np.array([by_name.get(name, np.nan) for name in self.names or ()])

    def stem(self) -> str:
        """What to call it."""
        side = f"arm{self.side}" if self.side.isdecimal() else self.side
        words = [word for word in telling(self.all_words) if word not in (self.side, self.side[:1])]
        if self.is_gripper and not among(words, known.GRIPPER):
            words = [word for word in words if not among([word], known.POSITION)] + ["gripper"]
        if self.role.kind in ("state", "command", "leader") and self.is_joints:
            words = ["joints" if among([word], known.POSITION) else word for word in words] or ["joints"]
        return "_".join(dict.fromkeys(filter(None, [side, *(words or self.words)])))

    def reorder(self, order: Sequence[int]) -> None:
        """Makes its values come in that order of their present places."""
        assert self.names
        self.names = [self.names[n] for n in order]
        if len(self.fields) > 1:
            self.fields = [self.fields[n] for n in order]
            self.field = _joined_path(self.fields)
        elif self.field not in self.topic.hints.names:
            chosen, whole = ",".join(map(str, order)), f".0:{self.size}."
            self.field = self.field.replace(whole, f".{chosen}.") if whole in self.field else f"{self.field}.{chosen}"


def parts_of(topic: ProbedTopic) -> tuple[list[ProbedPart], list[LeftOut]]:
    """Every field but the topic's time and counter is in one of the two."""
    parts: list[ProbedPart] = []
    left_out = [LeftOut(topic, path, why) for path, why in topic.others.items() if path not in topic.fields]
    scalars: dict[object, list[ProbedPart]] = defaultdict(list)
    for field in topic.fields.values():
        if field.path in (topic.time_field(), topic.counter_field()):
            continue
        part = _part(topic, field, role_of(topic, field))
        if problem := part.role.why if part.role.kind == "unused" else _problem(part):
            left_out.append(LeftOut(topic, field.path, problem))
            continue
        parts += _by_limb(part) if part.selects_by_name else [part]
        prefix, key, suffix = _split(field.path)
        if not field.shape and part.role.kind != "calibration" and key == key.strip() and "," not in field.path:
            quantity = _quantity(field.words) if part.role.kind in ("state", "command", "leader") else ""
            quantity = "position" if quantity == "unknown" else quantity
            scalars[part.role.kind, prefix, suffix, quantity, part.side, part.is_gripper].append(part)
            part.names = [f"{key}.{suffix}"] if suffix else None
    for group in (group for group in scalars.values() if len(group) > 1):
        if joined := _joined(group):
            parts = [joined if part is group[0] else part for part in parts if part not in group[1:]]
    read = {path for part in parts if part.names for path in _name_paths(part.fields[0]) if path in topic.texts}
    return parts, [entry for entry in left_out if entry.path not in (*read, topic.tag and topic.tag[0])]


def _part(topic: ProbedTopic, field: ProbedField, role: FieldRole) -> ProbedPart:
    shape = tuple(side for side in field.shape if side != 1) or (1,)
    part = ProbedPart(topic, role, [field], field.path, field.words, shape)
    if role.kind in SIGNALS and _is_block(part):
        part.shape = field.shape[1:] or (1,)
        part.per_message = sum(shape[0] * n for shape, n in field.shapes.items()) / field.shapes.total()
    elif field.path in topic.hints.names:
        part.names = list(topic.hints.names[field.path])
        part.words = words_of(re.sub(r"points\.0\.|\.[^.]*,[^.]*$", "", field.path))  # a list of keys names nothing
    elif len(shape) == 1 and role.kind not in SIGNALS and not among(field.words, known.POSE):
        part.names = _sent_names(topic, field)
    return part


def _by_limb(part: ProbedPart) -> list[ProbedPart]:
    """One message may hold the joints of both arms and their grippers, where each has its own commands."""
    limbs: dict[tuple[str, bool], list[str]] = defaultdict(list)
    for name in part.names or ():
        limbs[side_of(words_of(name)) if not side_of(part.topic.words) else "", _is_gripper_joint(name)].append(name)
    return [replace(part, names=names, shape=(len(names),)) for names in limbs.values()] or [part]


def _is_gripper_joint(name: str) -> bool:
    return bool(among(words_of(name), known.GRIPPER | {"finger", "knuckle"}))


def _is_block(part: ProbedPart) -> bool:
    """Whether the field's first axis is time."""
    field = part.fields[0]
    if not all(field.shapes) or len({shape[1:] for shape in field.shapes}) > 1:
        return False
    if part.role.kind == "audio" or (len(field.shapes) > 1 and len(field.shape) > 1):
        return True
    is_wrenches = part.role.kind == "force" and field.shape[1:] == (6,) and field.shape[0] > 2
    is_said = among(field.words, known.BLOCK) or sample_rate_hz(field.message, field.path)
    return is_wrenches or (len(field.shape) > 1 + (part.role.kind == "tactile") and bool(is_said))


def _is_readable_block(part: ProbedPart) -> bool:
    try:
        samples(part.fields[0].message, part.field, part.shape, "float64")
    except MalformedError:
        return False
    return True


def _problem(part: ProbedPart) -> str | None:
    field, topic = part.fields[0], part.topic
    if not field.path.isprintable():
        return "its name is not plain text"
    if part.role.kind == "calibration":
        return None
    if field.shapes.total() < topic.usual_count:
        return f"only {field.shapes.total()} of {len(topic.arrivals)} messages have it"
    if not part.per_message and len({prod(shape) for shape in field.shapes}) > 1:
        return "its length varies"
    if not part.size or part.per_message == 0:
        return "it is empty"
    if field.is_all_nan and part.quantity in ("velocity", "effort"):  # as ros2_control sends what a joint lacks
        return "it is always NaN"
    if part.per_message and not _is_readable_block(part):
        return "its rows differ in length"
    if part.role.kind == "audio" and part.size > _MOST_CHANNELS:
        return "its first axis is not time. Send audio as (samples, channels)"
    if part.size > MAX_PART_SIZE or len(part.shape) > 4:
        return f"an array of {field.shape}, which is no image and too large for a feature"
    if not part.selects_by_name and any(topic.texts.get(path, ()) is None for path in _name_paths(field)):
        return "the order of its names varies. Send them in one order"
    return None


def _name_paths(field: ProbedField) -> list[str]:
    """Where its names may be: beside it, or at the top of the message."""
    parent = field.path.rpartition(".")[0]
    own = [f"{field.path}_names", f"names.{field.path}"]
    return [*own, *(f"{above}{key}" for above in (f"{parent}.", "") for key in _NAME_LISTS)] if field.shape else []


def _sent_names(topic: ProbedTopic, field: ProbedField) -> list[str] | None:
    lists = (topic.texts.get(path) or [] for path in _name_paths(field))
    return next((list(names) for names in lists if len(set(names)) == len(names) == field.size), None)


def _quantity(words: Sequence[str]) -> Quantity:
    if among(words, known.ACCELERATION):
        return "acceleration"
    if among(words, known.VELOCITY):
        return "velocity"
    if among(words, known.EFFORT) or among(words[-1:], ["current"]):
        return "effort"
    return "position" if among(words, known.POSITION | known.POSE | known.BODY) else "unknown"


def _split(path: str) -> tuple[str, str, str]:
    """The steps before the one that names a joint or an axis, that step, and the quantity after it."""
    *steps, last = path.split(".")
    if steps and last.lower() in _SUFFIXES:
        return ".".join(steps[:-1]), steps[-1], last
    return ".".join(steps), last, ""


def _joined_path(fields: Sequence[ProbedField]) -> str:
    prefix, _, suffix = _split(fields[0].path)
    return ".".join(filter(None, (prefix, ",".join(_split(field.path)[1] for field in fields), suffix)))


def _joined(group: Sequence[ProbedPart]) -> ProbedPart | None:
    """One part for single numbers that belong together, such as `position.x,y,z`. None if no path can select them."""
    first, fields = group[0], [part.fields[0] for part in group]
    path, (prefix, _, suffix) = _joined_path(fields), _split(fields[0].path)
    try:
        numbers(fields[0].message, path, len(fields))
    except MalformedError:
        return None
    names = [".".join(filter(None, _split(field.path)[1:])) for field in fields]
    shared = [word for word in fields[0].words if all(word in field.words for field in fields)]
    words = shared or words_of(f"{prefix} {suffix}")
    return ProbedPart(first.topic, first.role, fields, path, words, (len(fields),), names)
