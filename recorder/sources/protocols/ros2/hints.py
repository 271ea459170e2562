"""What a ROS message's type tells `recorder probe`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from recorder.sources.discovery import Hints, Role
from recorder.sources.fields import Fields
from recorder.sources.protocols.ros2.images import is_image
from recorder.sources.protocols.ros2.joints import POINT_FIELDS, joint_names

_ROLES: dict[str, dict[str, Role]] = {
    "JointState": dict.fromkeys(["velocity", "effort", "acceleration"], "extra"),
    "JointTrajectory": {f"points.0.{name}": "action" if name == "positions" else "extra" for name in POINT_FIELDS},
    "Wrench": dict.fromkeys(["force", "torque"], "signal"),
    "WrenchStamped": {"wrench": "signal"},
    "Imu": dict.fromkeys(["orientation", "angular_velocity", "linear_acceleration"], "signal"),
    "Joy": {"buttons": "button", "axes": "extra"},
}
_ALIASES = {"foxglove.JointStates": "JointState"}
_AXES = (["x", "y", "z"], ["x", "y", "z", "w"])
_NO_DATA = ("header", "layout", "time_from_start", "stamp", "covariance")


def hints_for(type_name: str, fields: Fields) -> Hints:
    kind = _ALIASES.get(type_name) or type_name.replace(".", "/").rpartition("/")[2]
    if is_image(fields):
        return Hints(type_name, cameras=["data"], skipped=list(fields), knows_colors=True)
    if kind in ("CameraInfo", "CameraCalibration"):
        calibration: Role = "calibration"
        return Hints(
            type_name, cameras=[], roles=dict.fromkeys(fields, calibration), skipped=["header", "timestamp", "$type"]
        )
    cameras, skipped, names = [], ["$type"], dict[str, Sequence[str]]()
    if kind == "JointTrajectory":  # only the first point is there in every message
        skipped.append(f"points.0:{len(fields.get('points', ()))}")
        fields = {**fields, "points": fields.get("points", [])[:1]}
    for path, value in _walk(fields, ""):
        key = path.rpartition(".")[2]
        if is_image(value):
            cameras.append(path)
        elif isinstance(value, dict) and list(value) in _AXES:
            names[f"{path}.{','.join(value)}"] = [f"{key}_{axis}" for axis in value]
        elif isinstance(value, np.ndarray | list) and (joints := joint_names(fields, path)):
            names |= {path: joints} if len(value) == len(joints) else {}
        elif not (key.endswith(_NO_DATA) or key in ("name", "joint_names")):
            continue
        skipped.append(path)
    if (axes := [key for key in fields if key != "$type"]) in _AXES:
        names[",".join(axes)] = axes
        skipped += axes
    sender = (joint_names(fields, "position") or ()) if kind == "JointState" else ()
    return Hints(type_name, cameras or None, names, _ROLES.get(kind, {}), skipped, sender, knows_colors=bool(cameras))


def _walk(value: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    """Each field with its path. Does not look inside an image, or inside a list other than a trajectory's points."""
    for key, inner in value.items():
        yield f"{prefix}{key}", inner
        if isinstance(inner, dict) and not is_image(inner):
            yield from _walk(inner, f"{prefix}{key}.")
        elif key == "points" and "joint_names" in value and len(inner) and isinstance(inner[0], dict):
            yield from _walk(inner[0], f"{prefix}{key}.0.")
