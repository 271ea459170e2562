"""One pick-and-place cycle as a pure function of time, with the ground truth of its phase and progress."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from itertools import accumulate
from math import cos, sin, tau
from random import Random
from typing import Literal, NamedTuple

from recorder.sim.world.arm import WIDEST_GRIP, ArmJoints, Point, forward, inverse

Phase = Literal["rest", "reach", "grasp", "carry", "release", "return"]

CUBE_SIZE = 0.036
TARGET_LEAD_S = 0.08
HOVER = 0.11
HOLDING_GRIP = CUBE_SIZE / WIDEST_GRIP
TREMOR_RAD = 0.002
GRAVITY = 9.81


class HandPose(NamedTuple):
    x: float
    y: float
    z: float
    yaw: float
    grip: float


HOME = HandPose(0.17, 0.0, 0.15, 0.0, 0.25)


@dataclass(frozen=True)
class WorldState:
    joints: ArmJoints
    targets: ArmJoints
    cube: Point  # the cube's centre
    cube_yaw: float
    bin: Point  # the centre of the bin's floor
    phase: Phase
    progress: float  # 0 to 1; falls back after a mistake


@dataclass(frozen=True)
class Waypoint:
    """A move from the previous waypoint to this `hand` and `progress`."""

    phase: Phase
    seconds: float
    hand: HandPose
    progress: float
    holding: bool = False


def _on_table(reach: float, bearing: float) -> Point:
    return reach * cos(bearing), reach * sin(bearing), 0.0


def _script(at_cube: HandPose, over_bin: HandPose, fumble: bool) -> list[Waypoint]:
    gripping = at_cube._replace(grip=HOLDING_GRIP)
    lifted = gripping._replace(z=HOVER)
    pick = [
        Waypoint("rest", 0.3, HOME, 0.0),
        Waypoint("reach", 0.7, at_cube._replace(z=HOVER), 0.2),
        Waypoint("reach", 0.4, at_cube, 0.3),
        Waypoint("grasp", 0.3, gripping, 0.4),
        Waypoint("carry", 0.35, lifted, 0.5, holding=True),
    ]
    if fumble:
        halfway = lifted._replace(x=(lifted.x + over_bin.x) / 2, y=(lifted.y + over_bin.y) / 2)
        return [
            *pick,
            Waypoint("carry", 0.5, halfway, 0.6, holding=True),
            Waypoint("release", 0.25, halfway._replace(grip=1), 0.1),
            Waypoint("return", 1.0, HOME, 0.0),
            Waypoint("rest", 0.2, HOME, 0.0),
        ]
    return [
        *pick,
        Waypoint("carry", 0.8, over_bin, 0.72, holding=True),
        Waypoint("release", 0.3, over_bin._replace(grip=1), 0.82),
        Waypoint("return", 0.65, HOME, 1.0),
        Waypoint("rest", 0.2, HOME, 1.0),
    ]


class PickAndPlace:
    """The arm puts a cube in a bin. The seed sets both positions, the speed and the tremor.

    With `fumble`, the arm drops the cube halfway and gives up.
    """

    def __init__(self, seed: int | str = 0, *, fumble: bool = False) -> None:
        random = Random(seed)
        bearing = random.uniform(-0.85, -0.4)
        x, y, _ = _on_table(random.uniform(0.21, 0.29), bearing)
        self._at_cube = HandPose(x, y, CUBE_SIZE / 2, bearing + random.uniform(-0.4, 0.4), 1.0)
        bearing = random.uniform(0.5, 0.85)
        self._bin = _on_table(random.uniform(0.23, 0.28), bearing)
        over_bin = HandPose(*self._bin[:2], 0.085, bearing / 2, HOLDING_GRIP)
        self._tremors = [(tau * random.uniform(1.5, 4), random.uniform(0, tau)) for _ in ArmJoints._fields[:-1]]
        self._steps = self._timed(_script(self._at_cube, over_bin, fumble), random)
        self._ends = list(accumulate(step.seconds for step in self._steps))
        self._last_held = max(index for index, step in enumerate(self._steps) if step.holding)
        self.seconds = self._ends[-1]

    def at(self, seconds: float) -> WorldState:
        """Before the start and after the end, the arm rests."""
        before, step, share = self._step_at(seconds)
        joints = self._joints_at(seconds)
        cube, cube_yaw = _in_hand(joints) if step.holding else self._loose_cube_at(seconds)
        return WorldState(
            joints=joints,
            targets=self._joints_at(seconds + TARGET_LEAD_S),
            cube=cube,
            cube_yaw=cube_yaw,
            bin=self._bin,
            phase=step.phase,
            progress=before.progress + (step.progress - before.progress) * share,
        )

    def _timed(self, steps: list[Waypoint], random: Random) -> list[Waypoint]:
        pace = random.uniform(0.9, 1.1)
        return [replace(step, seconds=step.seconds * pace * random.uniform(0.92, 1.08)) for step in steps]

    def _step_at(self, seconds: float) -> tuple[Waypoint, Waypoint, float]:
        """Returns the previous waypoint, the current one, and the share of the move that is done."""
        index = min(bisect_right(self._ends, seconds), len(self._steps) - 1)
        step = self._steps[index]
        share = 1 - (self._ends[index] - seconds) / step.seconds
        return self._steps[max(index - 1, 0)], step, min(max(share, 0.0), 1.0)

    def _joints_at(self, seconds: float) -> ArmJoints:
        before, step, share = self._step_at(seconds)
        eased = share**3 * (10 - 15 * share + 6 * share**2)  # minimum jerk
        x, y, z, yaw, grip = (start + (end - start) * eased for start, end in zip(before.hand, step.hand, strict=True))
        tremor = [TREMOR_RAD * sin(rate * seconds + offset) for rate, offset in self._tremors]
        return ArmJoints._make(map(sum, zip(inverse((x, y, z), yaw, grip), [*tremor, 0.0], strict=True)))

    def _loose_cube_at(self, seconds: float) -> tuple[Point, float]:
        dropped_at = self._ends[self._last_held]
        if seconds < dropped_at:
            return self._at_cube[:3], self._at_cube.yaw
        (x, y, z), yaw = _in_hand(self._joints_at(dropped_at))
        return (x, y, max(CUBE_SIZE / 2, z - GRAVITY / 2 * (seconds - dropped_at) ** 2)), yaw


def _in_hand(joints: ArmJoints) -> tuple[Point, float]:
    return forward(joints).tip, joints.pan + joints.roll
