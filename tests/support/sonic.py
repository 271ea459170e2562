"""GR00T SONIC's publishers, and the dataset that its exporter writes. Nothing here uses the recorder's code."""

import json
from collections import deque
from pathlib import Path

import msgpack
import numpy as np
import pytest
import zmq

from .pictures import BITS, jpeg, numbered
from .robot import Ticking, bound
from .upstream import jpeg_maps

TYPES = {"f32": "f4", "f64": "f8", "i32": "i4", "i64": "i8", "u8": "u1", "bool": "?"}
CAMERAS = ("ego_view", "left_wrist", "right_wrist")
CONFIG = {
    "model_path": "policy/model_decoder.onnx",
    "reference_motion_path": "reference/example",
    "planner_path": "none",
    "control_frequency": 50,
    "planner_frequency": 10.0,
    "is_using_encoder": True,
    "policy_fp16": False,
}


def examples():
    path = Path(__file__).parents[3] / "shared/g1_sonic_examples.json"
    if not path.is_file():
        pytest.skip("needs the worked examples in ../shared/g1_sonic_examples.json")
    return json.loads(path.read_text())


def packed(topic, version, fields, endian="le"):
    """`fields` maps each name to a type and values; None leaves one out."""
    order = "<" if endian == "le" else ">"
    fields = {name: field for name, field in fields.items() if field is not None}
    arrays = {name: np.atleast_1d(np.asarray(values, order + TYPES[kind])) for name, (kind, values) in fields.items()}
    listed = [{"name": name, "dtype": fields[name][0], "shape": array.shape} for name, array in arrays.items()]
    header = json.dumps({"v": version, "endian": endian, "count": 1, "fields": listed}, separators=(",", ":")).encode()
    assert len(header) <= 1280
    return topic.encode() + header.ljust(1280, b"\0") + b"".join(array.tobytes() for array in arrays.values())


def ramp(start, *shape):
    return start + np.arange(np.prod(shape)).reshape(shape)


def pose(**changes):
    fields = {
        "smpl_pose": ("f32", ramp(1000, 5, 21, 3)),
        "smpl_joints": ("f32", ramp(2000, 5, 24, 3)),
        "body_quat_w": ("f32", [[0.5, 0.5, 0.5, 0.5]] + 4 * [[0, 1, 0, 0]]),
        "joint_pos": ("f64", ramp(3000, 5, 29)),
        "joint_vel": ("f64", np.zeros((5, 29))),
        "vr_position": ("f32", ramp(-50, 9)),
        "vr_orientation": ("f32", 3 * [0, 0, 1, 0]),
        "frame_index": ("i64", ramp(70, 5)),
        "timestamp_realtime": ("f64", 5.0),
        "left_hand_joints": ("f32", ramp(10, 7)),
        "right_hand_joints": ("f32", ramp(20, 7)),
        "toggle_data_collection": ("bool", True),  # only manager_state's count
    }
    return packed("pose", 3, fields | changes)


def planner(**changes):
    fields = {
        "mode": ("i32", 2),
        "movement": ("f32", [0.5, 0.25, 0]),
        "facing": ("f32", [0, 1, 0]),
        "speed": ("f32", 0.75),
        "height": ("f32", 0.5),
        "left_hand_joints": ("f32", ramp(30, 7)),
        "right_hand_joints": ("f32", ramp(40, 7)),
        "vr_position": ("f32", ramp(50, 9)),
        "vr_orientation": ("f32", [0.5, 0.5, 0.5, 0.5, 0, 0, 0, 2, 1, 0, 0, 0]),
    }
    return packed("planner", 1, fields | changes)


def manager_state(mode, collect=False, abort=False):
    toggles = {"toggle_data_collection": ("bool", collect), "toggle_data_abort": ("bool", abort)}
    return packed("manager_state", 3, {"stream_mode": ("i32", mode), **toggles})


def g1_debug(tick, **changes):
    """The first joint holds the tick. None leaves a field out."""
    state = {
        "control_loop_type": "cpp",
        "index": tick,
        "ros_timestamp": 0.0,
        "base_quat": [1.0, 1.0, 0.0, 0.0],
        "body_q": [float(tick), *ramp(1.0, 28).tolist()],
        "body_dq": 29 * [0.5],
        "left_hand_q": ramp(29.0, 7).tolist(),
        "right_hand_q": ramp(36.0, 7).tolist(),
        "last_action": ramp(100.0, 29).tolist(),
        "last_left_hand_action": ramp(129.0, 7).tolist(),
        "last_right_hand_action": ramp(136.0, 7).tolist(),
        "token_state": ramp(0.1, 64).tolist(),
        "motor_temperature": 58 * [40.0],
        "init_base_quat": [0.0, 0.0, 0.0, 1.0],
        "delta_heading": 0.25,
        "body_q_target": 29 * [9.0],
        "body_q_measured": 29 * [9.0],
        "left_hand_q_measured": 7 * [9.0],
    }
    return b"g1_debug" + msgpack.packb({key: value for key, value in (state | changes).items() if value is not None})


