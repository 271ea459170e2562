"""What a check reports. In a remedy, DIR stands for the dataset and OUT for a new folder."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, Field, computed_field

LEROBOT, GROOT, GROOT_15, OPENPI, EVO = TRAINERS = ("LeRobot", "GR00T", "GR00T N1.5", "openpi", "Evo-1")
GROOTS = (GROOT, GROOT_15)
LEROBOTS = (LEROBOT, OPENPI)  # openpi loads through LeRobot

REPAIR = "recorder check DIR --repair"
SET_ASIDE = f"Put back a good copy; or {REPAIR} sets the episode aside"


class Finding(BaseModel):
    level: Literal["fault", "warning"]
    code: str
    message: str
    episode: int | None = None
    file: str | None = None  # relative to the root
    remedy: str
    blocks: tuple[str, ...] = Field(default=(), exclude=True)  # the trainers that it stops or misleads

    @computed_field  # type: ignore[prop-decorator]
    @property
    def repairable(self) -> bool:
        return REPAIR in self.remedy


class Readiness(BaseModel):
    ready: bool
    why: str | None = None
    command: str | None = None  # that gets there


class Report(BaseModel):
    root: str
    version: str | None = None
    episodes: int = 0
    frames: int = 0
    findings: list[Finding] = []
    trainers: dict[str, Readiness] = {}
    repaired: list[Finding] = []  # by the numbers that episodes had before
    set_aside: dict[str, str] = {}  # where each file went

    @computed_field  # type: ignore[prop-decorator]
    @property
    def sound(self) -> bool:
        return not any(finding.level == "fault" for finding in self.findings)
