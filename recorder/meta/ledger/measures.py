"""The numbers that a take is judged by. The ledger keeps them, so that later takes can be compared with it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

from pydantic import BaseModel, Field

METHOD = 2  # rises when a measure changes its meaning


class Kind(Enum):
    """What a value measures, as far as its names tell."""

    ARM = "arm"  # a position, and surely no gripper's
    LEG = "leg"
    HAND = "hand"  # or a gripper
    JOINT = "joint"  # some position
    SENSOR = "sensor"  # a force, a sound, a velocity or anything else that may leap
    UNKNOWN = "unknown"


@dataclass(slots=True)  # a humanoid has dozens in each take, and a model would take five times the memory
class Motion:
    """How one group of values moved, such as a hand's joints, in their own unit."""

    column: str
    kind: Kind = Kind.UNKNOWN  # of its first position, if it has any
    span: float = 0  # the widest range of any value in the group
    jump: float = 0  # the largest step that no motion explains
    followed: float = 0  # the share of its command's moves that it made too
    astray: float = 0  # its widest lasting gap to its command, as a share of the command's range
    held: float = 0  # the share of its travel that it made in single steps, between repeated readings
    frozen_s: float = 0  # the longest time that its readings repeated while it was driven on


class CameraMeasures(BaseModel):
    """`black` and `blown` are shares of the camera's sampled images."""

    black: float = 0
    blown: float = 0
    frozen: bool = False  # during the whole take
    stuck_s: float = 0  # the longest time that the image did not change while the robot moved
    held: float = 0  # the share of sampled images that repeat while the robot moves, if that recurs


class Measures(BaseModel):
    method: int = 1
    task: str
    seconds: float
    non_finite: list[str] = Field(default_factory=list)  # columns
    zero: list[str] = Field(default_factory=list)  # columns that are all zero
    groups: dict[str, Motion] = Field(default_factory=dict)  # by `state.<name>` or `action.<name>`
    cameras: dict[str, CameraMeasures] = Field(default_factory=dict)

    @property
    def is_current(self) -> bool:
        """Method 1 took a force's impact for a jump, and measured neither holds nor how commands were followed."""
        return self.method >= METHOD
