"""What a check reports."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, computed_field

from recorder.dataset.check.remedies import REPAIR, Remedy

LEROBOT, GROOT, GROOT_15, OPENPI, EVO = TRAINERS = ("LeRobot", "GR00T", "GR00T N1.5", "openpi", "Evo-1")
GROOTS = (GROOT, GROOT_15)
LEROBOTS = (LEROBOT, OPENPI)  # openpi loads through LeRobot
BY_TIME = (*LEROBOTS, GROOT_15, EVO)  # from N1.6, GR00T finds a row's image by its number
FORMATS = dict.fromkeys(TRAINERS, ("v2.0", "v2.1")) | {LEROBOT: ("v3.0",)}  # the versions that each loads


class Finding(BaseModel):
    level: Literal["fault", "warning"]
    code: str
    message: str
    episode: int | None = None
    file: str | None = None  # relative to the root
    kind: Remedy = Field(exclude=True)
    values: dict[str, str] = Field(default={}, exclude=True)  # for the remedy's text
    blocks: tuple[str, ...] = Field(default=(), exclude=True)  # the trainers that this finding stops or misleads
    episode_id: str = Field(default="", exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def remedy(self) -> str:
        """Names the episode by id, since an earlier remedy may change the episode numbers."""
        return self.remedy_for(self.episode_id)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def repairable(self) -> bool:
        return REPAIR in self.kind.value

    def remedy_for(self, episodes: str) -> str:
        file = self.file or ""
        names = {"file": shlex.quote(file), "name": shlex.quote(Path(file).name)}
        return self.kind.value.replace("EPISODE", episodes).format(**names, **self.values)


class Readiness(BaseModel):
    ready: bool
    why: str | None = None
    command: str | None = None  # makes the dataset ready, if all steps are `recorder` commands
    steps: list[str] = []  # commands and manual steps


class Report(BaseModel):
    root: str
    version: str | None = None
    episodes: int = 0
    frames: int = 0
    findings: list[Finding] = []
    trainers: dict[str, Readiness] = {}
    repaired: list[Finding] = []  # with the episode numbers from before the repair
    set_aside: dict[str, str] = {}  # where each file went

    @computed_field  # type: ignore[prop-decorator]
    @property
    def sound(self) -> bool:
        return not any(finding.level == "fault" for finding in self.findings)
