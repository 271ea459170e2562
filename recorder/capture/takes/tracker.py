"""Tracks each take of this run, from its start to its commit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import islice

from recorder.capture.events import Event, Finished, TakeState, TakeStatus
from recorder.capture.takes.fate import fate_of
from recorder.journal.reports import Building, Counted, Empty, Level, Notice, Recalled, Report, Undone, Unreadable
from recorder.meta.ledger.pending import Amendment
from recorder.meta.ledger.records import Committed, problem_note


@dataclass
class _Take:
    number: int
    state: TakeState = "saving"
    seconds: float | None = None  # None while it is open, or if an earlier run recorded it
    built_s: float = 0
    reason: str | None = None
    episode_index: int | None = None
    stale: dict[str, int] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    success: bool | None = None
    amendments: list[Amendment] = field(default_factory=list)  # that the builder has not applied yet

    def status(self) -> TakeStatus:
        state, reason, success = self.state, self.reason, self.success
        if self.amendments and state not in ("empty", "failed") and reason != "outage":
            state, reason, success = "saving", self.amendments[-1].reason, self.amendments[-1].success
        return TakeStatus(self.number, self.seconds or 0, state, reason, self.episode_index, success, (*self.problems,))


class TakeTracker:
    """Passes on to `emit` those of the builder's reports that the operator should see."""

    def __init__(self, emit: Callable[[Event], None], recall: str | None = None) -> None:
        self.recall = recall  # the last take of a run that was cut short, until the builder has found it
        self._recalled = TakeStatus(None, 0, "saving", None, None) if recall else None
        self.episodes = 0  # in the dataset
        self.stored_rate: float | None = None
        self.by_task: Counter[str] = Counter()  # kept episodes in the dataset
        self.pending: dict[str, _Take] = {}  # takes that the builder has not finished
        self.stored: set[str] = set()
        self._emit = emit
        self._settled: dict[str, _Take] = {}
        self._stale: Counter[str] = Counter()
        self._undo_failed = False

    def add(self, take: str) -> _Take:
        return self.pending.setdefault(take, _Take(len(self.pending) + len(self._settled) + 1))

    def stopped(self, take: str, seconds: float, reason: str | None, success: bool | None) -> None:
        if found := self.pending.get(take):
            found.seconds, found.reason, found.success = seconds, reason, success

    def amended(self, amendment: Amendment) -> None:
        for part in amendment.by_part():
            if found := self._find(part.take):
                found.amendments.append(part)

    def handle(self, report: Report) -> None:
        match report:
            case Building():
                take = self.add(report.take)
                take.built_s, take.stale = report.seconds, report.stale
            case Counted():
                self.episodes, self.stored_rate = report.episodes, report.stored_rate or self.stored_rate
                self.by_task = self.by_task if report.tasks is None else Counter(report.tasks)
                self.by_task.update([report.added] if report.added else [])
            case Committed() if report.take not in self.stored:  # a restarted builder may report a take again
                self.stored.add(report.take)
                take = self.add(report.take)
                take.reason, take.episode_index, take.problems = report.reason, report.episode_index, report.problems
                self.settle(report.take, report.verdict)
                self._emit(report)
                self._warn_of(take.problems, report)
            case Undone():
                self._emit(report)
                if known := self._settled.get(report.take):
                    self._warn_of([] if known.state == "kept" else known.problems, report)
                    known.state, known.reason, known.episode_index = report.verdict, report.reason, report.episode_index
                    known.success = known.amendments.pop(0).success if known.amendments else known.success
            case Recalled():
                self._tell_of_last_run(report)
            case Empty():
                self.settle(report.take, "empty")
                message = "The take was empty, so nothing was stored."
                self._emit(Notice(event="warning", message=message, spoken="Empty take", take=report.take))
            case Unreadable():
                self.settle(report.take, "failed")
                message = f"The journal of take {report.take} is too damaged to store. It is kept at {report.kept_at}."
                self._emit(Notice(event="error", message=message, take=report.take))
            case Notice():
                if report.event == "error" and report.take is not None:
                    self._undo_failed = True
                    for known in self._settled.values():  # a split take's parts share one amendment
                        known.amendments.clear()
                self._emit(report)

    def _tell_of_last_run(self, report: Recalled) -> None:
        self.recall, stored = None, report.stored
        self._recalled = TakeStatus(None, 0, "empty", None, None)
        if stored:
            self._recalled = TakeStatus(None, report.seconds, stored.verdict, stored.reason, stored.episode_index)
        fate = fate_of(self._recalled)
        remedy = f" `recorder restore DIR {report.take}` brings it back." if stored and stored.reason else ""
        level: Level = "warning" if fate.tone == "bad" else "info"
        message = f"{fate.headline}. {fate.remark}{remedy}"
        self._emit(Notice(event=level, message=message, take=report.take, spoken=fate.headline, about="verdict"))

    def _find(self, take: str) -> _Take | None:
        return self._settled.get(take) or self.pending.get(take)

    def last(self, take: str | None) -> TakeStatus | None:
        """`take` is the last one of this run that got a verdict, if any has."""
        return found.status() if take and (found := self._find(take)) else self._recalled

    def _warn_of(self, problems: list[str], stored: Committed | Undone) -> None:
        for number, problem in enumerate(problems if stored.verdict == "kept" else ()):
            message, spoken = problem_note(stored.episode_index, problem), None if number else "The take has a problem"
            self._emit(Notice(event="warning", message=message, take=stored.take, spoken=spoken))

    def state(self, take: str) -> tuple[str, str | None]:
        """The take's state, and its discard reason."""
        found = self._settled.get(take) or self.pending[take]
        return found.state, found.reason

    @property
    def has_failures(self) -> bool:
        return self._undo_failed or any(take.state == "failed" for take in self._settled.values())

    def summary(self, root: str, hours: float | None, problems: Mapping[str, Mapping[str, int]]) -> Finished:
        kept = [take for take in self._settled.values() if take.state == "kept"]
        reasons = Counter(take.reason or "" for take in self._settled.values() if take.state == "discarded")
        stale = {stream: {"stale_rows": rows} for stream, rows in self._stale.items() if rows}
        return Finished(
            root=root,
            episodes=self.episodes,
            kept=len(kept),
            discarded=reasons.total(),
            reasons=reasons,
            minutes=round(sum(take.seconds or 0 for take in kept) / 60, 2),
            takes_per_hour=round(len(kept) / hours, 1) if hours else None,
            problems={name: {**problems.get(name, {}), **stale.get(name, {})} for name in {**problems, **stale}},
            take_problems={name: t.problems for name, t in self._settled.items() if t.state == "kept" and t.problems},
        )

    def settle(self, take_id: str, state: TakeState) -> None:
        if take := self.pending.pop(take_id, None):
            take.state, take.seconds = state, take.seconds or take.built_s
            self._settled[take_id] = take
            self._stale.update(take.stale)

    def backlog_s(self, open_take_s: float) -> float:
        return sum(max(0, (take.seconds or open_take_s) - take.built_s) for take in self.pending.values())

    def stale_rows(self, stream: str) -> int:
        return self._stale[stream] + sum(take.stale.get(stream, 0) for take in self.pending.values())

    def latest(self, count: int = 8) -> tuple[TakeStatus, ...]:
        takes = sorted(
            [*islice(reversed(self._settled.values()), count), *self.pending.values()], key=lambda take: take.number
        )
        return tuple(take.status() for take in takes if take.seconds is not None)[-count:]
