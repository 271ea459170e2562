"""Compares a take with all the other takes of its task, so that their order cannot matter."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from statistics import median

from recorder.meta.ledger.measures import Measures

Metric = Callable[[Measures, str], float | None]  # of a take's group, column or camera; None if the take lacks it


class TaskTakes:
    """The takes of one task, with the take that is judged among them. A comparison costs a binary search."""

    def __init__(self, takes: Sequence[Measures]) -> None:
        self._takes = takes
        self._sorted: dict[tuple[Metric, str], list[float]] = {}

    def __len__(self) -> int:
        return len(self._takes)

    def share_over(self, limit: float, metric: Metric, name: str, take: Measures) -> float:
        """The share of the takes other than `take` whose metric is over the limit. 0 if there are none."""
        if (metric, name) not in self._sorted:
            found = (metric(each, name) for each in self._takes)
            self._sorted[metric, name] = sorted(value for value in found if value is not None)
        values, own = self._sorted[metric, name], metric(take, name)
        over = len(values) - bisect_right(values, limit) - (own is not None and own > limit)
        return over / max(1, len(values) - (own is not None))

    @cached_property
    def usual_seconds(self) -> tuple[float, float]:
        """The median length, and the median distance from it."""
        usual = median(take.seconds for take in self._takes)
        return usual, median(abs(take.seconds - usual) for take in self._takes)
