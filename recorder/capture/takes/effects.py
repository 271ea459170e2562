"""What the take state machine asks the session to do."""

from __future__ import annotations

from dataclasses import dataclass

from recorder.capture.events import TaskChosen
from recorder.journal.reports import Notice


@dataclass(frozen=True)
class Begin:
    at_ns: int
    task: str


@dataclass(frozen=True)
class Subtask:
    at_ns: int
    name: str


@dataclass(frozen=True)
class Intervention:
    """Opens a span, or closes the open one."""

    at_ns: int


@dataclass(frozen=True)
class End:
    at_ns: int


@dataclass(frozen=True)
class SetVerdict:
    reason: str | None  # None keeps the take
    success: bool | None = None


@dataclass(frozen=True)
class Amend:
    """Another verdict for the take that was judged last."""

    verdict: SetVerdict


Effect = Begin | Subtask | Intervention | End | SetVerdict | Amend | Notice | TaskChosen
