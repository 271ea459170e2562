"""Carries out the state machine's effects: it writes marks, updates the take tracker and emits events."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from recorder.capture.events import Event, Started, Stopped
from recorder.capture.journal_router import JournalRouter
from recorder.capture.streams.receiver import Receiver
from recorder.capture.takes.effects import Amend, Begin, Effect, End, SetVerdict
from recorder.capture.takes.state_machine import TakeStateMachine
from recorder.capture.takes.tracker import TakeTracker
from recorder.journal.records import Mark, TakeHeader
from recorder.journal.writer import JournalWriter
from recorder.meta.ledger.pending import Amendment, reason_for_earlier_parts
from recorder.meta.ledger.records import new_id
from recorder.meta.profile.setup import RecordingSetup
from recorder.sources.clocks import SECOND


class EffectRunner:
    def __init__(
        self,
        router: JournalRouter[JournalWriter],
        tracker: TakeTracker,
        receiver: Receiver,
        emit: Callable[[Event], None],
    ) -> None:
        self.setup: RecordingSetup | None = None  # set once every camera's size is known
        self.take: TakeHeader | None = None  # the open take, or else the last one
        self.last_finished: str | None = None
        self.awaited: dict[str, bool] = {}  # takes that are not committed yet; True for those to be kept
        self._router, self._tracker, self._receiver, self._emit = router, tracker, receiver, emit
        self._seconds = 0.0
        # The earlier parts of the open take and of the last finished one, but for those that had an outage.
        self._open_parts: list[str] = []
        self._last_parts: list[str] = []

    def carry_out(self, effects: Iterable[Effect], now_ns: int) -> None:
        for effect in effects:
            match effect:
                case Begin():
                    self._begin(effect)
                case Mark():
                    self._router.mark(effect)
                case End():
                    assert self.take
                    self._seconds = (effect.at_ns - self.take.start_ns) / SECOND
                    self._router.stop(effect.at_ns)
                case SetVerdict():
                    self._set_verdict(effect, now_ns)
                case Amend():
                    assert self.last_finished
                    self._amend(effect.verdict, [*self._last_parts, self.last_finished])
                case _:
                    self._emit(effect)

    def apply_builder_verdicts(self, takes: TakeStateMachine) -> None:
        """Tells the state machine of takes in which the builder found an outage, or no row."""
        for take in list(self.awaited):
            state, reason = self._tracker.state(take)
            if state != "saving":
                was_kept = self.awaited.pop(take)
                if state == "empty" or reason == "outage":
                    takes.overruled(None if state == "empty" else reason, was_kept, take == self.last_finished)
                    for parts in (self._open_parts, self._last_parts):
                        if take in parts:
                            parts.remove(take)
                            takes.part_overruled(of_open_take=parts is self._open_parts)

    def _begin(self, begin: Begin) -> None:
        assert self.setup
        self.take = self._receiver.take_header(new_id(), begin.task, begin.at_ns, self.setup)
        self._router.start(self.take, self._receiver.video_lead_in())
        self._tracker.add(self.take.take)
        self._emit(Started(take=self.take.take, task=begin.task))

    def _set_verdict(self, verdict: SetVerdict, now_ns: int) -> None:
        assert self.take
        take = self.take.take
        if verdict.goes_on:
            self._open_parts += [take] if verdict.reason is None else []
        else:
            self.last_finished, self._last_parts, self._open_parts = take, self._open_parts, []
            if self._last_parts and (reason := reason_for_earlier_parts(verdict.reason, verdict.success)):
                self._amend(SetVerdict(reason, verdict.success), self._last_parts)  # first: a crash sets the rest aside
        self.awaited[take] = verdict.reason is None
        said = Mark(
            kind="verdict", at_ns=now_ns, reason=verdict.reason, success=verdict.success, goes_on=verdict.goes_on
        )
        self._router.mark(said)
        self._tracker.stopped(take, self._seconds, verdict.reason, verdict.success)
        self._emit(Stopped(take=take, reason=verdict.reason, success=verdict.success, seconds=round(self._seconds, 3)))

    def _amend(self, verdict: SetVerdict, parts: list[str]) -> None:
        assert self.setup
        in_place = self.setup.profile.discards == "flag"
        amendment = Amendment(
            take=parts[-1], earlier_parts=parts[:-1], reason=verdict.reason, success=verdict.success, in_place=in_place
        )
        self.awaited |= {part.take: part.reason is None for part in amendment.by_part() if part.take in self.awaited}
        self._tracker.amended(amendment)
        self._router.amend(amendment)
