"""What `recorder check --sync` reports."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from recorder.dataset.check.sync.estimate import Delay, Doubt

_NEGLIGIBLE_MS = 10


class Batch(NamedTuple):
    """Episodes that were dated with the same latencies, and their cameras' lags by name."""

    episodes: list[int]
    latencies_s: dict[str, float]
    delays: dict[str, Delay | Doubt]


class Lag(BaseModel):
    """Has either both numbers, or `why` they cannot be told."""

    lag_ms: float | None = None
    error_ms: float | None = None
    why: str | None = None
    dated_ms: float = Field(default=0, exclude=True)

    @classmethod
    def of(cls, found: Delay | Doubt) -> Lag:
        if isinstance(found, Doubt):
            return cls(why=found.value)
        return cls(lag_ms=round(found.lag_ms, 1), error_ms=round(found.error_ms, 1), dated_ms=found.dated_ms)

    @property
    def is_clear(self) -> bool:
        return abs(self.lag_ms or 0) > max(self.error_ms or 0, _NEGLIGIBLE_MS)

    @property
    def is_hidden(self) -> bool:
        """Whether a clear lag is left beside what the capture times show."""
        return self.is_clear and abs((self.lag_ms or 0) - self.dated_ms) > max(self.error_ms or 0, _NEGLIGIBLE_MS)

    @property
    def amount(self) -> str:
        return f"{abs(self.lag_ms or 0):.0f} ± {self.error_ms or 0:.0f} ms"

    @property
    def direction(self) -> str:
        return "behind" if (self.lag_ms or 0) >= 0 else "ahead of"


class BatchLags(BaseModel):
    episodes: list[int]
    latencies_s: dict[str, float]
    sync: dict[str, Lag]
    state_lag: dict[str, Lag]


class SyncReport(BaseModel):
    sync: dict[str, Lag] = {}  # by camera; positive where the image is older than the row's state
    state_lag: dict[str, Lag] = {}  # by part; positive where the state follows the action
    sync_groups: list[BatchLags] = []  # only if the episodes were dated with different latencies
    sync_remedy: list[str] = []  # commands and manual steps

    @property
    def lagging(self) -> set[str]:
        measured = [self.sync, *(group.sync for group in self.sync_groups)]
        return {name for lags in measured for name, lag in lags.items() if lag.is_hidden}


def agreed(found: Sequence[Delay | Doubt]) -> Delay | Doubt:
    """One lag for several batches, if each has it. Their errors are not independent, so the least one stays."""
    delays = [each for each in found if isinstance(each, Delay)]
    if len(set(found)) == 1:
        return found[0]
    if len(delays) < len(found) or not all(a.agrees_with(b) for a in delays for b in delays):
        return Doubt.MIXED
    weights = [delay.error_ms**-2 for delay in delays]
    lag, _, dated = np.average(delays, axis=0, weights=weights).tolist()
    return Delay(lag, min(delay.error_ms for delay in delays), dated)
