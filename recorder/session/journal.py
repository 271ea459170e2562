"""What a journal holds: one take's wire messages and marks, as an MCAP file. See docs/architecture.md."""

from __future__ import annotations

from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel

from recorder.meta.ledger import StreamHealth
from recorder.session.setup import Setup
from recorder.streams.payloads import Payload

HEADER_TOPIC = "/header"
MARK_TOPIC = "/mark"  # any other topic is a source's name, which has no slash


class Wire(NamedTuple):
    source: str
    received_ns: int
    times: dict[str, int]  # capture time on our clock, for each stream with a valid sample in this message
    frames: list[Payload]

    @property
    def size(self) -> int:
        """In memory, roughly."""
        return sum(map(len, self.frames)) + 500


class Header(BaseModel):
    version: Literal[1] = 1
    take: str
    task: str
    start_ns: int
    setup: Setup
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


Item = Header | Wire | Mark


def journal_name(number: int, take: str) -> str:
    return f"{number:08d}-{take}.mcap"


def take_of(journal: Path) -> str:
    return journal.stem.rpartition("-")[2]


def number_of(journal: Path) -> int:
    number = journal.stem.partition("-")[0]
    return int(number) if number.isdecimal() else 0
