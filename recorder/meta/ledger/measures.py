"""The numbers that a take is judged by. The ledger keeps them, so that later takes can be compared with it."""

from __future__ import annotations

from dataclasses import dataclass

from pydantic import BaseModel


@dataclass(slots=True)  # a humanoid has dozens in each take, and a model would take five times the memory
class Motion:
    """How one group of values moved, such as a hand's joints, in their own unit."""

    column: str
    span: float = 0  # the widest range of any value in the group
    jump: float = 0  # the largest step that is far larger than the steps around it


class CameraMeasures(BaseModel):
    """`black` and `blown` are shares of the camera's sampled images."""

    black: float = 0
    blown: float = 0
    frozen: bool = False  # during the whole take
    stuck_s: float = 0  # the longest time that the image did not change while the robot moved


class Measures(BaseModel):
    task: str
    seconds: float
    non_finite: list[str] = []  # columns
    zero: list[str] = []  # columns that are all zero
    groups: dict[str, Motion] = {}  # by `state.<name>` or `action.<name>`
    cameras: dict[str, CameraMeasures] = {}
