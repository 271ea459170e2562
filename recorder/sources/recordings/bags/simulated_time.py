"""A simulator stamps messages with the time on /clock, which need not keep pace with a bag's log times."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections.abc import Iterable
from contextlib import suppress

from recorder.meta.profile.rig import Source
from recorder.sources.clocks import SECOND
from recorder.sources.fields import MalformedError
from recorder.sources.protocols.ros2.protocol import Ros2Messages
from recorder.sources.reader import call_protocol
from recorder.sources.recordings.base import RecordedMessage

CLOCK_ENDPOINT = "ros2:/clock"
_LEAST_STEP_NS = SECOND // 200  # a clock may be sent thousands of times a second
_LONGEST_STEP_NS = 60 * SECOND  # a longer one sets the clock
_COMPARED_NS = 10 * SECOND


class SimulatedTime:
    """Log times, as if the bag had been recorded at the simulation's pace. They start alike, and never go back."""

    def __init__(self, clock_messages: Iterable[RecordedMessage]) -> None:
        self._logged, self._sent, self._paced = array("Q"), array("q"), array("Q")
        protocol = Ros2Messages(Source(endpoint=CLOCK_ENDPOINT, protocol="ros2", time_field="clock"))
        for message in clock_messages:
            is_due = not self._logged or message.received_ns - self._logged[-1] >= _LEAST_STEP_NS
            if is_due and (sent_ns := _stamp(protocol, message)):
                self._add(message.received_ns, sent_ns)

    def at(self, log_ns: int) -> int:
        if not (later := bisect_right(self._logged, log_ns)):
            return log_ns
        since_ns = log_ns - self._logged[later - 1]
        if later < len(self._logged):
            paced_ns = self._paced[later] - self._paced[later - 1]
            since_ns = since_ns * paced_ns // (self._logged[later] - self._logged[later - 1])
        return self._paced[later - 1] + since_ns

    def is_used_by(self, messages: Iterable[RecordedMessage]) -> bool:
        """Whether any topic is stamped on this clock. A simulator may also run beside a real robot."""
        protocol, seen = Ros2Messages(Source(endpoint=CLOCK_ENDPOINT, protocol="ros2")), set[str]()
        for message in messages if self._logged else ():
            if (log_ns := message.received_ns) > self._logged[0] + _COMPARED_NS:
                break
            if log_ns >= self._logged[0] and message.source not in seen:
                seen.add(message.source)
                sent_ns, stamp = self._sent[bisect_right(self._logged, log_ns) - 1], _stamp(protocol, message)
                if stamp and abs(stamp - sent_ns) < min(_COMPARED_NS, abs(stamp - log_ns)):
                    return True
        return False

    def _add(self, log_ns: int, sent_ns: int) -> None:
        paced_ns = log_ns
        if self._logged:
            step_ns = sent_ns - self._sent[-1]
            paced_ns = self._paced[-1] + (step_ns if 0 <= step_ns < _LONGEST_STEP_NS else log_ns - self._logged[-1])
        self._logged.append(log_ns)
        self._sent.append(sent_ns)
        self._paced.append(paced_ns)


def _stamp(protocol: Ros2Messages, message: RecordedMessage) -> int | None:
    with suppress(MalformedError):
        return call_protocol(protocol, protocol.stamp, call_protocol(protocol, protocol.unpack, message.frames))
    return None
