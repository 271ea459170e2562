"""The few numbers by which a take is judged. The ledger keeps them, so that later takes can be compared with it."""

from __future__ import annotations

from dataclasses import dataclass

from pydantic import BaseModel


@dataclass(slots=True)  # a humanoid has dozens in each take, and a model would take five times the memory
class Motion:
    """Of one group of values, such as a hand's joints, in their own unit."""

    column: str
    span: float = 0  # the widest range that any of them covered
    jump: float = 0  # the largest step that is out of keeping with the steps around it


class CameraMeasures(BaseModel):
    """Of one camera: shares of its sampled pictures."""

    black: float = 0
    blown: float = 0
    frozen: bool = False  # from first to last
    stuck_s: float = 0  # the longest that it showed one picture while the robot moved


class Measures(BaseModel):
    task: str
    seconds: float
    non_finite: list[str] = []  # columns
    zero: list[str] = []  # columns that hold nothing else
    groups: dict[str, Motion] = {}  # by `state.<name>` or `action.<name>`
    cameras: dict[str, CameraMeasures] = {}
