"""The features that a row of xr_teleoperate makes, in the order of Unitree's own converter."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from recorder.sources.discovery import StatedPart
from recorder.sources.recordings.rows.base import entry

_FIRST = ("left_arm", "right_arm", "left_ee", "right_ee", "left_hand", "right_hand")
_ARM = ("shoulder_pitch", "shoulder_roll", "shoulder_yaw", "elbow", "wrist_roll", "wrist_pitch", "wrist_yaw")
_ARM_SIZES = (4, 5, 7)  # H1; G1 with 23 joints and R1; the others
_DEX3 = {
    "left": ("thumb_0", "thumb_1", "thumb_2", "middle_0", "middle_1", "index_0", "index_1"),
    "right": ("thumb_0", "thumb_1", "thumb_2", "index_0", "index_1", "middle_0", "middle_1"),
}
_FIXED_NAME = "kLeftWristyaw"  # older versions write the G1's left arm, and only that, whatever the robot
_QUANTITIES = {"qvel": "velocity", "torque": "effort"}


def unitree_layout(row: dict[str, Any], joint_names: Any) -> list[StatedPart]:
    parts = [
        *_section(row, "states", "observation.state", joint_names),
        *_section(row, "actions", "action", joint_names),
    ]
    pads = _entries(row.get("tactiles"))
    return parts + [StatedPart("observation.tactile", key, f"tactiles.{key}") for key in pads if _size(pads[key])]


def _section(row: dict[str, Any], section: str, main: str, joint_names: Any) -> Iterator[StatedPart]:
    limbs, prefix = _entries(row.get(section)), main.partition(".")[0]
    for limb in sorted(limbs, key=lambda limb: _FIRST.index(limb) if limb in _FIRST else len(_FIRST)):
        for key, values in _entries(limbs[limb]).items():
            if not (size := _size(values)):
                continue
            path = f"{section}.{limb}.{key}"
            if limb == "body":  # its state repeats the arms among all motors, and its action is a walking speed
                yield StatedPart(f"{prefix}.body", "body" if key == "qpos" else f"body_{key}", path)
            elif key == "qpos" or key in _QUANTITIES:
                names, guess = _names(limb, size, entry(joint_names, limb))
                feature = main if key == "qpos" else f"{prefix}.{_QUANTITIES[key]}"
                yield StatedPart(feature, limb, path, names, guess=guess if feature == "observation.state" else "")
            else:
                yield StatedPart(f"{prefix}.other", f"{limb}_{key}", path)


def _names(limb: str, size: int, given: Any) -> tuple[list[str] | None, str]:
    """Returns them, and the reason if they are a guess. Six values may be an Inspire or a BrainCo hand."""
    is_usable = isinstance(given, list) and all(isinstance(name, str) for name in given) and _FIXED_NAME not in given
    if is_usable and len(given) == len(set(given)) == size:
        return list(given), ""
    side, _, kind = limb.partition("_")
    if limb in _FIRST and kind == "arm" and size in _ARM_SIZES:
        return [f"{side}_{joint}" for joint in _ARM[:size]], "named as on Unitree's humanoids"
    if limb in _FIRST and kind != "arm" and size == len(_DEX3[side]):
        return [f"{side}_{joint}" for joint in _DEX3[side]], "7 values, so named as a Dex3 hand"
    return [f"{side}_gripper"] if limb in _FIRST and kind != "arm" and size == 1 else None, ""


def _entries(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _size(values: Any) -> int:
    return len(values) if isinstance(values, list) else int(isinstance(values, int | float))
