"""Reads a sender's stamps, and finds their unit from how fast they advance."""

from __future__ import annotations

from typing import Any

from recorder.sources.clocks import SECOND, UNIX_WITHIN
from recorder.sources.fields import MalformedError, flat_numbers

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_WHOLE_SECONDS = ("sec", "secs", "seconds", "tv_sec")
_FRACTIONS = dict.fromkeys(("nanosec", "nsec", "nsecs", "nanos", "nanoseconds", "tv_nsec"), 1)  # in nanoseconds
_FRACTIONS |= dict.fromkeys(("usec", "usecs", "microseconds", "tv_usec"), 1000)
_LATEST_NS = 7 * 10**18  # its distance from our clock still fits 64 bits
_FITS = (0.8, 1.25)  # seconds of stamps in a second of arrivals
_COARSE_SHARE = 0.4
_NO_TIME = "its time is neither a number nor a pair such as {sec, nanosec}"


def stamp_ns(sent: Any) -> int | None:
    """Reads a stamp as if its unit were seconds. Returns None for 0, which publishers send when they have no time."""
    if type(sent) is not float and type(sent) is not int:
        if isinstance(sent, dict):
            return _pair_ns(sent) or None
        try:
            (sent,) = flat_numbers(sent, "its time", 1)
        except (MalformedError, ValueError):
            raise MalformedError(_NO_TIME) from None
    if not abs(sent) < 1e20:  # also NaN
        raise MalformedError(_NO_TIME)
    return round(sent * SECOND) or None


def is_pair(sent: Any) -> bool:
    return isinstance(sent, dict) and not (sent.keys().isdisjoint(_WHOLE_SECONDS) or sent.keys().isdisjoint(_FRACTIONS))


def _pair_ns(sent: dict[Any, Any]) -> int:
    if not is_pair(sent):
        raise MalformedError(_NO_TIME)
    whole, fraction = (next(key for key in keys if key in sent) for keys in (_WHOLE_SECONDS, _FRACTIONS))
    if isinstance(sent[whole], dict) or isinstance(sent[fraction], dict):
        raise MalformedError(_NO_TIME)
    return (stamp_ns(sent[whole]) or 0) + (stamp_ns(sent[fraction]) or 0) * _FRACTIONS[fraction] // SECOND


class StampUnit:
    """One stream's unit. It is checked against arrivals for as long as the stream runs."""

    def __init__(self, stated: str | None, fps: int) -> None:
        self.is_confirmed = False
        self.problem: str | None = None
        self._stated, self._row_ns = stated, SECOND // fps
        self._per_second = PER_SECOND[stated] if stated else 0
        self._other = 0  # another unit that fitted at the last check
        self._last: tuple[int, object] | None = None
        self._checked = self._since = (0, 0)  # (stamp, arrival) at the last check, and at the last conclusion
        self._gaps = self._repeats = self._new_values = self._misfits = 0  # since that conclusion

    def nanoseconds(self, sent: int, received: int, content: object) -> int:
        """The stamp that `stamp_ns` read, in real nanoseconds. 0 while the unit is unknown."""
        last, self._last = self._last, (sent, content)
        if last is None:
            self._checked = self._since = (sent, received)
            unix = (unit for unit in PER_SECOND.values() if abs(sent // unit - received) < UNIX_WITHIN)
            self._per_second = self._per_second or next(unix, 0)
        else:
            self._gaps += 1
            if sent == last[0]:
                self._repeats += 1
                self._new_values += content != last[1]
            if received - self._checked[1] >= (SECOND if self.is_confirmed else SECOND // 5):
                self._check(sent, received)
        stamp = sent // self._per_second if self._per_second else 0
        if abs(stamp) > _LATEST_NS:
            raise MalformedError("its time is too large for its unit")
        return stamp

    def rewind(self) -> None:
        self._last = None
        self._gaps = self._repeats = self._new_values = self._misfits = 0

    def _check(self, sent: int, received: int) -> None:
        # Two spans, because a burst of messages at either end spoils one.
        rates = [(sent - stamp) / (received - arrival) for stamp, arrival in (self._checked, self._since)]
        units = [PER_SECOND[self._stated]] if self._stated else PER_SECOND.values()
        fit = next((unit for unit in units for rate in rates if _FITS[0] <= rate / unit <= _FITS[1]), 0)
        span, self._checked = received - self._since[1], (sent, received)
        is_coarse = self._repeats >= _COARSE_SHARE * self._gaps and (
            2 * self._new_values > self._repeats or span > 1.5 * self._row_ns * (self._gaps - self._repeats)
        )
        if fit and not is_coarse:
            if not self.is_confirmed or fit == self._other:  # a clock step can look like another unit, but only once
                self._per_second = fit
            self.is_confirmed, self.problem, self._other = True, None, fit
        else:
            self._misfits, self._other = self._misfits + 1, 0
            if span < 3 * SECOND or self._misfits < (5 if self.is_confirmed else 3):
                return
            self.problem = self._describe(rates[1], is_coarse)
        self._since = self._checked
        self._gaps = self._repeats = self._new_values = self._misfits = 0

    def _describe(self, rate: float, is_coarse: bool) -> str:
        remedy = "Stamp each message at capture, or remove `time_field` (in ROS 2, set it to none) to use arrival times"
        if is_coarse:
            return f"its stamps are too coarse: {self._repeats / self._gaps:.0%} repeat the one before. {remedy}"
        advance = f"its stamps advance by {rate:.4g} a second"
        if self._stated:
            return f"{advance}, which does not fit `time_unit: {self._stated}`. Correct or remove that line"
        return f"{advance}, which fits none of s, ms, us and ns. {remedy}"
