"""Turns timestamped samples into rows. The rules are in docs/start/pairing.md. Times are integer nanoseconds.

The lead is the reference stream: every other stream is matched to the lead's sample for the row.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from recorder.meta.profile.rig import Stream
from recorder.sources.clocks import SECOND

T = TypeVar("T")
_REACH = 0.75  # a sample is stale if it is more than this many periods away from its row
_RATE_ERROR = 0.05  # relative error of a period that was measured from arrival times
_READ_ORDER = 0.15  # periods: messages that waited together are read, and so dated, in any order
_MAX_SILENCE = 2 * SECOND  # how long rows wait for a silent stream
_MAX_WAIT = 12 * SECOND  # rows never wait longer than this, which bounds memory
_LOOK_AHEAD = SECOND // 10  # rows wait this long for a latched value or a stop mark to arrive


@dataclass(frozen=True)
class Pick(Generic[T]):
    time_ns: int
    value: T
    stale: bool


@dataclass(frozen=True)
class AlignedRow(Generic[T]):
    time_ns: int  # the moment that the samples were matched to
    picks: dict[str, Pick[T] | None]  # None for a stream that has sent nothing yet


def choose_lead(streams: Mapping[str, Stream], periods: Mapping[str, int], fps: int) -> str:
    """The first camera. If that camera is over 10% slower than `fps`, a source that is fast enough leads instead."""
    periodic = sorted(
        (name for name in streams if not streams[name].latched), key=lambda name: not streams[name].required
    )
    keeping_up = [name for name in periodic if 0 < periods[name] * 0.9 <= SECOND / fps]
    sources = [name for name in keeping_up if not streams[name].is_camera]
    return periodic[0] if periodic[0] in keeping_up or not sources else sources[0]


class _AlignedStream(Generic[T]):
    def __init__(self, period: int, row_period: float, stream: Stream) -> None:
        self.latched = stream.latched
        self.period = round(SECOND / stream.rate_hz) if stream.latched and stream.rate_hz else period
        self.grace = round(_READ_ORDER * self.period) if stream.latched and stream.rate_hz else 0
        self.reach = _REACH * max(period, row_period)
        self.times: list[int] = []
        self.values: list[T] = []
        self.original: list[int] = []  # the times as they were added, before `spread` adjusts them
        self.final_ns: int | None = None  # newest timestamp that `spread` will not adjust
        self.heard = 0  # when the last sample arrived, on the aligner's `_awake` clock

    def pick(self, moment: int) -> Pick[T] | None:
        times = self.times
        if not times:
            return None
        before = max(0, bisect_right(times, moment + self.grace) - 1)
        if self.latched:
            return Pick(times[before], self.values[before], False) if times[before] <= moment + self.grace else None
        after = min(before + 1, len(times) - 1)
        nearest = after if times[after] - moment < moment - times[before] else before
        if abs(times[nearest] - moment) <= self.reach:
            return Pick(times[nearest], self.values[nearest], False)
        return Pick(times[before], self.values[before], True)  # a gap is filled from the past, never the future

    def spread(self, after: float) -> None:
        """Spaces the samples of the latest burst evenly. Samples up to the time `after` are not moved."""
        times, original, last = self.times, self.original, len(self.times) - 1
        if not last:
            self.final_ns = 0
        elif original[last] - original[last - 1] > _REACH * self.period:
            self.final_ns = times[last - 1]
        fixed, anchor = bisect_right(times, after) - 1, last - 1
        while anchor > fixed and original[last] - original[anchor] < (last - anchor) * self.period * (1 - _RATE_ERROR):
            anchor -= 1
        step = self.period
        if anchor >= 0:
            step = min((original[last] - times[anchor]) // (last - anchor), round(step * (1 + _RATE_ERROR)))
        for n in range(anchor + 1, last):
            times[n] = min(original[n], original[last] - (last - n) * max(1, step))

    def has_passed(self, moment: int) -> bool:
        return bool(self.times) and (self.times[-1] if self.final_ns is None else self.final_ns) >= moment

    def forget_before(self, moment: int) -> None:
        old = max(0, bisect_left(self.times, moment) - 1)
        del self.times[:old], self.values[:old], self.original[:old]


class Aligner(Generic[T]):
    """Call `add` with samples in order of arrival. `rows` yields the rows that no later sample can change."""

    def __init__(
        self,
        fps: int,
        streams: Mapping[str, Stream],
        periods: Mapping[str, int],
        lead: str,
        start_ns: int,
        stop_ns: int,
    ) -> None:
        self.stop_ns = stop_ns
        self._fps, self._start, self._lead = fps, start_ns, lead
        self._streams = {name: _AlignedStream[T](periods[name], SECOND / fps, s) for name, s in streams.items()}
        self._periodic = [samples for samples in self._streams.values() if not samples.latched]
        ratio = SECOND / fps / periods[lead] if periods[lead] else 0
        self._stride = round(ratio) if abs(ratio - round(ratio)) <= 0.11 else 0  # lead samples per row, or 0 if uneven
        self._first: int | None = None
        self._rows = 0
        self._last_lead: int | None = None
        self._newest = self._moment = 0
        # `_awake` counts only the time that capture was running, so a stall of capture makes no stream look silent.
        self._awake = self._received = 0

    def add(self, stream: str, time_ns: int, received_ns: int, value: T) -> None:
        samples = self._streams[stream]
        self._awake += min(max(0, received_ns - self._received), SECOND // 4)
        self._received = max(self._received, received_ns)  # a driver's messages may be read a little late
        self._newest, samples.heard = max(self._newest, time_ns), self._awake
        if not samples.times or time_ns > samples.times[-1]:
            samples.times.append(time_ns)
            samples.original.append(time_ns)
            samples.values.append(value)

    def spread_burst(self, stream: str) -> None:
        """For a periodic stream without timestamps: samples that arrive in a burst were captured a period apart."""
        samples = self._streams[stream]
        samples.spread(after=self._moment + samples.reach)  # rows may already use the earlier samples

    def cut_short(self) -> None:
        """Call this when no more samples will come. The rows end where the first of the live streams ends."""
        lead = self._streams[self._lead]
        live = [s for s in self._periodic if s.times and self._awake - s.heard < SECOND // 4 + s.reach]
        ends = [s.times[-1] + (1 if s is lead else round(s.reach)) for s in live]
        self.stop_ns = min(self.stop_ns, self._newest + 1, *ends)

    def rows(self, final: bool = False) -> Iterator[AlignedRow[T]]:
        lead = self._streams[self._lead]
        if self._first is None:
            latest_start = self._start + max(SECOND // 2, 2 * lead.period)
            if not final and not self._settled(latest_start):
                return
            first = next((time for time in lead.times if time >= self._start), None)
            if first is None or first > latest_start:  # the lead is missing, but the other streams still get rows
                first = self._start if self.stop_ns - self._start > lead.reach else self.stop_ns
            self._first = first
        while True:
            instant = self._first + self._rows * SECOND // self._fps
            if not final and not self._settled(instant + round(lead.reach) + _LOOK_AHEAD):
                return
            pick = self._lead_pick(instant)
            moment = self._moment = max(self._moment, self._moment_of(pick, instant))
            # With one lead sample per row, two back-to-back takes neither share nor skip a sample.
            if (moment if self._stride == 1 else instant) >= self.stop_ns:
                return
            picks = {name: pick if samples is lead else samples.pick(moment) for name, samples in self._streams.items()}
            self._rows += 1
            self._last_lead = pick.time_ns if pick else None
            for samples in self._streams.values():
                samples.forget_before(instant - round(lead.reach))
            yield AlignedRow(moment, picks)

    def _moment_of(self, lead: Pick[T] | None, instant: int) -> int:
        """The time to match other streams to. A very slow lead's sample may be rows ahead, and is then not used."""
        if lead is None or lead.stale or lead.time_ns == self._last_lead:
            return instant
        return lead.time_ns if lead.time_ns - instant < 1.25 * SECOND / self._fps else instant

    def _settled(self, moment: int) -> bool:
        if self._newest - moment > _MAX_WAIT:
            return True
        return all(
            samples.has_passed(moment)
            or min(self._awake - samples.heard, self._newest - moment) > _MAX_SILENCE + samples.period
            for samples in self._periodic
        )

    def _lead_pick(self, instant: int) -> Pick[T] | None:
        """Prefers the next sample in sequence, so that jitter does not repeat one sample and skip the next."""
        lead = self._streams[self._lead]
        if self._stride and self._last_lead is not None:
            due = bisect_left(lead.times, self._last_lead) + self._stride
            if due < len(lead.times) and abs(lead.times[due] - instant) <= _REACH * SECOND / self._fps / self._stride:
                return Pick(lead.times[due], lead.values[due], False)
        return lead.pick(instant)
