"""Splits the names of topics and fields into words, and lists what rigs mean by them."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from itertools import chain, count, pairwise

from recorder.meta.format.schema import capture_columns

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_IN_COMPOUNDS = re.compile(r"(cmd|states?|stamps?|gripper|leader|follower|target|^left|^right)")
_RANGE = re.compile(r"\b\d+:\d+\b")


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


TIME = _set("time stamp clock t ts dt epoch elapsed uptime monotonic sec nsec nanosec usec ns ms us pts utc unix")
TIME_OF_SENDING = _set("send sent publish published pub recv receive received arrival")
COUNTER = _set("seq sequence count counter cnt index idx tick frame step n i id iter iteration")
CHECKSUM = _set("crc checksum reserve reserved covariance")
HEADER = _set(
    "width height w h shape size length len channel quality exposure gain fps step stride rate hz sr bigendian"
)
HEADER |= _set("sample samplerate image img frame jpeg camera cam id is num depth scale")

COMMAND = _set("action target cmd command commanded goal desired des setpoint reference ref request trajectory")
JOYSTICK = _set("joy joystick gamepad spacemouse")
LEADER = JOYSTICK | _set("leader lead master gello teleop operator vr xr quest oculus pico vive glove exo exoskeleton")
FOLLOWER = _set("follower puppet slave actual measured feedback obs observation")

JOINTS = _set("q qpos joint jpos angle encoder")
POSITION = JOINTS | _set("pos position")
VELOCITY = _set("vel velocity velocities dq qd qdot qvel speed twist linear angular omega vx vy vz wz vyaw")
EFFORT = _set("effort eff tau torque load")
ACCELERATION = _set("acc accel acceleration ddq qdd qacc jerk dtau")
POSE = _set("pose ee eef tcp tool cartesian quat quaternion orientation rot rotation translation xyz rpy euler odom")
POSE |= _set("transform twist linear angular")
AXES = _set("x y z w qx qy qz qw rx ry rz roll pitch yaw theta")
GRIPPER = _set("gripper grip robotiq jaw claw trigger open closed")
BASE = _set("base wheel chassis mobile")
BODY = BASE | GRIPPER | _set("arm hand finger head neck waist torso leg lift body")

FORCE = _set("force wrench ft fts loadcell fx fy fz")
TORQUE = _set("torque moment tx ty tz mx my mz")
IMU = _set("imu gyro gyroscope accelerometer magnetometer")
TACTILE = _set("tactile taxel touch skin pressure pad")
AUDIO = _set("audio mic microphone pcm sound waveform")
BLOCK = _set("samples batch chunk block buffer")

BUTTON = _set("button btn pedal footswitch switch pressed key keyboard clutch deadman remote intervention")
SETTING = _set("mode gain kp kd ki stiffness damping limit config param parameter setting version max min home offset")
SETTING |= _set("scale scaling mass inertia fps hz id")
DIAGNOSTIC = _set("temperature temp voltage vol volt battery power cpu latency error err fault status flag enabled is")
DIAGNOSTIC |= _set("valid ok success successful rate collision contact")
CALIBRATION = _set("intrinsic extrinsic calibration calib distortion")
CALIBRATION_KEYS = _set("k d p r fx fy cx cy ppx ppy matrix coeffs width height binning roi")

IMAGE = _set("image img frame payload data jpeg jpg png rgb color colour raw compressed video")
_FILLER = _set("state data rt low value msg payload current robot") | COMMAND | LEADER | FOLLOWER
_NUMBERED = _set("arm robot leader follower master puppet gello")
_SIDES = {"left": "left", "l": "left", "right": "right", "r": "right"}


def words_of(text: str) -> list[str]:
    """`leftArm.q_des` and `rt/lowcmd` give left, arm, q, des and rt, low, cmd."""
    found = (word.lower() for word in _WORD.findall(_RANGE.sub("", text[:300])))
    return [piece for word in found for piece in _IN_COMPOUNDS.split(word) if piece]


def among(words: Sequence[str], known: Collection[str]) -> str:
    """The first of the words that is known, also as a plural. Otherwise empty."""
    return next((word for word in words if word in known or (len(word) > 3 and word.removesuffix("s") in known)), "")


def side_of(words: Sequence[str]) -> str:
    """`left`, `right`, an arm's number, or empty."""
    sides = (_SIDES[word] for word in words if word in _SIDES and (len(word) > 1 or len(words) > 1))
    numbers = (after for word, after in pairwise(words) if word in _NUMBERED and after.isdecimal())
    return next(chain(sides, numbers), "")


def telling(words: Sequence[str]) -> list[str]:
    """Without the words that only say whether it is state or action, so that both sides of a pair read alike."""
    return [word for word in dict.fromkeys(words) if not among([word], _FILLER)]


class UniqueNames:
    """Turns untrusted text into names that are safe for files and columns, and unique even if case is ignored."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def new(self, text: str, fallback: str, if_taken: str = "") -> str:
        stem = "_".join(re.findall(r"[A-Za-z0-9]+", text))[-60:].strip("_") or fallback
        names = chain([stem, stem + if_taken], (f"{stem}_{n}" for n in count(2)))
        name = next(name for name in names if self._key(name) not in self._taken)
        self.reserve(name)
        return name

    def reserve(self, name: str) -> None:
        self._taken.add(self._key(name))

    @staticmethod
    def _key(name: str) -> str:
        return capture_columns(name)[0].lower()
