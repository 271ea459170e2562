"""What an archive holds besides the messages."""

from __future__ import annotations

from typing import Literal, NamedTuple

from pydantic import BaseModel

from recorder.journal.records import Mark, TakeHeader
from recorder.meta.profile.setup import RecordingSetup
from recorder.sources.protocols.payloads import Payload

TAKE_TOPIC = "/take"
TIMING_TOPIC = "/timing"
ROWS_ATTACHMENT = "rows.json"
NO_MESSAGE = -1

# How a channel holds its messages: the bytes after the topic, a msgpack list of all frames, or a msgpack map of the
# decoded fields with each image emptied.
Form = Literal["payload", "frames", "stripped"]


class ArchivedMessage(NamedTuple):
    number: int
    source: str
    received_ns: int
    frames: list[Payload]
    is_stripped: bool


class ArchivedTake(BaseModel):
    """Facts of the recording. A rebuild never changes them."""

    version: Literal[1] = 1
    header: TakeHeader
    marks: list[Mark]


class StreamTiming(BaseModel):
    """A stream's valid samples, as capture dated them."""

    numbers: list[int] = []  # of their messages
    received_ns: list[int] = []
    stamps_ns: list[int] = []
    offsets_ns: list[int] = []


class StoredVideo(BaseModel):
    numbers: list[int]  # for each frame, the message that it shows
    undecoded: list[int] = []  # messages whose image did not decode
    clipping: str | None = None  # how much depth was out of range


class StoredRows(BaseModel):
    """How the episode's rows were made from the messages. A rebuild replaces this."""

    setup: RecordingSetup
    times_ns: list[int]
    videos: dict[str, StoredVideo]
    problems: list[str] = []  # those of the ledger's that a rebuild finds afresh
    moved_ns: dict[str, int] = {}  # how much later than in the recording each stream is dated
