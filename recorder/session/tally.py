"""The takes of this run, from their start to their place in the dataset."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from recorder.meta.ledger import Committed
from recorder.session.events import TakeStatus
from recorder.session.reports import Building


@dataclass
class _Take:
    number: int
    state: Literal["saving", "kept", "discarded", "empty", "failed"] = "saving"
    seconds: float | None = None  # None while it is open, or if an earlier run recorded it
    built_s: float = 0
    reason: str | None = None
    episode_index: int | None = None
    stale: dict[str, int] = field(default_factory=dict)


class Tally:
    def __init__(self) -> None:
        self.episodes = 0  # in the dataset
        self.stored_rate: float | None = None
        self.outcomes: Counter[str] = Counter()
        self._pending: dict[str, _Take] = {}
        self._settled: list[_Take] = []
        self._stored: set[str] = set()
        self._stale: Counter[str] = Counter()

    @property
    def pending(self) -> list[str]:
        return list(self._pending)

    def add(self, take: str) -> _Take:
        return self._pending.setdefault(take, _Take(len(self._pending) + len(self._settled) + 1))

    def stopped(self, take: str, seconds: float, reason: str | None) -> None:
        if take in self._pending:
            self._pending[take].seconds, self._pending[take].reason = seconds, reason

    def building(self, progress: Building) -> None:
        take = self.add(progress.take)
        take.built_s, take.stale = progress.seconds, progress.stale

    def committed(self, committed: Committed) -> bool:
        """False if that was known."""
        if committed.take in self._stored:
            return False
        self._stored.add(committed.take)
        take = self.add(committed.take)
        take.reason, take.episode_index = committed.reason, committed.episode_index
        return self.settle(committed.take, committed.verdict)

    def settle(self, take_id: str, state: Literal["kept", "discarded", "empty", "failed"]) -> bool:
        take = self._pending.pop(take_id, None)
        if take:
            take.state, take.seconds = state, take.seconds or take.built_s
            self._settled.append(take)
            self._stale.update(take.stale)
            self.outcomes[state] += 1
        return take is not None

    def backlog_s(self, open_take_s: float) -> float:
        return sum(max(0, (take.seconds or open_take_s) - take.built_s) for take in self._pending.values())

    def stale_rows(self, stream: str) -> int:
        return self._stale[stream] + sum(take.stale.get(stream, 0) for take in self._pending.values())

    def latest(self, count: int = 8) -> tuple[TakeStatus, ...]:
        takes = sorted([*self._settled[-count:], *self._pending.values()], key=lambda take: take.number)
        return tuple(
            TakeStatus(take.number, take.seconds, take.state, take.reason, take.episode_index)
            for take in takes
            if take.seconds is not None
        )[-count:]
