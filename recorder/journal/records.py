"""What a journal holds: one take's header, raw messages and marks. See docs/architecture.md."""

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
        """Approximate bytes in memory."""
        return sum(map(len, self.frames)) + 500


class TakeHeader(BaseModel):
    version: Literal[1] = 1
    take: str
    task: str
    start_ns: int
    setup: RecordingSetup
    periods_ns: dict[str, int]  # each stream's period, or 0 if unknown
    by_arrival: list[str] = []  # streams whose messages have a counter but no timestamp


class Mark(BaseModel):
    """`stop` ends the rows, `verdict` keeps or discards the take, `health` has the counts so far, and `end` is last."""

    kind: Literal["stop", "verdict", "subtask", "intervention", "health", "end"]
    at_ns: int
    reason: str | None = None
    success: bool | None = None
    name: str = ""
    health: dict[str, StreamHealth] = {}


Item = TakeHeader | RawMessage | Mark
