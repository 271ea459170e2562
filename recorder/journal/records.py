"""What a journal holds: one take's wire messages and marks, as an MCAP file. See docs/architecture.md."""

from __future__ import annotations

from typing import Literal, NamedTuple

from pydantic import BaseModel

from recorder.meta.ledger.records import StreamHealth
from recorder.meta.profile.setup import RecordingSetup
from recorder.sources.protocols.payloads import Payload

HEADER_TOPIC = "/header"
MARK_TOPIC = "/mark"  # any other topic is a source's name, which has no slash


class RawMessage(NamedTuple):
    source: str
    received_ns: int
    times: dict[str, int]  # capture time on our clock, for each stream with a valid sample in this message
    frames: list[Payload]

    @property
    def size(self) -> int:
        """In memory, roughly."""
        return sum(map(len, self.frames)) + 500


class TakeHeader(BaseModel):
    version: Literal[1] = 1
    take: str
    task: str
    start_ns: int
    setup: RecordingSetup
    periods_ns: dict[str, int]  # 0 where unknown
    by_arrival: list[str] = []  # streams that count their ticks but do not stamp them


class Mark(BaseModel):
    """`stop` ends the rows, `verdict` says where they go, `health` is the tally so far, and `end` comes last."""

    kind: Literal["stop", "verdict", "subtask", "intervention", "health", "end"]
    at_ns: int
    reason: str | None = None
    success: bool | None = None
    name: str = ""
    health: dict[str, StreamHealth] = {}


Item = TakeHeader | RawMessage | Mark
