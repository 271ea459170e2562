"""Decides what a field is for, from its protocol's hints, its values and its name."""

from __future__ import annotations

from typing import Literal, NamedTuple

from recorder.probe import words as known
from recorder.probe.contents import is_under
from recorder.probe.topics import ProbedTopic
from recorder.probe.values import ProbedField
from recorder.probe.words import among, words_of

Kind = Literal[
    "state", "command", "leader", "force", "imu", "tactile", "signal", "audio", "buttons", "settings", "diagnostics",
    "calibration", "unused",
]  # fmt: skip
SIGNALS: tuple[Kind, ...] = ("force", "imu", "tactile", "signal", "audio")
_HINTED: dict[str, Kind] = {
    "action": "command",
    "audio": "audio",
    "button": "buttons",
    "setting": "settings",
    "calibration": "calibration",
}
_SHORTEST_AUDIO_BLOCK = 32


class FieldRole(NamedTuple):
    kind: Kind
    why: str = ""  # empty if it is no guess. For `unused`, what the field is


def role_of(topic: ProbedTopic, field: ProbedField) -> FieldRole:
    hinted = (path for path in topic.hints.roles if is_under(field.path, path))
    hint = None if (path := max(hinted, key=len, default=None)) is None else topic.hints.roles[path]
    if hint in _HINTED:
        return FieldRole(_HINTED[hint])
    if hint == "signal":
        words = [*words_of(topic.hints.message_type), *field.words, *topic.words]
        return FieldRole(signal.kind if (signal := _signal_named(words)) else "signal")
    is_motion = among(field.words, known.VELOCITY | known.EFFORT | known.ACCELERATION | {"axes"})
    if hint == "state" or (hint == "extra" and is_motion):
        return _arm(topic, field)
    if hint == "extra":
        return FieldRole("diagnostics")
    if topic.protocol == "jpeg":
        return FieldRole("unused", "the image's header")
    return (
        _not_data(topic, field)
        or _calibration(topic, field)
        or _about_the_message(topic, field)
        or _not_motion(topic, field)
        or _signal(topic, field)
        or _arm(topic, field)
    )


def leaf_words(field: ProbedField) -> list[str]:
    return words_of(field.path.rpartition(".")[2])


def _named(kind: Kind, word: str) -> FieldRole | None:
    return FieldRole(kind, f'named "{word}"') if word else None


def _siblings(topic: ProbedTopic, field: ProbedField) -> dict[str, ProbedField]:
    parent = field.path.rpartition(".")[0]
    places = ((other, other.path.rpartition(".")) for other in topic.fields.values())
    return {name.lower(): other for other, (above, _, name) in places if above == parent}


def _not_data(topic: ProbedTopic, field: ProbedField) -> FieldRole | None:
    if among(field.words, known.CHECKSUM):
        return FieldRole("unused", "a checksum, a reserve or a covariance")
    if field.is_time:
        return FieldRole("unused", "a time")
    return FieldRole("unused", "a counter") if field.is_counter else None


def _calibration(topic: ProbedTopic, field: ProbedField) -> FieldRole | None:
    siblings, words = _siblings(topic, field), [*field.words, *topic.words]
    has_matrix = any(name in siblings and siblings[name].size == 9 for name in ("k", "matrix", "camera_matrix"))
    has_centre = "fx" in siblings and not siblings.keys().isdisjoint(("cx", "ppx"))
    if (has_matrix or has_centre) and among(leaf_words(field), known.CALIBRATION_KEYS):
        return FieldRole("calibration", "it looks like intrinsics")
    return _named(
        "calibration", among(words, known.CALIBRATION) or ("camera" in words and among(words, ["info"])) or ""
    )


def _about_the_message(topic: ProbedTopic, field: ProbedField) -> FieldRole | None:
    leaf = leaf_words(field)
    is_header = field.size <= 4 and bool(leaf) and all(among([word], known.HEADER) for word in leaf)
    if is_header and (
        topic.cameras or (not field.changes and not among(leaf, ["width", "height", "w", "gain", "depth"]))
    ):
        return FieldRole("unused", "it describes an image or an array")
    return None


def _not_motion(topic: ProbedTopic, field: ProbedField) -> FieldRole | None:
    leaf, is_flag = leaf_words(field), field.dtypes == {"bool"}
    is_motion = bool(among(field.words, known.POSITION | known.VELOCITY | known.POSE | known.BODY | known.FORCE))
    context = [] if is_motion else topic.words
    found = (
        _named("settings", among(field.words, known.SETTING))
        or _named("diagnostics", among([word for word in leaf if word != "is" or not is_motion], known.DIAGNOSTIC))
        or _named("buttons", among([*field.words, *context], known.BUTTON))
        or _named("settings", among(context, ["config", "setting", "param", "parameter"]))
        or _named("diagnostics", among([*field.words, *context], ["error", "battery", "diagnostic", "temperature"]))
    )
    is_gripper = among([*field.words, *topic.words], known.GRIPPER - {"trigger"} | known.TACTILE)
    if found or not is_flag or is_gripper:
        return found
    return FieldRole("buttons" if _arm(topic, field).kind == "leader" else "diagnostics", "it is true or false")


def _signal_named(words: list[str]) -> FieldRole | None:
    return (
        _named("audio", among(words, known.AUDIO))
        or _named("tactile", among(words, known.TACTILE))
        or _named("imu", among(words, known.IMU))
        or _named("force", among(words, known.FORCE) or ("f" in words and among(words, ["ext"])) or "")
    )


def _signal(topic: ProbedTopic, field: ProbedField) -> FieldRole | None:
    arm = _arm(topic, field)
    if arm.kind == "command" or among(field.words, known.JOINTS):
        return None
    siblings, has_body = _siblings(topic, field), among(field.words, known.GRIPPER | {"pose", "pos", "position"})
    found = _signal_named(field.words) or _signal_named([] if has_body else topic.words)
    if found and (found.kind != "audio" or field.size > 1):
        return found
    if among(leaf_words(field), known.TORQUE) and not siblings.keys().isdisjoint(known.FORCE):
        return FieldRole("force", "it comes with a force")
    if among(field.words, known.ACCELERATION) and field.size == 3:
        return FieldRole("imu", "it is an acceleration")
    if field.size >= _SHORTEST_AUDIO_BLOCK and (field.latest.dtype == "int16" and len(field.shape) == 1):
        return FieldRole("audio", "it is a long run of int16")
    is_grid = len(field.shape) > 1 and min(field.shape[:2]) >= 4 and not among(field.words, known.POSE | known.BODY)
    return FieldRole("tactile", "it is a grid") if is_grid and field.shape != (4, 4) and arm.kind == "state" else None


def _arm(topic: ProbedTopic, field: ProbedField) -> FieldRole:
    """A field's own name counts before its topic's."""
    own, leaf = field.words, leaf_words(field)
    is_command = leaf in (["control"], ["ctrl"]) or (len(leaf) > 1 and leaf[-1] in ("d", "c"))  # as in Franka's `q_d`
    has_commands = any(among(other.words, known.COMMAND) for other in topic.fields.values())
    context = [word for word in topic.words if word != "teleop" or not has_commands]
    return (
        _named("command", among(own, known.COMMAND) or (field.path.rpartition(".")[2] if is_command else ""))
        or _named("leader", among(own, known.LEADER))
        or _named("state", among(own, known.FOLLOWER))
        or _named("command", among(context, known.COMMAND))
        or _named("leader", among(context, known.LEADER))
        or _named("state", among([*context, *own], known.FOLLOWER | {"state"}))
        or FieldRole("state", "not named as a command or a leader")
    )
