"""The one rule for slow streams. Capture applies it before a take, and the builder to the take itself."""

from __future__ import annotations

from recorder.meta.profile.rig import Stream
from recorder.sources.clocks import SECOND

_OF_THE_ROWS = 0.55  # so a 30 Hz camera may feed 50 rows a second
_OF_THE_USUAL = 0.6
_FAST_STREAM_OF_THE_USUAL = 0.25  # while it still has two samples for each row


def slowness(stream: Stream, period_ns: float, usual_period_ns: int, fps: int, per_message: float = 1) -> str | None:
    """Says how slow the stream is, or returns None if it keeps up. A period is 0 if it is unknown.

    Periods are between messages, and each message holds `per_message` samples.
    """
    if stream.latched or not period_ns:
        return None
    hz = per_message * SECOND / period_ns
    usual_hz = stream.rate_hz or (per_message * SECOND / usual_period_ns if usual_period_ns else 0)
    if hz < usual_hz * (_FAST_STREAM_OF_THE_USUAL if hz >= 2 * fps else _OF_THE_USUAL):
        return f"{_hz(hz)}, not its usual {_hz(usual_hz)}"
    if hz <= fps * _OF_THE_ROWS and not stream.rate_hz:
        return f"{_hz(hz)} for {fps} rows a second"
    return None


def _hz(rate: float) -> str:
    return f"{round(rate, 1 if rate < 10 else None):g} Hz"