def pictures(picture, stamp, cameras=CAMERAS):
    return msgpack.packb(jpeg_maps(picture, stamp, cameras))


class G1(Ticking):
    """All four sockets, on loopback. Each of `headset` is sent on every tick."""

    def __init__(self, stamped=True):
        super().__init__(50)
        self.stamped, self.config, self.headset, self.state = stamped, CONFIG, [], {}
        self.encode = lambda number: jpeg(numbered(number % 2**BITS), swapped=True)
        self.once = deque()  # headset messages for the next tick
        self.tick = 0
        self._context.setsockopt(zmq.SNDHWM, 0)  # whatever is lost, the recorder lost it
        self.sockets, self.ports = {}, {}
        for name in ("camera", "sonic", "state", "keys"):
            self.sockets[name], endpoint = bound(self._context)
            self.ports[name] = endpoint.rpartition(":")[2]

    def command(self, *flags):
        ports = self.ports
        places = ["--camera-port", ports["camera"], "--sonic-zmq-port", ports["sonic"], "--state-zmq-port"]
        return ["sonic", *places, ports["state"], f"--endpoint=keys={ports['keys']}", "--no-text-to-speech", *flags]

    def press(self, key):
        self.sockets["keys"].send_string(key)

    def _publish(self, tick, stamp):
        self.sockets["state"].send(g1_debug(tick, ros_timestamp=stamp * self.stamped, **self.state))
        if self.config and tick % 10 == 0:
            self.sockets["state"].send(b"robot_config" + msgpack.packb(self.config))
        if tick * 3 % 5 < 3:  # 30 a second
            self.sockets["camera"].send(pictures(self.encode(tick), stamp))
        for message in [*self.headset, *(self.once.popleft() for _ in range(len(self.once)))]:
            self.sockets["sonic"].send(message)
        self.tick = tick + 1


def _joints():
    leg = ["hip_pitch", "hip_roll", "hip_yaw", "knee", "ankle_pitch", "ankle_roll"]
    arm = ["shoulder_pitch", "shoulder_roll", "shoulder_yaw", "elbow", "wrist_roll", "wrist_pitch", "wrist_yaw"]
    hand = [f"hand_{finger}_{n}" for finger, count in (("index", 2), ("middle", 2), ("thumb", 3)) for n in range(count)]
    groups = [("left", leg), ("right", leg), ("waist", ["yaw", "roll", "pitch"]), ("left", arm + hand)]
    return [f"{side}_{joint}_joint" for side, joints in [*groups, ("right", arm + hand)] for joint in joints]


def _each(prefixes, suffixes):
    return [prefix + suffix for prefix in prefixes.split() for suffix in suffixes.split()]


_ROT6D, _ANGLES, _POINTS = "r00 r10 r01 r11 r02 r12", "roll pitch yaw", "lwrist_ rwrist_ neck_"
COLUMNS = {  # in order: type, size, names
    "observation.state": ("float64", 43, _joints()),
    "observation.eef_state": ("float64", 14, _each("left_wrist_ right_wrist_", "pos abs_quat")),
    "action.wbc": ("float64", 43, _joints()),
    "observation.root_orientation": ("float64", 4, _each("base_q", "w x y z")),
    "observation.projected_gravity": ("float64", 3, _each("gravity_", "x y z")),
    "observation.cpp_rotation_offset": ("float64", 4, _each("rot_offset_q", "w x y z")),
    "observation.init_base_quat": ("float64", 4, _each("init_base_q", "w x y z")),
    "teleop.delta_heading": ("float64", 1, ["delta_heading"]),
    "action.motion_token": ("float64", 64, "motion_token"),
    "teleop.smpl_joints": ("float32", 72, "smpl_joints"),
    "teleop.smpl_pose": ("float32", 63, "smpl_pose"),
    "teleop.body_quat_w": ("float32", 4, "body_quat_w"),
    "teleop.target_body_orientation": ("float32", 6, _each("target_body_", _ROT6D)),
    "teleop.left_hand_joints": ("float32", 7, "left_hand_joints"),
    "teleop.right_hand_joints": ("float32", 7, "right_hand_joints"),
    "teleop.smpl_frame_index": ("int64", 1, ["smpl_frame_index"]),
    "teleop.left_wrist_joints": ("float32", 3, _each("left_wrist_", _ANGLES)),
    "teleop.right_wrist_joints": ("float32", 3, _each("right_wrist_", _ANGLES)),
    "teleop.stream_mode": ("int32", 1, ["stream_mode"]),
    "teleop.planner_mode": ("int32", 1, ["locomotion_mode"]),
    "teleop.planner_movement": ("float32", 3, _each("movement_", "x y z")),
    "teleop.planner_facing": ("float32", 3, _each("facing_", "x y z")),
    "teleop.planner_speed": ("float32", 1, ["speed"]),
    "teleop.planner_height": ("float32", 1, ["height"]),
    "teleop.vr_3pt_position": ("float32", 9, _each(_POINTS, "x y z")),
    "teleop.vr_3pt_orientation": ("float32", 18, _each(_POINTS, _ROT6D)),
}


