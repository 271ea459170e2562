"""Carries out what the take state machine decides: into the journals, the tally and the display."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from recorder.meta.ledger import new_id
from recorder.meta.waiting import Amendment
from recorder.session.effects import Amend, Begin, Effect, End, Intervention, Judge, Subtask
from recorder.session.events import Event, Started, Stopped
from recorder.session.intake import Intake
from recorder.session.journal import Header, Mark
from recorder.session.setup import Setup
from recorder.session.takes import Takes
from recorder.session.tally import Tally
from recorder.session.tape import Tape
from recorder.streams.clocks import SECOND


class Clerk:
    def __init__(self, tape: Tape, tally: Tally, intake: Intake, emit: Callable[[Event], None]) -> None:
        self.setup: Setup | None = None  # known once every camera has been heard
        self.take: Header | None = None  # the open one, or else the last
        self.last_judged: str | None = None
        self.awaited: dict[str, bool] = {}  # whether each take is meant to be kept, until the builder has had its say
        self._tape, self._tally, self._intake, self._emit = tape, tally, intake, emit
        self._seconds = 0.0

    def carry_out(self, effects: Iterable[Effect], now_ns: int) -> None:
        for effect in effects:
            match effect:
                case Begin():
                    self._begin(effect)
                case Subtask():
                    self._tape.mark(Mark(kind="subtask", at_ns=effect.at_ns, name=effect.name))
                case Intervention():
                    self._tape.mark(Mark(kind="intervention", at_ns=effect.at_ns))
                case End():
                    assert self.take
                    self._seconds = (effect.at_ns - self.take.start_ns) / SECOND
                    self._tape.stop(effect.at_ns)
                case Judge():
                    self._judge(effect, now_ns)
                case Amend():
                    self._amend(effect.verdict)
                case _:
                    self._emit(effect)

    def pass_on_rulings(self, takes: Takes) -> None:
        """Tells the state machine of takes in which the builder found an outage, or no row."""
        for take in list(self.awaited):
            state, reason = self._tally.state(take)
            if state != "saving":
                was_kept = self.awaited.pop(take)
                if state == "empty" or reason == "outage":
                    takes.overruled(None if state == "empty" else reason, was_kept, take == self.last_judged)

    def _begin(self, begin: Begin) -> None:
        assert self.setup
        periods = {name: health.period_ns() for name, health in self._intake.health.items()}
        self.take = Header(
            take=new_id(),
            task=begin.task,
            start_ns=begin.at_ns,
            setup=self.setup,
            periods_ns=periods,
            by_arrival=[name for name in periods if self._intake.is_counted_but_unstamped(name)],
        )
        self._tape.start(self.take)
        self._tally.add(self.take.take)
        self._emit(Started(take=self.take.take, task=begin.task))

    def _judge(self, verdict: Judge, now_ns: int) -> None:
        assert self.take
        take = self.last_judged = self.take.take
        self.awaited[take] = verdict.reason is None
        self._tape.judge(Mark(kind="verdict", at_ns=now_ns, reason=verdict.reason, success=verdict.success))
        self._tally.stopped(take, self._seconds, verdict.reason)
        self._emit(Stopped(take=take, reason=verdict.reason, success=verdict.success, seconds=round(self._seconds, 3)))

    def _amend(self, verdict: Judge) -> None:
        assert self.last_judged and self.setup
        if self.last_judged in self.awaited:
            self.awaited[self.last_judged] = verdict.reason is None
        in_place = self.setup.profile.discards == "flag"
        self._tape.amend(
            Amendment(take=self.last_judged, reason=verdict.reason, success=verdict.success, in_place=in_place)
        )
