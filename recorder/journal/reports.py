"""What the builder process and its supervisor say to each other, one JSON line at a time."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from recorder.meta.ledger.records import Committed, Verdict


class WorkerSettings(BaseModel):
    """The builder's argument. On its standard input, a line with a Setup asks for `Prepared`, an empty line says
    that the journals have changed, and the end of the input says to finish.
    """

    root: str
    hook: str | None = None  # the one that the user has named
    count_tasks: bool = False
    skip: list[str] = []  # takes that keep failing
    unreported: list[str] = []  # takes that an earlier builder may have committed as it died
    pause_s: float = 0  # before it begins, when builders keep dying


class Undone(BaseModel):
    """A stored take has another verdict, and perhaps another place."""

    event: Literal["undone"] = "undone"
    take: str
    verdict: Verdict
    reason: str | None
    episode_index: int
    frames: int


class Notice(BaseModel):
    event: Literal["info", "warning", "error"]
    message: str
    stream: str | None = None
    take: str | None = None
    spoken: str | None = None  # the same in a few words, to be said aloud


class Prepared(BaseModel):
    """Recovery is done, the rig fits the dataset and the encoder works."""

    event: Literal["prepared"] = "prepared"


class Counted(BaseModel):
    event: Literal["counted"] = "counted"
    episodes: int
    stored_rate: float | None = None  # bytes a second, in the latest episode
    tasks: dict[str, int] | None = None  # kept episodes, if they were counted afresh
    added: str | None = None  # or the task of one more


class Building(BaseModel):
    event: Literal["building"] = "building"
    take: str
    seconds: float = 0  # encoded so far
    stale: dict[str, int] = {}


class Empty(BaseModel):
    event: Literal["empty"] = "empty"
    take: str


class Unreadable(BaseModel):
    """No row of it can ever be built, so its journal is out of the way of later runs."""

    event: Literal["unreadable"] = "unreadable"
    take: str
    kept_at: str


class Failed(BaseModel):
    """The builder's last words."""

    event: Literal["failed"] = "failed"
    message: str


Report = Prepared | Counted | Building | Empty | Unreadable | Failed | Committed | Undone | Notice
REPORT: TypeAdapter[Report] = TypeAdapter(Annotated[Report, Field(discriminator="event")])
