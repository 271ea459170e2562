"""The simulated arm's geometry, in metres and radians. Its base is the origin, x points forward and z up."""

from math import acos, atan2, cos, hypot, pi, sin
from typing import NamedTuple

Point = tuple[float, float, float]

SHOULDER_HEIGHT = 0.09
UPPER_ARM = 0.19
FOREARM = 0.18
HAND = 0.11
WIDEST_GRIP = 0.07


class ArmJoints(NamedTuple):
    pan: float
    lift: float  # above the horizontal; `elbow` and `flex` are each relative to the link before
    elbow: float
    flex: float
    roll: float
    grip: float  # 0 is closed, 1 is open


class Skeleton(NamedTuple):
    shoulder: Point
    elbow: Point
    wrist: Point
    tip: Point


def forward(joints: ArmJoints) -> Skeleton:
    reach, height, pitch = 0.0, SHOULDER_HEIGHT, 0.0
    points = [(0.0, 0.0, height)]
    for length, bend in ((UPPER_ARM, joints.lift), (FOREARM, joints.elbow), (HAND, joints.flex)):
        pitch += bend
        reach += length * cos(pitch)
        height += length * sin(pitch)
        points.append((reach * cos(joints.pan), reach * sin(joints.pan), height))
    return Skeleton(*points)


def inverse(tip: Point, yaw: float, grip: float) -> ArmJoints:
    """Inverse kinematics: the fingertips are at `tip` and point down, and the hand is turned to `yaw`."""
    pan = atan2(tip[1], tip[0])
    reach, rise = hypot(tip[0], tip[1]), tip[2] + HAND - SHOULDER_HEIGHT
    elbow = -acos((reach**2 + rise**2 - UPPER_ARM**2 - FOREARM**2) / (2 * UPPER_ARM * FOREARM))
    lift = atan2(rise, reach) - atan2(FOREARM * sin(elbow), UPPER_ARM + FOREARM * cos(elbow))
    return ArmJoints(pan, lift, elbow, -pi / 2 - lift - elbow, yaw - pan, grip)
