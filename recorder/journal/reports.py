"""The messages between the builder process and its supervisor. Each is one line of JSON."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from recorder.meta.ledger.records import Committed, Verdict
from recorder.meta.profile.rig import Hook

Level = Literal["info", "warning", "error"]


class WorkerSettings(BaseModel):
    """The builder's command-line argument. On the builder's standard input, a line with a RecordingSetup asks for
    `Prepared`, an empty line says that the journals have changed, and the end of the input says to finish.
    """

    root: str
    hook: Hook | None = None  # the hook in the user's profile; no other custom hook may run
    count_tasks: bool = False
    skip: list[str] = []  # takes that keep failing
    unreported: list[str] = []  # takes that an earlier builder may have committed just before it died
    recall: str | None = None  # the last take of a run that was cut short; answered by `Recalled`
    pause_s: float = 0  # delay before starting, used when builders keep dying


class Undone(BaseModel):
    """The verdict of a stored take was changed. The take may have moved to or from `discarded/`."""

    event: Literal["undone"] = "undone"
    take: str
    verdict: Verdict
    reason: str | None
    episode_index: int
    frames: int


class Notice(BaseModel):
    event: Level
    message: str
    stream: str | None = None
    take: str | None = None
    spoken: str | None = None  # a short form of the message, for speech
    # A reply to a command, or the last take's verdict. Displays drop such a notice once that has passed.
    about: Literal["command", "verdict"] | None = Field(default=None, exclude=True)


class Prepared(BaseModel):
    """Recovery is done, the rig fits the dataset and the encoder works."""

    event: Literal["prepared"] = "prepared"


class Counted(BaseModel):
    event: Literal["counted"] = "counted"
    episodes: int
    stored_rate: float | None = None  # bytes per second of the latest episode
    tasks: dict[str, int] | None = None  # kept episodes by task, after a full count
    added: str | None = None  # the task of a newly kept episode


class Building(BaseModel):
    event: Literal["building"] = "building"
    take: str
    seconds: float = 0  # encoded so far
    stale: dict[str, int] = {}


class Empty(BaseModel):
    event: Literal["empty"] = "empty"
    take: str


class Unreadable(BaseModel):
    """No row of the take can be built. Its journal was renamed, so that later runs skip it."""

    event: Literal["unreadable"] = "unreadable"
    take: str
    kept_at: str


class Recalled(BaseModel):
    """What recovery has made of the take that `WorkerSettings.recall` names."""

    event: Literal["recalled"] = "recalled"
    take: str
    stored: Committed | None
    seconds: float = 0


class Failed(BaseModel):
    """The builder is exiting because of this error."""

    event: Literal["failed"] = "failed"
    message: str


Report = Prepared | Counted | Building | Empty | Unreadable | Recalled | Failed | Committed | Undone | Notice
REPORT: TypeAdapter[Report] = TypeAdapter(Annotated[Report, Field(discriminator="event")])
