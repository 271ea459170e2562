"""Rotations, and the forward kinematics of a Unitree G1's wrists. Quaternions are w, x, y, z.

Plain floats are several times quicker than NumPy at these sizes.

The joints' origins and axes are those of robots/g1_description/g1_29dof_with_hand.urdf in
github.com/unitreerobotics/unitree_ros (d6f13aa): copyright Unitree Robotics, BSD-3-Clause.
The limits are the ones that GR00T applies, which keep each shoulder 0.19 rad away from the body.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import atan2, cos, hypot, isfinite, nan, sin
from typing import NamedTuple

Floats = Sequence[float]
X, Y, Z = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
IDENTITY = (1.0, 0.0, 0.0, 0.0)
_LIMIT_MARGIN = 1e-6


def axis_angle(axis: Floats, angle: float) -> Floats:
    half = angle / 2 if isfinite(angle) else nan
    sine = sin(half)
    return cos(half), axis[0] * sine, axis[1] * sine, axis[2] * sine


def compose(outer: Floats, inner: Floats) -> Floats:
    a, b, c, d = outer
    w, x, y, z = inner
    return (
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    )


def rotate(unit: Floats, vector: Floats) -> Floats:
    w, x, y, z = unit
    a, b, c = vector
    i, j, k = 2 * (y * c - z * b), 2 * (z * a - x * c), 2 * (x * b - y * a)
    return a + w * i + y * k - z * j, b + w * j + z * i - x * k, c + w * k + x * j - y * i


def normalised(quaternion: Floats) -> Floats:
    """An all-zero quaternion, as from a sensor that has not started, counts as no rotation."""
    length = hypot(*quaternion)
    return [part / length for part in quaternion] if length else IDENTITY


def inverse(unit: Floats) -> Floats:
    return unit[0], -unit[1], -unit[2], -unit[3]


def yaw(unit: Floats) -> float:
    """The first of the intrinsic Z-Y-X angles."""
    forward = rotate(unit, X)
    return atan2(forward[1], forward[0])


def rot6d(unit: Floats) -> Floats:
    """The first two columns of the rotation matrix."""
    return (*rotate(unit, X), *rotate(unit, Y))


class _Joint(NamedTuple):
    index: int  # index in `body_q`
    origin: Floats
    axis: Floats
    limits: Floats
    tilt: Floats | None = None


def _tilt(roll: float, pitch: float, heading: float) -> Floats:
    return compose(compose(axis_angle(Z, heading), axis_angle(Y, pitch)), axis_angle(X, roll))


def _arm(first: int, side: int, shoulder_y: float, roll_limits: Floats) -> tuple[_Joint, ...]:
    """Shoulder pitch, roll and yaw, elbow, and wrist roll, pitch and yaw. `side` is 1 on the left, else -1."""
    shoulder_tilt = _tilt(side * 0.27931, 5.4949e-5, side * -0.00019159)
    return (
        _Joint(first, (0.0039563, shoulder_y, 0.23778), Y, (-3.0892, 2.6704), shoulder_tilt),
        _Joint(first + 1, (0, side * 0.038, -0.013831), X, roll_limits, _tilt(side * -0.27925, 0, 0)),
        _Joint(first + 2, (0, side * 0.00624, -0.1032), Z, (-2.618, 2.618)),
        _Joint(first + 3, (0.015783, 0, -0.080518), Y, (-1.0472, 2.0944)),
        _Joint(first + 4, (0.1, side * 0.00188791, -0.01), X, (-1.972222054, 1.972222054)),
        _Joint(first + 5, (0.038, 0, 0), Y, (-1.614429558, 1.614429558)),
        _Joint(first + 6, (0.046, 0, 0), Z, (-1.614429558, 1.614429558)),
    )


_WAIST = (
    _Joint(12, (0, 0, 0), Z, (-2.618, 2.618)),
    _Joint(13, (-0.0039635, 0, 0.035), X, (-0.52, 0.52)),
    _Joint(14, (0, 0, 0.019), Y, (-0.52, 0.52)),
)
_ARMS = (_arm(15, 1, 0.10022, (0.19, 2.2515)), _arm(22, -1, -0.10021, (-2.2515, -0.19)))


def _forward(joints: Sequence[_Joint], body_q: Floats, position: Floats, orientation: Floats) -> tuple[Floats, Floats]:
    for index, origin, axis, (low, high), tilt in joints:
        x, y, z = rotate(orientation, origin)
        position = position[0] + x, position[1] + y, position[2] + z
        angle = min(max(body_q[index], low + _LIMIT_MARGIN), high - _LIMIT_MARGIN)
        orientation = compose(compose(orientation, tilt) if tilt else orientation, axis_angle(axis, angle))
    return position, orientation


def wrist_poses(body_q: Floats) -> list[float]:
    """Position and quaternion of the left wrist, then the right, in the pelvis frame.

    The largest component of each quaternion is positive.
    """
    torso, poses = _forward(_WAIST, body_q, (0, 0, 0), IDENTITY), list[float]()
    for arm in _ARMS:
        position, orientation = _forward(arm, body_q, *torso)
        poses += position
        poses += orientation if max(orientation, key=abs) > 0 else [-part for part in orientation]
    return poses
