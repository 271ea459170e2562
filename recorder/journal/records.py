"""What a journal holds: one take's header, raw messages and marks. See docs/architecture.md."""

from __future__ import annotations

from typing import Literal, NamedTuple

from pydantic import BaseModel

from recorder.meta.ledger.records import StreamHealth
from recorder.meta.profile.setup import RecordingSetup
from recorder.sources.fields import Fields
from recorder.sources.protocols.payloads import Payload

HEADER_TOPIC = "/header"
MARK_TOPIC = "/mark"  # any other topic is a source's name, which has no slash
PAYLOAD_ENCODING = "payload_encoding"  # in the metadata of a channel that has a schema


# The sender's stamp in nanoseconds, or 0 to use the arrival time; and the offset that puts it on our clock.
Dated = tuple[int, int]


class RawMessage(NamedTuple):
    source: str
    received_ns: int
    samples: dict[str, Dated]  # for each stream with a valid sample in this message; a rejected message has none
    frames: list[Payload]
    fields: Fields | None = None  # the decoded frames, where no journal lies between the receiver and the builder

    def time_ns(self, stream: str) -> int:
        """The sample's time on our clock, before the stream's latency is taken off."""
        stamp, offset = self.samples[stream]
        return (stamp or self.received_ns) + offset

    @property
    def size(self) -> int:
        """Approximate bytes in memory."""
        return sum(map(len, self.frames)) + 500


class TakeHeader(BaseModel):
    version: Literal[1, 2] = 2
    take: str
    task: str
    start_ns: int
    setup: RecordingSetup
    periods_ns: dict[str, int]  # each stream's period, or 0 if unknown
    usual_periods_ns: dict[str, int] = {}  # the shortest that each has kept up in this run
    system_lead_ns: int = 0  # how far the system's clock was ahead of ours
    by_arrival: list[str] = []  # streams whose messages have a counter but no timestamp


class Mark(BaseModel):
    """`stop` ends the rows, `verdict` keeps or discards the take, `health` has the counts so far, and `end` is last.

    `problem` says in `name` what capture found wrong with the take's timing.
    """

    kind: Literal["stop", "verdict", "subtask", "intervention", "health", "problem", "end"]
    at_ns: int
    reason: str | None = None
    success: bool | None = None
    name: str = ""
    goes_on: bool = False  # this verdict ends only one part of a take, at its length limit
    health: dict[str, StreamHealth] = {}


Item = TakeHeader | RawMessage | Mark
