"""Tracks each take of this run, from its start to its commit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice

from recorder.capture.events import Finished, TakeState, TakeStatus
from recorder.journal.reports import Building, Counted, Undone
from recorder.meta.ledger.records import Committed


@dataclass
class _Take:
    number: int
    state: TakeState = "saving"
    seconds: float | None = None  # None while it is open, or if an earlier run recorded it
    built_s: float = 0
    reason: str | None = None
    episode_index: int | None = None
    stale: dict[str, int] = field(default_factory=dict)


class TakeTracker:
    def __init__(self) -> None:
        self.episodes = 0  # in the dataset
        self.stored_rate: float | None = None
        self.by_task: Counter[str] = Counter()  # kept episodes in the dataset
        self._pending: dict[str, _Take] = {}
        self._settled: dict[str, _Take] = {}
        self._stored: set[str] = set()
        self._stale: Counter[str] = Counter()

    @property
    def pending(self) -> list[str]:
        return list(self._pending)

    @property
    def stored(self) -> set[str]:
        return set(self._stored)

    def add(self, take: str) -> _Take:
        return self._pending.setdefault(take, _Take(len(self._pending) + len(self._settled) + 1))

    def stopped(self, take: str, seconds: float, reason: str | None) -> None:
        if take in self._pending:
            self._pending[take].seconds, self._pending[take].reason = seconds, reason

    def building(self, progress: Building) -> None:
        take = self.add(progress.take)
        take.built_s, take.stale = progress.seconds, progress.stale

    def counted(self, counts: Counted) -> None:
        self.episodes, self.stored_rate = counts.episodes, counts.stored_rate or self.stored_rate
        self.by_task = self.by_task if counts.tasks is None else Counter(counts.tasks)
        self.by_task.update([counts.added] if counts.added else [])

    def undone(self, undone: Undone) -> None:
        if take := self._settled.get(undone.take):
            take.state, take.reason, take.episode_index = undone.verdict, undone.reason, undone.episode_index

    def state(self, take: str) -> tuple[str, str | None]:
        """The take's state, and its discard reason."""
        found = self._settled.get(take) or self._pending[take]
        return found.state, found.reason

    @property
    def has_failures(self) -> bool:
        return any(take.state == "failed" for take in self._settled.values())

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
        )

    def committed(self, committed: Committed) -> bool:
        """Returns False if this commit was reported before."""
        if committed.take in self._stored:
            return False
        self._stored.add(committed.take)
        take = self.add(committed.take)
        take.reason, take.episode_index = committed.reason, committed.episode_index
        return self.settle(committed.take, committed.verdict)

    def settle(self, take_id: str, state: TakeState) -> bool:
        take = self._pending.pop(take_id, None)
        if take:
            take.state, take.seconds = state, take.seconds or take.built_s
            self._settled[take_id] = take
            self._stale.update(take.stale)
        return take is not None

    def backlog_s(self, open_take_s: float) -> float:
        return sum(max(0, (take.seconds or open_take_s) - take.built_s) for take in self._pending.values())

    def stale_rows(self, stream: str) -> int:
        return self._stale[stream] + sum(take.stale.get(stream, 0) for take in self._pending.values())

    def latest(self, count: int = 8) -> tuple[TakeStatus, ...]:
        takes = sorted(
            [*islice(reversed(self._settled.values()), count), *self._pending.values()], key=lambda take: take.number
        )
        return tuple(
            TakeStatus(take.number, take.seconds, take.state, take.reason, take.episode_index)
            for take in takes
            if take.seconds is not None
        )[-count:]
