"""Estimates how many seconds of recording still fit on the disk."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from recorder.errors import FULL_DISK
from recorder.meta.format.schema import MAX_EPISODE_S

WARN_S = 300
START_S = 60
CLOSE_S = 5
RESERVE_BYTES = 8_000_000  # for a commit's metadata
_BYTES_PER_PIXEL = 0.06  # a noisy camera at the default quality
_BYTES_PER_ROW = 2000


def is_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in FULL_DISK


def guess_stored_rate(sizes: Iterable[tuple[int, int]], fps: int) -> float:
    """Bytes per second. This estimate is used until an episode has been measured."""
    return fps * (_BYTES_PER_ROW + _BYTES_PER_PIXEL * sum(width * height for width, height in sizes))


@dataclass(frozen=True)
class DiskBudget:
    free_bytes: int
    stored_rate: float  # bytes per second that stay in the dataset
    journal_rate: float = 0.0  # bytes per second that are freed when the take is committed
    backlog_s: float = 0.0  # journaled, and still to be encoded

    @property
    def seconds(self) -> float:
        """Assumes takes of the maximum length, so the estimate is low."""
        usable = max(0.0, self.free_bytes - RESERVE_BYTES - self.backlog_s * self.stored_rate)
        one_take = usable / (self.stored_rate + self.journal_rate)
        return one_take if one_take < MAX_EPISODE_S else (usable - MAX_EPISODE_S * self.journal_rate) / self.stored_rate

    def describe(self) -> str:
        left = f"{self.seconds / 60:.0f} min" if self.seconds >= 120 else f"{self.seconds:.0f} s"
        return f"The disk has room for {left} of recording ({self.free_bytes / 1e6:.0f} MB free)."
