"""Made-up rigs that follow the naming habits of different projects. Each is a list of publishers."""

import json
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recorder.probe.endpoints import ProbedEndpoint
from recorder.sources.discovery import FoundSource
from tests.support.pictures import jpeg, numbered
from tests.support.upstream import camera_maps, packb

START = 1_800_000_000.0
PICTURES = [jpeg(numbered(n)) for n in range(2)]


class Sender(NamedTuple):
    hz: float
    compose: Callable  # of a message's number and its Unix time; returns bytes, or a list of frames
    delay_s: float = 0.002
    endpoint: str = ""


def heard(senders, seconds=2):
    """With no socket. Every other message is 1 ms later."""
    endpoints = {}
    for number, sender in enumerate(senders):
        endpoint = sender.endpoint or f"tcp://127.0.0.1:{5000 + number}"
        times = (START + n / sender.hz for n in range(int(seconds * sender.hz) + 1))
        messages = [(t + sender.delay_s + n % 2 * 0.001, sender.compose(n, t)) for n, t in enumerate(times)]
        endpoints.setdefault(endpoint, []).extend(messages)
    probed = [ProbedEndpoint(FoundSource(endpoint)) for endpoint in endpoints]
    for each, messages in zip(probed, endpoints.values(), strict=True):
        for arrival, message in sorted(messages, key=lambda entry: entry[0]):
            each.add(message if isinstance(message, list) else [message], arrival)
    return probed


def moving(t, size):
    return np.sin(t % 100 + np.arange(size)).tolist()


def named(t, names):
    return dict(zip(names, moving(t, len(names)), strict=True))


def as_json(message):
    return json.dumps(message).encode()


def sends(topic, hz, fields, pack=packb, **more):
    return Sender(hz, lambda n, t: [*([topic.encode()] if topic else []), pack(fields(n, t))], **more)


def camera(topic, hz, **fields):
    return sends(topic, hz, lambda n, t: {"t": t, "image": PICTURES[n % 2]} | fields)


def header(n, t):
    return {"seq": n, "stamp": {"sec": int(t), "nanosec": round(t % 1 * 1e9)}, "frame_id": "base"}


SO101 = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]
BOTH_SO101 = [f"{side}_{joint}.pos" for side in ("left", "right") for joint in SO101]
WHEELS = ["x.vel", "y.vel", "theta.vel"]
LEROBOT = [
    sends(
        "observation",
        30,
        lambda n, t: named(t, BOTH_SO101 + WHEELS) | {"timestamp": t, "frame_index": n, "front": PICTURES[n % 2]},
    ),
    sends("action", 30, lambda n, t: named(t, sorted(BOTH_SO101 + WHEELS)) | {"timestamp": t}, as_json),
]

VIPER = ["waist", "shoulder", "elbow", "forearm_roll", "wrist_angle", "wrist_rotate", "gripper"]


def joint_state(n, t):
    return {"header": header(n, t), "name": VIPER} | dict.fromkeys(["position", "velocity", "effort"], moving(t, 7))


ALOHA = [
    *(
        sends(f"/{arm}/joint_states", 100, joint_state, as_json)
        for arm in ("master_right", "puppet_right", "puppet_left", "master_left")
    ),
    sends("/base", 50, lambda n, t: {"t": t, "base_vel": moving(t, 2), "base_action": moving(t, 2)}),
    camera("cam_low", 15),
    camera("cam_high", 30),
    camera("cam_left_wrist", 30),
]

GELLO = [
    sends(
        "",
        100,
        lambda n, t: {
            "wall": t,
            "ee_pos_quat": moving(t, 7),
            "joint_positions": moving(t, 7),
            "joint_velocities": moving(t, 7),
            "gripper_position": moving(t, 1),
            "control_mode": 2,
        },
    ),
    sends(
        "gello",
        100,
        lambda n, t: {"time_ms": int(t * 1000), "joints": moving(t, 7), "gripper": moving(t, 1)[0], "pedal": False},
    ),
    sends("", 30, lambda n, t: camera_maps(n, int(t * 1e9), ["base", "wrist"])),
]


def low_state(n, t):
    motors = [{"mode": 1, "temperature": [40, 41], "vol": 48.0} | named(t, ["q", "dq", "ddq", "tau_est"])] * 29
    imu = {"quaternion": moving(t, 4), "gyroscope": moving(t, 3), "accelerometer": moving(t, 3), "temperature": 50}
    extras = {"tick": 2 * n, "mode_machine": 5, "wireless_remote": [0] * 40, "crc": n * 2654435761 % 2**32}
    return {"motor_state": motors, "imu_state": imu} | extras


