"""Tells from its names what a value measures. A leap is a glitch in a joint, and an everyday event in a force."""

from __future__ import annotations

import re
from collections.abc import Set

from recorder.meta.ledger.measures import Kind

_SENSOR = re.compile(
    r"q?vel(ocit\w+|s)?|dq|speeds?|twists?|rates?|[vw][xyz]|deltas?|q?acc(el\w*)?|gyro\w*|imu"
    r"|efforts?|torques?|tau|forces?|wrench(es)?|ft|f[xyz]|loads?|currents"
    r"|tactile|taxels?|touch|contacts?|pressures?|audio|mic|microphones?|sound|emg|lidar|scan"
    r"|quat\w*|q[wxyz]|tokens?|embeddings?|latents?|buttons?|mode"
)
_POSITION = {"pos", "position", "positions", "pose", "qpos", "angle", "angles"}
_JOINT = _POSITION | {"joint", "joints", "motor", "q"}
_FINGER = {"finger", "fingers", "thumb", "pinky"}
_HAND = _FINGER | {"grip", "gripper", "grippers", "hand", "hands", "jaw", "claw"}
_LEG = {"leg", "legs", "hip", "knee", "ankle"}
_ARM_JOINT = {"shoulder", "elbow", "forearm", "wrist", "waist", "torso", "neck"}
_AXES = {"x", "y", "z"}


def kind_of(own: Set[str], group: Set[str], *, is_last: bool) -> Kind:
    """Takes the words of the value's name, and those of its group and column."""
    own, group = ({word.rstrip("0123456789") for word in each} for each in (own, group))
    said = own | group
    if any(map(_SENSOR.fullmatch, said)) or ("current" in said and not said & _POSITION):
        return Kind.SENSOR
    if said & _HAND and (said & _FINGER or not own & _AXES):  # `hand_x` is where the hand is
        return Kind.HAND
    if said & _LEG:
        return Kind.LEG
    if own & _ARM_JOINT or (said & {"arm", "arms", *_ARM_JOINT} and not is_last):  # an arm may end in its gripper
        return Kind.ARM
    return Kind.JOINT if said & {"arm", "arms", *_JOINT, *_ARM_JOINT} else Kind.UNKNOWN
