"""What SONIC's teleoperation manager sends in pose mode. The hook needs these shapes; a profile has only sizes."""

from typing import NamedTuple

import numpy as np

from recorder.sim.fields import Signal, constant, field_signals

WINDOW = 5  # frames in each `pose` message
POSE_MODE = 1


class SonicTopic(NamedTuple):
    hz: int
    fields: dict[str, Signal]


def _moving(name: str, *shape: int, dtype: str = "float32") -> dict[str, Signal]:
    """An array whose values change over time. All rows along the other axes are equal."""
    signals = field_signals(name, shape[-1])
    return {name: lambda tick: np.resize(np.array([signal(tick) for signal in signals], dtype), shape)}


def _fixed(name: str, *values: float, dtype: str = "float32") -> dict[str, Signal]:
    return {name: constant(np.array(values, dtype))}


_HANDS = _moving("left_hand_joints", 7) | _moving("right_hand_joints", 7)
_WRISTS_AND_NECK = _moving("vr_position", 9) | _fixed("vr_orientation", *[1, 0, 0, 0] * 3)
_TOGGLES = _fixed("toggle_data_collection", 0, dtype="bool") | _fixed("toggle_data_abort", 0, dtype="bool")
_POSE: dict[str, Signal] = {
    "v": constant(3),
    **_moving("smpl_pose", WINDOW, 21, 3),
    **_moving("smpl_joints", WINDOW, 24, 3),
    **_moving("body_quat_w", WINDOW, 4),
    **_moving("joint_pos", WINDOW, 29, dtype="float64"),
    "frame_index": lambda tick: tick.number + np.arange(WINDOW),
    "timestamp_realtime": lambda tick: tick.stamp,
}
_PLANNER = {
    **_fixed("mode", 0, dtype="int32"),
    **_fixed("movement", 0, 0, 0),
    **_fixed("facing", 1, 0, 0),
    **_fixed("speed", -1),
    **_fixed("height", -1),
}
TOPICS = {
    "pose": SonicTopic(50, _POSE | _HANDS | _WRISTS_AND_NECK | _TOGGLES),
    "planner": SonicTopic(20, _PLANNER | _HANDS | _WRISTS_AND_NECK),
    "manager_state": SonicTopic(50, {"v": constant(3)} | _fixed("stream_mode", POSE_MODE, dtype="int32") | _TOGGLES),
}
