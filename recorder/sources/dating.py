"""Dates each stream's samples on our clock, and says when that cannot be done with certainty."""

from __future__ import annotations

from collections.abc import Container, Iterator
from typing import NamedTuple

from recorder.meta.profile.profile import Profile
from recorder.meta.profile.rig import SYNCED
from recorder.sources.clocks import ONE_CLOCK_WITHIN, SECOND, TWO_CLOCKS_BEYOND, ClockMap
from recorder.sources.fields import MalformedError
from recorder.sources.stamps import StampUnit

_NOTABLE_RISE = SECOND // 10


class TimingDoubt(NamedTuple):
    stream: str
    kind: str
    message: str  # for the operator
    problem: str | None  # to store with an open take


class Dating:
    def __init__(self, profile: Profile) -> None:
        self.system_lead_ns = 0
        self._streams = profile.streams()
        self._units = {name: StampUnit(stream.time_unit, profile.fps) for name, stream in self._streams.items()}
        self._clocks = ClockMap(self._streams)
        self._stamped: set[str] = set()
        self._latest = dict.fromkeys(self._streams, 0)
        self._to_explain = {name for name, stream in self._streams.items() if not stream.clock}

    def set_system_lead(self, lead_ns: int) -> None:
        """How far the system's clock is ahead of ours. Senders on this computer, and synced ones, follow it."""
        self.system_lead_ns = lead_ns
        self._clocks.set_system_lead(lead_ns)

    def date(self, name: str, sent: int | None, received: int, content: object = None) -> tuple[int, int, int]:
        """Returns the stamp in nanoseconds, the time on our clock, and the size of a step of the sender's clock.

        The stamp is 0 if the sample is dated by its arrival. `content` tells a new value from a repeated one.
        """
        stream, unit, stamp, time_ns, step = self._streams[name], self._units[name], 0, received, 0
        if sent is None:
            self._stamped.discard(name)
        else:
            self._stamped.add(name)
            stamp = unit.nanoseconds(sent, received, content)
            if unit.problem and not stream.latched:
                raise MalformedError(unit.problem)
            stamp = 0 if unit.problem else stamp  # a latched source may repeat one stamp for ever
        if stamp and stream.clock == SYNCED:
            time_ns = stamp - self.system_lead_ns
            if not -SECOND < received - time_ns < 10 * SECOND:
                off = (time_ns - received) / SECOND
                raise MalformedError(f"its clock is {off:+.1f} s from ours, though the profile says `clock: synced`")
        elif stamp:
            time_ns, step = self._clocks.map(name, stamp, received)
        time_ns = self._latest[name] = max(time_ns, self._latest[name] + 1)
        return stamp, time_ns, step

    def rewind(self) -> None:
        """Keeps the units and offsets that were learnt, so that the same messages can be dated again."""
        self._latest = dict.fromkeys(self._streams, 0)
        self._clocks.rewind()
        for unit in self._units.values():
            unit.rewind()

    def is_settled(self) -> bool:
        """Whether every required stream's unit and clock are known."""
        needed = (name for name in self._stamped if self._streams[name].required and not self._streams[name].latched)
        return all(self._units[name].is_confirmed for name in needed) and not self._clocks.ambiguous(at_once=True)

    def bad_stamps(self) -> str | None:
        bad = (name for name in self._stamped if self._units[name].problem and not self._streams[name].latched)
        return next((f"{name} cannot be paired: {self._units[name].problem}." for name in sorted(bad)), None)

    def ambiguity(self, at_once: bool = False) -> str | None:
        """Asks whether two near clocks are one, and gives the profile's line for each answer."""
        return self._question(*found) if (found := self._clocks.ambiguous(at_once)) else None

    def long_delay(self, of: Container[str] | None = None) -> str | None:
        """The same question where it is not known which computer sent a stream: in a recording, or for those named."""
        found = self._clocks.long_delay()
        return self._question(*found) if found and (of is None or any(name in of for name in found[1])) else None

    def _question(self, early: list[str], late: list[str], apart_ns: int) -> str:
        others, one = (f"those of {', '.join(early)}", "shared") if early else ("the recording computer's time", SYNCED)
        return (
            f"The stamps of {', '.join(late)} are {apart_ns / SECOND:.2f} s behind {others}. "
            "The profile must say why. "
            f"If they share a clock and the messages come late, add `clock: {one}` to {self._places(early + late)}. "
            f"If they have two clocks, add `clock: {late[0]}` to {self._places(late)}."
        )

    def doubts(self) -> Iterator[TimingDoubt]:
        """What may be mispairing the rows at this moment."""
        if found := self._clocks.ambiguous():
            name = found[1][0]
            problem = f"{name} may be paired {found[2] / SECOND:.2f} s off, as the profile did not name its clock"
            yield TimingDoubt(name, "ambiguous", self.ambiguity() or "", problem)
            return
        offsets = self._clocks.offsets()
        periodic = [name for name, stream in self._streams.items() if not stream.latched]
        for name in (name for name in periodic if name in offsets):
            behind, rise = offsets[name]
            if all(other in offsets and offsets[other][0] == behind for other in periodic):
                return  # whatever that one clock does, its streams stay paired
            if rise > _NOTABLE_RISE:
                problem = f"{name} may be paired up to {rise / SECOND:.2f} s off: its delay grew, or its clock is slow"
                yield TimingDoubt(name, "drift", f"{problem}. Check its publisher and its link.", problem)
            elif ONE_CLOCK_WITHIN < behind < TWO_CLOCKS_BEYOND and name in self._to_explain:
                self._to_explain.remove(name)
                message = (
                    f"The stamps of {name} are {behind / SECOND:.2f} s behind this computer's time, which is taken as "
                    f"a late clock. If its messages come late instead, add `clock: synced` to {self._places([name])}."
                )
                yield TimingDoubt(name, "behind", message, None)

    def _places(self, names: list[str]) -> str:
        """Where in the profile a line goes: with a source, unless some of that source's streams are not meant."""
        others = {stream.source for name, stream in self._streams.items() if name not in names}
        streams = ((name, self._streams[name]) for name in names)
        places = (f"cameras.{n}" if s.is_camera and s.source in others else f"sources.{s.source}" for n, s in streams)
        return " and ".join(dict.fromkeys(places))
