"""The one rule for outages. Capture applies it to arrivals, and the builder to the rows that it made."""

from __future__ import annotations

from typing import Literal

from recorder.meta.profile.rig import Stream
from recorder.sources.clocks import SECOND, TWO_CLOCKS_BEYOND

Outage = Literal["silent", "frozen", "late"]


class OutageRule:
    """A gap is an outage if it is longer than `outage_after_s`, or by default than 1 s and than three periods."""

    def __init__(self, stream: Stream, period_ns: int) -> None:
        """`period_ns` is 0 if the stream's rate is not known yet."""
        self._stream, self._period_ns = stream, period_ns
        self._limit_ns = round(stream.outage_after_s * SECOND) if stream.outage_after_s else max(SECOND, 3 * period_ns)

    def in_arrivals(self, silent_ns: int, unchanged_ns: int, age_ns: int) -> Outage | None:
        """The arguments are the time since the last arrival, how long the content was unchanged, and its age."""
        if self._stream.latched:
            return None
        if self._period_ns and silent_ns > self._limit_ns:
            return "silent"
        if unchanged_ns > self._limit_ns:
            return "frozen"
        return "late" if self._period_ns and age_ns > self._limit_ns + TWO_CLOCKS_BEYOND else None

    def in_rows(self, stale: bytearray, fps: int) -> bool:
        """`stale` has a flag for each row. Finds gaps that capture cannot see, such as undecodable images."""
        return b"\1" * (self._limit_ns * fps // SECOND + 1) in stale


def is_overruled_by_outage(reason: str | None) -> bool:
    """Kept takes and failures may be used for training, so after an outage their reason becomes `outage`."""
    return reason in (None, "failure")