def features(cameras, shape):
    videos = [
        (f"observation.images.{name}", {"dtype": "video", "shape": shape, "names": ["height", "width", "channel"]})
        for name in cameras
    ]
    columns = [(key, {"dtype": kind, "shape": [size], "names": names}) for key, (kind, size, names) in COLUMNS.items()]
    counts = dict.fromkeys(["frame_index", "episode_index", "index", "task_index"], "int64")
    usual = {
        key: {"dtype": kind, "shape": [1], "names": None} for key, kind in ({"timestamp": "float32"} | counts).items()
    }
    return dict([videos[0], *columns, *videos[1:]]) | usual


def modality(cameras):
    def entry(key, start=0, end=None):
        name = key.partition(".")[2]
        quaternion = name in ("root_orientation", "cpp_rotation_offset", "init_base_quat", "body_quat_w")
        rotation = "quaternion" if quaternion or start in (3, 10) else name.endswith("_orientation") and "rotation_6d"
        whole = {"start": start, "end": end or COLUMNS[key][1], "original_key": key}
        return whole | ({"rotation_type": rotation} if rotation else {})

    groups, edges = "left_leg right_leg waist left_arm left_hand right_arm right_hand", [0, 6, 12, 15, 22, 29, 36, 43]
    state = {name: {"start": edges[n], "end": edges[n + 1]} for n, name in enumerate(groups.split())}
    for name, start, end in zip(COLUMNS["observation.eef_state"][2], (0, 3, 7, 10), (3, 7, 10, 14), strict=True):
        state[name] = entry("observation.eef_state", start, end)
    keys = list(COLUMNS)
    return {
        "state": state | {key.partition(".")[2]: entry(key) for key in keys[3:7]},
        "action": {key.partition(".")[2]: entry(key) for key in keys[7:] if key != "teleop.smpl_frame_index"},
        "video": {name: {"original_key": f"observation.images.{name}"} for name in cameras},
        "annotation": {"human.task_description": {"original_key": "task_index"}},
    }


# What the messages above must become.
_ORDER = np.array([*range(22), 32, 33, 34, 35, 29, 30, 31, *range(22, 29), 39, 40, 41, 42, 36, 37, 38])
ROBOT = {
    "action.wbc": 100 + _ORDER,
    "observation.root_orientation": [1, 1, 0, 0],
    "observation.projected_gravity": [0, -1, 0],
    "observation.cpp_rotation_offset": [1, 0, 0, 0],
    "observation.init_base_quat": [0, 0, 0, 1],
    "teleop.delta_heading": 0.25,
    "action.motion_token": ramp(0.1, 64),
}
POSE = {
    "teleop.smpl_joints": ramp(2000, 72),
    "teleop.smpl_pose": ramp(1000, 63),
    "teleop.body_quat_w": [0.5, 0.5, 0.5, 0.5],
    "teleop.target_body_orientation": [1, 0, 0, 0, 0, 1],
    "teleop.smpl_frame_index": 70,
    "teleop.left_wrist_joints": [3023, 3025, 3027],
    "teleop.right_wrist_joints": [3024, 3026, 3028],
}
NO_POSE = dict.fromkeys(POSE, 0) | {
    "teleop.body_quat_w": [1, 0, 0, 0],
    "teleop.target_body_orientation": [1, 0, 0, 0, 1, 0],
}
PLANNER = {
    "teleop.planner_mode": 2,
    "teleop.planner_movement": [0.5, 0.25, 0],
    "teleop.planner_facing": [0, 1, 0],
    "teleop.planner_speed": 0.75,
    "teleop.planner_height": 0.5,
    "teleop.vr_3pt_position": ramp(50, 9),
    "teleop.vr_3pt_orientation": [0, 1, 0, 0, 0, 1, -1, 0, 0, 0, -1, 0, 1, 0, 0, 0, 1, 0],
}
NO_PLANNER = dict.fromkeys(PLANNER, 0) | {
    "teleop.planner_facing": [1, 0, 0],
    "teleop.planner_speed": -1,
    "teleop.planner_height": -1,
}
POSE_HANDS = {"teleop.left_hand_joints": ramp(10, 7), "teleop.right_hand_joints": ramp(20, 7)}
PLANNER_HANDS = {"teleop.left_hand_joints": ramp(30, 7), "teleop.right_hand_joints": ramp(40, 7)}
NO_HANDS = dict.fromkeys(POSE_HANDS, 0)


def assert_holds(columns, expected, rows=slice(None), tolerance=1e-7):
    for key, values in expected.items():
        found = columns[key][rows]
        assert found.size and np.abs(found - values).max() <= tolerance, f"{key} is {found}"


def assert_state(columns):
    assert np.array_equal(np.unique(columns["observation.state"][:, 1:], axis=0), [_ORDER[1:]])
