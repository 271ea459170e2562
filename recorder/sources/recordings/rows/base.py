"""Turns a recording's rows into messages, such that the builder makes the same rows of them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgpack

from recorder.errors import InputError
from recorder.meta.format.schema import MAX_FPS
from recorder.meta.profile.rig import Source
from recorder.sources.clocks import SECOND
from recorder.sources.discovery import FoundSource, StatedPart
from recorder.sources.protocols.payloads import Payload, pack_array
from recorder.sources.recordings.base import RecordedMessage, Recording
from recorder.text import counted

SIGNALS = "robot"  # the stream that has all of a row's numbers
_SCHEME = "file:"
_FIRST_ROW_NS = 1000 * SECOND  # these files have no times, and 0 would mean none
_NEARLY_WHOLE = 0.01  # a rate such as 29.97


class Row(NamedTuple):
    number: int
    frames: dict[str, list[Payload]]  # by stream


class LostRows:
    """Sums up each kind of loss in one line."""

    def __init__(self) -> None:
        self._losses: dict[str, tuple[int, int]] = {}
        self._notes: list[str] = []

    def note(self, what: str) -> None:
        """For a loss of unknown size. Only the first is kept."""
        self._notes = self._notes or [what]

    def add(self, what: str, row: int, rows: int = 1) -> None:
        first, count = self._losses.get(what, (row, 0))
        self._losses[what] = first, count + rows

    def lines(self) -> list[str]:
        losses = (f"{what} ({counted(n, 'row')}, from row {first})" for what, (first, n) in self._losses.items())
        return [*self._notes, *losses]


class RowRecording(Recording):
    """All of a row's messages get one arrival time and no stamp, so the builder pairs them as the file does."""

    USUAL_RATE = ""  # a sentence for a person who must state the rate

    @abstractmethod
    def streams(self) -> list[FoundSource]:
        """Like `sources`, without the rate."""

    @abstractmethod
    def rows(self, streams: Collection[str], lost: LostRows) -> Iterator[Row]:
        """A row lacks the streams that cannot be read in it."""

    @abstractmethod
    def stored_rate(self) -> float | None:
        """Rows a second, if the recording says."""

    def sources(self) -> list[FoundSource]:
        rate_hz = self.rate_hz or self.stored_rate() or 0
        stated = {"rate_hz": self.rate_hz} if self.rate_hz else {}
        return [
            replace(each, settings={**each.settings, **stated}, rows_per_s=round(rate_hz)) for each in self.streams()
        ]

    def messages(self, sources: Mapping[str, Source]) -> Iterator[RecordedMessage]:
        own = {
            name: s.endpoint[len(_SCHEME) :].lstrip("/") for name, s in sources.items() if s.transport == _SCHEME[:-1]
        }
        rate_hz = self._rate({self.rate_hz, *(sources[name].rate_hz for name in own)})
        lost = LostRows()
        try:
            for row in self.rows(set(own.values()), lost):
                time_ns = _FIRST_ROW_NS + int(row.number * SECOND // rate_hz)
                for name, stream in own.items():
                    if stream in row.frames:
                        yield RecordedMessage(name, row.frames[stream], time_ns)
        finally:
            self.damage += [line for line in lost.lines() if line not in self.damage]

    def _rate(self, given: set[float | None]) -> float:
        stated, stored = sorted(filter(None, given)), self.stored_rate()
        if len(stated) > 1:
            raise InputError(
                f"{self.path} has one rate for all its streams, but both {stated[0]:g} and {stated[1]:g} are given. "
                "Give every source the same `rate_hz`."
            )
        if stated and stored and abs(stated[0] - stored) >= 1:
            raise InputError(
                f"{self.path} says that it has {stored:g} rows a second, not {stated[0]:g}. "
                "Leave out --rate, and `rate_hz` in the profile."
            )
        if stated:
            return stated[0]
        if not stored:
            raise InputError(
                f"{self.path} does not say how many rows it has a second. "
                f"State that with --rate HZ, or with `rate_hz` in the profile's sources. {self.USUAL_RATE}".rstrip()
            )
        if abs(stored - round(stored)) > _NEARLY_WHOLE * stored:
            raise InputError(
                f"{self.path} has {stored:.4g} rows a second, and a dataset's rate is a whole number. "
                f"To keep every row, add --rate {int(stored)} or --rate {int(stored) + 1}."
            )
        return round(stored)


def as_rate(value: object) -> float | None:

    return float(value) if isinstance(value, int | float) and value is not True and 1 <= value <= MAX_FPS else None


def as_task(value: object) -> str | None:
    return " ".join(value.split()).strip('"') or None if isinstance(value, str) else None


def entry(value: Any, *keys: str) -> Any:
    """What is at these keys of nested JSON objects, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def packed(fields: Mapping[str, Any]) -> list[Payload]:
    return [msgpack.packb(fields, default=pack_array, unicode_errors="replace")]


def signal_stream(name: str, about: str, layout: Sequence[StatedPart] | None = None, **settings: Any) -> FoundSource:
    return FoundSource(_SCHEME + name, name, about, {"protocol": "msgpack", **settings}, layout=layout)


def camera_stream(name: str, about: str, is_simulated: bool = False) -> FoundSource:
    return FoundSource(_SCHEME + name, name, about, {"protocol": "stored-image"}, is_simulated=is_simulated)


def left_out(name: str, why: str) -> FoundSource:
    return FoundSource(_SCHEME + name, name, left_out=why)