UNITREE = [
    sends("rt/lowstate", 200, low_state),
    sends(
        "rt/lowcmd", 100, lambda n, t: {"motor_cmd": [{"kp": 60.0, "kd": 1.5, "dq": 0, "tau": 0} | named(t, "q")] * 29}
    ),
    sends(
        "hands",
        30,
        lambda n, t: {
            group: {f"{side}_ee": {"qpos": moving(t, 7), "qvel": [], "torque": []} for side in ("right", "left")}
            for group in ("actions", "states")
        },
    ),
    Sender(30, lambda n, t: PICTURES[n % 2]),
]

IDENTITY = np.eye(4).ravel().tolist()
FRANKA = [
    sends(
        "franka",
        250,
        lambda n, t: (
            {"time": 4 * n + 7000, "robot_mode": 2, "m_ee": 0.73, "F_T_EE": IDENTITY, "O_T_EE": moving(t, 16)}
            | dict.fromkeys(["q", "q_d", "dq", "dq_d", "tau_J", "theta"], moving(t, 7))
            | {"O_F_ext_hat_K": moving(t, 6), "elbow": moving(t, 2), "control_command_success_rate": 1.0}
        ),
    ),
    sends("franka_gripper", 10, lambda n, t: {"width": moving(t, 1)[0], "max_width": 0.08, "is_grasped": False}),
    sends("gripper_cmd", 1, lambda n, t: {"width": 0.08}),
    camera("wrist", 60),
    camera("exterior", 30),
]


def pose(t):
    return {"position": named(t, "xyz"), "orientation": named(t, "xyzw")}


CARTESIAN = [
    *(
        sends(
            "arms",
            50,
            lambda n, t, side=side: {
                "arm": side,
                "sentAt": t + 0.001,
                "captureTimeUs": int(t * 1e6),
                "startedAt": START - 500,
                "currentPose": pose(t),
                "targetPose": pose(t),
                "gripperOpen": n > 50,
                "gripperCommand": 1.0,
                "batteryVoltage": 24.1,
            },
            as_json,
            endpoint="ipc://arms",
        )
        for side in ("right", "left")
    ),
    sends(
        "ft", 400, lambda n, t: {"header": header(n, t), "wrench": dict.fromkeys(["force", "torque"], named(t, "xyz"))}
    ),
    sends("vr", 72, lambda n, t: {"right": {"pose": moving(t, 7), "buttons": {"A": False, "B": n > 9}}}, as_json),
    camera("head", 30),
]

INTRINSICS = {"fx": 80.0, "fy": 81.0, "cx": 48.0, "cy": 32.0}
JOINTS = [f"joint{n}" for n in range(1, 7)]


def arm(n, t):
    return {"t": t, "epoch": int(t), "seq": n, "joint_names": JOINTS, "q": moving(t, 6), "gripper": moving(t, 1)[0]}


BIMANUAL = [
    *(sends(name, 200, arm) for name in ("leader_right", "follower_right", "follower_left", "leader_left")),
    camera("side", 15),
    camera("top", 30, intrinsics=INTRINSICS, exposure=100),
    Sender(60, lambda n, t: [b"wrist", as_json({"stamp_ns": int(t * 1e9), "seq": n, "width": 96}), PICTURES[n % 2]]),
    sends(
        "side_info", 1, lambda n, t: {"K": [80.0, 0, 48, 0, 81, 32, 0, 0, 1], "D": [0.0] * 5, "width": 96, "height": 64}
    ),
    sends("ft_left", 500, lambda n, t: {"t": t} | named(t, ["fx", "fy", "fz", "tx", "ty", "tz"])),
    sends("ft_right", 500, lambda n, t: {"t": t, "wrench": moving(t, 6)}),
    sends("skin", 30, lambda n, t: {"t": t, "data": np.full((16, 16), n, np.uint16)}),
    sends("mic", 50, lambda n, t: {"t": t, "sample_rate": 16000, "data": np.full(320, n, np.int16)}),
    sends("pedal", 20, lambda n, t: {"t": t, "pressed": 0}),
]


def ur_registers(n, t):
    vectors = ["actual_q", "target_q", "actual_qd", "actual_TCP_pose", "target_TCP_pose", "actual_TCP_force"]
    return dict.fromkeys(vectors, moving(t, 6)) | {"timestamp": t - START + 900, "speed_scaling": 1.0}


UR = [
    sends("rtde", 125, ur_registers),
    sends("robotiq", 30, lambda n, t: named(t, ["position", "position_request"])),
    sends("sensor", 400, lambda n, t: {"ts": t, "values": moving(t, 6)}),
    sends("joy", 30, lambda n, t: {"axes": moving(t, 6), "buttons": [0] * 12}),
    sends("battery", 10, lambda n, t: {"voltage": 24.0}),
    sends(
        "head",
        30,
        lambda n, t: (
            {"color": PICTURES[n % 2], "depth": np.full((64, 96), n, np.uint16), "depth_scale": 1e-4} | INTRINSICS
        ),
    ),
]
