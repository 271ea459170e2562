"""The hook of the `g1_sonic` profile: the values that GR00T's SONIC exporter derives for each row."""

from __future__ import annotations

from math import isfinite
from typing import Any

import numpy as np

from recorder.builder.hooks import Sample, Samples
from recorder.sources.fields import Fields

from .g1_kinematics import (
    IDENTITY,
    Floats,
    Z,
    axis_angle,
    compose,
    inverse,
    normalised,
    rot6d,
    rotate,
    wrist_poses,
    yaw,
)

POSE_MODES = (1, 4)  # the robot follows the operator's body; the same, but paused
THREE_POINT_MODE = 5  # the planner, with wrists and neck from the headset
POSE_LASTS_S, PLANNER_LASTS_S = 0.1, 0.2


class SonicHook:
    def __init__(self, token_size: int = 64) -> None:
        self._no_token = np.zeros(token_size)
        self._first_yaw: float | None = None

    def __call__(self, samples: Samples) -> dict[str, Any]:
        pose, planner = samples["pose"], samples["planner"]
        mode = _integer(_fields(samples["manager_state"]), "stream_mode", bits=32)
        hands = _fields(pose or planner if mode in POSE_MODES else planner or pose)
        robot = self._robot(_fields(samples["g1_debug"]))
        body = _fresh(pose, POSE_LASTS_S) if mode in POSE_MODES else {}
        return {
            **robot,
            **self._body(body, robot["teleop.delta_heading"][0]),
            **_planner(_fresh(planner, PLANNER_LASTS_S) if mode == THREE_POINT_MODE else {}),
            "teleop.stream_mode": mode,
            "teleop.left_hand_joints": _numbers(hands, "left_hand_joints", np.zeros(7)),
            "teleop.right_hand_joints": _numbers(hands, "right_hand_joints", np.zeros(7)),
        }

    def _robot(self, state: Fields) -> dict[str, Any]:
        base = _numbers(state, "base_quat", IDENTITY)
        return {
            "observation.eef_state": wrist_poses(_numbers(state, "body_q", np.zeros(29))),
            "observation.root_orientation": base,
            # Stored as float64, but GR00T's exporter rounds it to float32 first.
            "observation.projected_gravity": np.array(rotate(inverse(normalised(base)), (0, 0, -1)), np.float32),
            "observation.cpp_rotation_offset": _numbers(state, "init_ref_data_root_rot_array", IDENTITY),
            "observation.init_base_quat": _numbers(state, "init_base_quat", IDENTITY),
            "teleop.delta_heading": _numbers(state, "delta_heading", (0.0,)),
            "action.motion_token": _numbers(state, "token_state", self._no_token),
        }

    def _body(self, pose: Fields, delta_heading: float) -> dict[str, Any]:
        root = _numbers(pose, "body_quat_w", IDENTITY)
        target = self._target(root, delta_heading) if "body_quat_w" in pose else IDENTITY
        joints = _numbers(pose, "joint_pos", np.zeros(29))  # ends with the wrist angles, alternating left and right
        return {
            "teleop.smpl_joints": _numbers(pose, "smpl_joints", np.zeros(72)),
            "teleop.smpl_pose": _numbers(pose, "smpl_pose", np.zeros(63)),
            "teleop.body_quat_w": root,
            "teleop.target_body_orientation": rot6d(target),
            "teleop.smpl_frame_index": _integer(pose, "frame_index", bits=64),
            "teleop.left_wrist_joints": joints[23::2],
            "teleop.right_wrist_joints": joints[24::2],
        }

    def _target(self, root: Floats, delta_heading: float) -> Floats:
        """The operator's orientation, turned by the joystick, relative to the yaw of the take's first pose."""
        steered = compose(axis_angle(Z, delta_heading), normalised(root))
        if self._first_yaw is None and isfinite(heading := yaw(steered)):
            self._first_yaw = heading
        return compose(axis_angle(Z, -(self._first_yaw or 0)), steered)


def _planner(command: Fields) -> dict[str, Any]:
    points = _numbers(command, "vr_orientation", np.zeros(12))
    turns = [rot6d(normalised(points[n : n + 4])) for n in (0, 4, 8)] if any(points) else np.zeros(18)
    return {
        "teleop.planner_mode": _integer(command, "mode", bits=32),
        "teleop.planner_movement": _numbers(command, "movement", np.zeros(3)),
        "teleop.planner_facing": _numbers(command, "facing", (1.0, 0.0, 0.0)),
        "teleop.planner_speed": _numbers(command, "speed", (-1.0,)),
        "teleop.planner_height": _numbers(command, "height", (-1.0,)),
        "teleop.vr_3pt_position": _numbers(command, "vr_position", np.zeros(9)),
        "teleop.vr_3pt_orientation": turns,
    }


def _fields(sample: Sample | None) -> Fields:
    return sample.fields if sample else {}


def _fresh(sample: Sample | None, lasts_s: float) -> Fields:
    return sample.fields if sample and sample.age_s <= lasts_s else {}


def _numbers(fields: Fields, name: str, default: Any) -> Any:
    """Returns as many numbers as `default` has. If the field holds a window of frames, uses the first frame.

    Never raises, because an exception in a hook would keep the whole take from being stored.
    """
    if name not in fields:
        return default
    try:
        values = np.asarray(fields[name], np.float64).ravel()
    except (TypeError, ValueError):
        return default
    size = len(default)
    return values[:size].tolist() if values.size and not values.size % size else default


def _integer(fields: Fields, name: str, bits: int) -> int:
    value = _numbers(fields, name, (0,))[0]
    return int(value) if abs(value) < 2 ** (bits - 1) else 0
