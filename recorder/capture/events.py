"""What capture reports to the displays: events, and the current status."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, Protocol

from pydantic import BaseModel

from recorder.capture.commands import Keymap, Offers
from recorder.journal.reports import Notice, Undone
from recorder.meta.ledger.records import Committed
from recorder.meta.profile.controls import Action

CANNOT_START = "Cannot start a take"
State = Literal["waiting", "ok", "silent", "frozen"]
TakeState = Literal["saving", "kept", "discarded", "empty", "failed"]


class Ready(BaseModel):
    event: Literal["ready"] = "ready"
    episodes: int


class Serving(BaseModel):
    """The live page is up. Its link holds the user's token, so this is kept out of the run's log."""

    event: Literal["web"] = "web"
    link: str


class Started(BaseModel):
    event: Literal["started"] = "started"
    take: str
    task: str


class Stopped(BaseModel):
    """The take has its verdict, and is on its way to the dataset."""

    event: Literal["stopped"] = "stopped"
    take: str
    reason: str | None  # None if it is to be kept
    success: bool | None = None
    seconds: float


class TaskChosen(BaseModel):
    """The task of the takes that start from now on."""

    event: Literal["task"] = "task"
    task: str
    number: int


class Finished(BaseModel):
    event: Literal["finished"] = "finished"
    root: str
    episodes: int  # episodes in the dataset
    kept: int  # in this run
    discarded: int
    reasons: dict[str, int] = {}  # why takes were discarded
    minutes: float = 0  # of the kept takes
    takes_per_hour: float | None = None  # kept takes, since the run was ready
    problems: dict[str, dict[str, int]] = {}  # by stream and kind
    take_problems: dict[str, list[str]] = {}  # of the kept takes, by id


Event = Ready | Serving | Started | Stopped | Committed | Undone | TaskChosen | Notice | Finished


@dataclass(frozen=True)
class StreamStatus:
    name: str
    endpoint: str
    state: State
    required: bool
    rate_hz: float | None
    age_s: float | None  # since its last valid message
    stale: int  # rows marked stale in this run
    problem: str | None  # why its latest message was rejected, if it was


@dataclass(frozen=True)
class TakeStatus:
    number: int | None  # in this run, from 1; None for the take of a run that was cut short
    seconds: float
    state: TakeState  # `saving` until the disk has its latest verdict
    reason: str | None
    episode_index: int | None
    success: bool | None = None
    problems: tuple[str, ...] = ()


@dataclass(frozen=True)
class TaskStatus:
    text: str
    episodes: int  # kept, in the whole dataset
    target: int | None
    is_next: bool


@dataclass(frozen=True)
class Status:
    # `asking`: the operator is finishing with a take open, and must save or discard it.
    state: Literal["waiting", "idle", "recording", "asking", "finishing"]
    root: str
    task: str
    elapsed_s: float  # of the open take
    had_outage: bool  # the open take had an outage, and will be set aside
    episodes: int
    streams: tuple[StreamStatus, ...]
    backlog_s: float  # recorded but not yet encoded
    disk_minutes: float | None
    takes: tuple[TakeStatus, ...]  # the last few, oldest first
    tasks: tuple[TaskStatus, ...] = ()  # if there is a choice or a target
    countdown_s: float | None = None  # to the end of the open take, or the start of the next
    wanted: tuple[int, int] | None = None  # takes kept in this run, of how many
    subtask: str | None = None
    intervening: bool = False
    next_task: str | None = None  # if it is not the open take's
    obstacle: str | None = None  # why no take can start
    last_take: TakeStatus | None = None  # the last one that got a verdict
    offers: Offers = field(default_factory=lambda: {Action.FINISH: "waiting"})
    keys: dict[Action, str] = field(default_factory=Keymap().hints)


class Display(Protocol):
    """Both methods are called from the capture loop, and must return at once."""

    def event(self, event: Event) -> None: ...

    def status(self, status: Status) -> None: ...
