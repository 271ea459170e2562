"""Keeps one source's transport open, so that an unplugged device or a faulty plugin is only an outage."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import zmq

from recorder.errors import InputError, RecorderError, explain
from recorder.meta.profile.rig import Source
from recorder.plugins import TRANSPORTS
from recorder.sources.clocks import SECOND
from recorder.sources.transports.base import LinkDownError, Pollable, Received, Transport

_REOPEN_NS = SECOND // 2
_LASTING, _MOST_CAUSES = 4, 10
_OLDEST_NS = 3600 * SECOND  # an older arrival time is in another unit, or from another clock


class Connection:
    """If the transport raises, this closes it, calls `warn` once, and opens a new one twice a second."""

    def __init__(self, source: Source, has_images: bool, warn: Callable[[str], None]) -> None:
        self.pollable: Pollable | None = None  # None while the transport is closed
        self._kind: type[Transport] = TRANSPORTS.load(source.transport, Transport)
        self._source, self._has_images, self._warn = source, has_images, warn
        self._transport: Transport | None = None
        self._reopen_at = 0
        self._causes: Counter[str] = Counter()  # since the last message
        self._has_warned = self._is_checked = False
        try:
            self._open()
        except Exception as error:
            self.close()
            refusal = InputError(f"Cannot open {source.endpoint} ({explain(error)}). Check it and its transport.")
            raise (error if isinstance(error, RecorderError) else refusal) from None

    def receive(self, now: Callable[[], int], at_most: int) -> list[Received]:
        if self._transport is None and now() < self._reopen_at:
            return []
        try:
            transport = self._transport or self._open()
            messages = list(transport.receive(now, at_most))
            self.pollable = _pollable(transport)
            if messages and not self._is_checked:
                _check(*messages[0], now())
                self._is_checked, self._has_warned = True, False
        except Exception as error:
            if not isinstance(error, LinkDownError):
                self.close()
            self._report(str(error).rstrip(".") if isinstance(error, RecorderError) else explain(error))
            self._reopen_at = now() + (round(self._kind.RETRY_S * SECOND) if self._has_warned else _REOPEN_NS)
            self._has_warned, self._is_checked = True, False
            return []
        return messages

    def close(self) -> None:
        if self._transport:
            with suppress(Exception):
                self._transport.close()
        self._transport, self.pollable, self._is_checked = None, None, False

    def _report(self, cause: str) -> None:
        """A later cause is given only if it lasts, as when a device is back but is busy."""
        self._causes = self._causes if self._has_warned else Counter({cause: _LASTING - 1})
        self._causes[cause] += 1
        if self._causes[cause] == _LASTING:
            self._warn(f"Cannot read {self._source.endpoint}: {cause}. Trying to open it again.")
        if len(self._causes) > _MOST_CAUSES:
            del self._causes[cause]

    def _open(self) -> Transport:
        transport = self._transport = self._kind(self._source, self._has_images)
        self.pollable = _pollable(transport)
        return transport


def _pollable(transport: Transport) -> Pollable:
    pollable = transport.pollable
    return pollable if isinstance(pollable, (int, zmq.Socket)) else pollable.fileno()


def _check(frames: object, received_ns: object, now_ns: int) -> None:
    if not (isinstance(frames, list) and frames and all(isinstance(frame, bytes | memoryview) for frame in frames)):
        raise TypeError("`receive` must give each message's frames as a list of bytes")
    if not (isinstance(received_ns, int) and 0 <= now_ns - received_ns < _OLDEST_NS):
        raise TypeError("`receive` must take each arrival time from `now()`")
