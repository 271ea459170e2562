"""One pick-and-place cycle as a pure function of time, with the true phase and progress of each moment."""

from bisect import bisect_right
from collections.abc import Sequence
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


class Hand(NamedTuple):
    x: float
    y: float
    z: float
    yaw: float
    grip: float


HOME = Hand(0.17, 0.0, 0.15, 0.0, 0.25)


@dataclass(frozen=True)
class Moment:
    joints: ArmJoints
    targets: ArmJoints
    cube: Point  # its centre
    cube_yaw: float
    bin: Point  # the middle of its floor
    phase: Phase
    progress: float  # 0 to 1; it stands still in a pause, and falls back after a mistake
    paused: bool


@dataclass(frozen=True)
class Waypoint:
    """A move from where the step before ended to this `hand` and `progress`."""

    phase: Phase
    seconds: float
    hand: Hand
    progress: float
    holding: bool = False
    paused: bool = False


def _on_table(reach: float, bearing: float) -> Point:
    return reach * cos(bearing), reach * sin(bearing), 0.0


def _miss(at_cube: Hand) -> list[Waypoint]:
    short = at_cube._replace(x=at_cube.x - CUBE_SIZE)
    return [
        Waypoint("reach", 0.35, short, 0.3),
        Waypoint("grasp", 0.3, short._replace(grip=0), 0.3),
        Waypoint("reach", 0.5, at_cube._replace(z=HOVER), 0.2),
    ]


def _script(at_cube: Hand, over_bin: Hand, failed_grasps: int, fumble: bool) -> list[Waypoint]:
    gripping = at_cube._replace(grip=HOLDING_GRIP)
    lifted = gripping._replace(z=HOVER)
    pick = [
        Waypoint("rest", 0.3, HOME, 0.0),
        Waypoint("reach", 0.7, at_cube._replace(z=HOVER), 0.2),
        *_miss(at_cube) * failed_grasps,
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
    """The arm puts a cube in a bin. The seed alone sets their places, the pace and the tremor.

    Each of `pauses` is a hesitation of that many seconds between two moves. Each of `failed_grasps` closes on air and
    tries again. With `fumble` the cube is dropped half way, and the arm gives up.
    """

    def __init__(
        self, seed: int | str = 0, *, pauses: Sequence[float] = (), failed_grasps: int = 0, fumble: bool = False
    ) -> None:
        random = Random(seed)
        bearing = random.uniform(-0.85, -0.4)
        x, y, _ = _on_table(random.uniform(0.21, 0.29), bearing)
        self._at_cube = Hand(x, y, CUBE_SIZE / 2, bearing + random.uniform(-0.4, 0.4), 1.0)
        bearing = random.uniform(0.5, 0.85)
        self._bin = _on_table(random.uniform(0.23, 0.28), bearing)
        over_bin = Hand(*self._bin[:2], 0.085, bearing / 2, HOLDING_GRIP)
        self._tremors = [(tau * random.uniform(1.5, 4), random.uniform(0, tau)) for _ in ArmJoints._fields[:-1]]
        pace = random.uniform(0.9, 1.1)
        self._steps = [
            replace(step, seconds=step.seconds * pace * random.uniform(0.92, 1.08))
            for step in _script(self._at_cube, over_bin, failed_grasps, fumble)
        ]
        for seconds in filter(lambda seconds: seconds > 0, pauses):
            after = random.randrange(1, len(self._steps) - 2)
            self._steps.insert(after + 1, replace(self._steps[after], seconds=seconds, paused=True))
        self._ends = list(accumulate(step.seconds for step in self._steps))
        self._last_held = max(index for index, step in enumerate(self._steps) if step.holding)
        self.seconds = self._ends[-1]

    def at(self, seconds: float) -> Moment:
        """Before the start and after the end, the arm rests."""
        before, step, share = self._step_at(seconds)
        joints = self._joints_at(seconds)
        cube, cube_yaw = _in_hand(joints) if step.holding else self._loose_cube_at(seconds)
        return Moment(
            joints=joints,
            targets=self._joints_at(seconds + TARGET_LEAD_S),
            cube=cube,
            cube_yaw=cube_yaw,
            bin=self._bin,
            phase=step.phase,
            progress=before.progress + (step.progress - before.progress) * share,
            paused=step.paused,
        )

    def _step_at(self, seconds: float) -> tuple[Waypoint, Waypoint, float]:
        """The step before, the one under way, and how much of it is done."""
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
