"""The hook of the `g1_sonic` profile: the values that GR00T's SONIC exporter derives for each row."""

from __future__ import annotations

from math import isfinite
from typing import Any

import numpy as np

from recorder.builder.hooks import Sample, Samples
from recorder.sources.fields import Fields

from .g1_kinematics import IDENTITY, Floats, Z, compose, inverse, normalised, rot6d, rotate, turn, wrist_poses, yaw

POSE_MODES = (1, 4)  # following the operator's body, and that paused
THREE_POINT_MODE = 5  # the planner, with wrists and neck from the headset
POSE_LASTS_S, PLANNER_LASTS_S = 0.1, 0.2


class SonicHook:
    def __init__(self, token_size: int = 64) -> None:
        self._no_token = np.zeros(token_size)
        self._first_yaw: float | None = None

    def __call__(self, samples: Samples) -> dict[str, Any]:
        pose, planner = samples["pose"], samples["planner"]
        mode = _whole(_fields(samples["manager_state"]), "stream_mode", bits=32)
        hands = _fields(pose or planner if mode in POSE_MODES else planner or pose)
        robot = self._robot(_fields(samples["g1_debug"]))
        body = _fresh(pose, POSE_LASTS_S) if mode in POSE_MODES else {}
        return {
            **robot,
            **self._body(body, robot["teleop.delta_heading"][0]),
            **_planner(_fresh(planner, PLANNER_LASTS_S) if mode == THREE_POINT_MODE else {}),
            "teleop.stream_mode": mode,
            "teleop.left_hand_joints": _oldest(hands, "left_hand_joints", np.zeros(7)),
            "teleop.right_hand_joints": _oldest(hands, "right_hand_joints", np.zeros(7)),
        }

    def _robot(self, state: Fields) -> dict[str, Any]:
        base = _oldest(state, "base_quat", IDENTITY)
        return {
            "observation.eef_state": wrist_poses(_oldest(state, "body_q", np.zeros(29))),
            "observation.root_orientation": base,
            # Stored as float64, but the exporter rounds it on the way.
            "observation.projected_gravity": np.array(rotate(inverse(normalised(base)), (0, 0, -1)), np.float32),
            "observation.cpp_rotation_offset": _oldest(state, "init_ref_data_root_rot_array", IDENTITY),
            "observation.init_base_quat": _oldest(state, "init_base_quat", IDENTITY),
            "teleop.delta_heading": _oldest(state, "delta_heading", (0.0,)),
            "action.motion_token": _oldest(state, "token_state", self._no_token),
        }

    def _body(self, pose: Fields, delta_heading: float) -> dict[str, Any]:
        root = _oldest(pose, "body_quat_w", IDENTITY)
        target = self._target(root, delta_heading) if "body_quat_w" in pose else IDENTITY
        joints = _oldest(pose, "joint_pos", np.zeros(29))  # ends with the wrists' angles, left and right in turn
        return {
            "teleop.smpl_joints": _oldest(pose, "smpl_joints", np.zeros(72)),
            "teleop.smpl_pose": _oldest(pose, "smpl_pose", np.zeros(63)),
            "teleop.body_quat_w": root,
            "teleop.target_body_orientation": rot6d(target),
            "teleop.smpl_frame_index": _whole(pose, "frame_index", bits=64),
            "teleop.left_wrist_joints": joints[23::2],
            "teleop.right_wrist_joints": joints[24::2],
        }

    def _target(self, root: Floats, delta_heading: float) -> Floats:
        """The operator's orientation, steered by the stick, with the yaw of the take's first pose taken out."""
        steered = compose(turn(Z, delta_heading), normalised(root))
        if self._first_yaw is None and isfinite(heading := yaw(steered)):
            self._first_yaw = heading
        return compose(turn(Z, -(self._first_yaw or 0)), steered)


def _planner(command: Fields) -> dict[str, Any]:
    points = _oldest(command, "vr_orientation", np.zeros(12))
    turns = [rot6d(normalised(points[n : n + 4])) for n in (0, 4, 8)] if any(points) else np.zeros(18)
    return {
        "teleop.planner_mode": _whole(command, "mode", bits=32),
        "teleop.planner_movement": _oldest(command, "movement", np.zeros(3)),
        "teleop.planner_facing": _oldest(command, "facing", (1.0, 0.0, 0.0)),
        "teleop.planner_speed": _oldest(command, "speed", (-1.0,)),
        "teleop.planner_height": _oldest(command, "height", (-1.0,)),
        "teleop.vr_3pt_position": _oldest(command, "vr_position", np.zeros(9)),
        "teleop.vr_3pt_orientation": turns,
    }


def _fields(sample: Sample | None) -> Fields:
    return sample.fields if sample else {}


def _fresh(sample: Sample | None, lasts_s: float) -> Fields:
    return sample.fields if sample and sample.age_s <= lasts_s else {}


def _oldest(fields: Fields, name: str, otherwise: Any) -> Any:
    """A field's numbers, as many as `otherwise` has. Where it holds a window of frames, those of the first.

    It never raises: a hook that did would keep the whole take from being stored.
    """
    if name not in fields:
        return otherwise
    try:
        values = np.asarray(fields[name], np.float64).ravel()
    except (TypeError, ValueError):
        return otherwise
    size = len(otherwise)
    return values[:size].tolist() if values.size and not values.size % size else otherwise


def _whole(fields: Fields, name: str, bits: int) -> int:
    value = _oldest(fields, name, (0,))[0]
    return int(value) if abs(value) < 2 ** (bits - 1) else 0
