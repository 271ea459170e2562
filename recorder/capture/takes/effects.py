"""The actions that the take state machine returns, for the `EffectRunner` to carry out."""

from __future__ import annotations

from dataclasses import dataclass

from recorder.capture.events import TaskChosen
from recorder.journal.records import Mark
from recorder.journal.reports import Notice


@dataclass(frozen=True)
class Begin:
    at_ns: int
    task: str


@dataclass(frozen=True)
class End:
    at_ns: int


@dataclass(frozen=True)
class SetVerdict:
    reason: str | None  # None keeps the take
    success: bool | None = None
    goes_on: bool = False  # the take has reached its length limit, and this ends only one part of it


@dataclass(frozen=True)
class Amend:
    """Changes the verdict of the last finished take."""

    verdict: SetVerdict


Effect = Begin | End | SetVerdict | Amend | Mark | Notice | TaskChosen
