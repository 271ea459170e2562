"""Gives Foxglove's images and joints the form of ROS's. The schemas are at https://docs.foxglove.dev/docs/sdk/schemas."""

from __future__ import annotations

from typing import Any

import numpy as np
import pybase64

from recorder.sources.protocols.ros2.images import SHAPERS
from recorder.sources.protocols.ros2.joints import STATE_FIELDS


def shape(type_name: str, fields: dict[str, Any]) -> None:
    """A JSON message may also have the name of a ROS type."""
    package, _, kind = type_name.replace("/msg/", "/").replace(".", "/").partition("/")
    package = "foxglove_msgs" if package == "foxglove" else package
    if (shaper := SHAPERS.get(f"{package}/msg/{kind}")) and isinstance(data := fields.get("data"), str | bytes | list):
        fields["data"] = np.frombuffer(pybase64.b64decode(data) if isinstance(data, str) else bytes(data), np.uint8)
        shaper(fields)
    elif (package, kind) == ("foxglove_msgs", "JointStates"):
        joints = fields.pop("joints", [])
        fields["name"] = [joint["name"] for joint in joints]
        for quantity in STATE_FIELDS:
            values = [joint.get(quantity) for joint in joints]
            if any(value is not None for value in values):
                fields[quantity] = np.array(values, np.float64)  # NaN for a joint that lacks it
