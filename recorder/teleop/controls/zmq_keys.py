"""Keys that arrive over ZeroMQ."""

from __future__ import annotations

import zmq

from recorder.capture.commands import Command, Keymap, key_name
from recorder.capture.inputs import Keys
from recorder.sources.clocks import SECOND
from recorder.sources.transports.zeromq import Socket, connect, subscriber, waiting

_LONGEST_BYTES = 16_384  # longer than any valid task, so no task is cut silently
_CONNECT_NS = 2 * SECOND  # stop waiting for a host that does not answer


class ZmqKeys(Keys):
    """Each message is one key. Unlike on the terminal, quick repeats are not ignored."""

    def __init__(self, endpoint: str, keymap: Keymap, only: list[str] | None = None) -> None:
        self._keymap, self._only = keymap, only
        self.pollable: Socket = subscriber()
        self._monitor: Socket | None = self.pollable.get_monitor_socket(
            zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_CONNECT_RETRIED
        )
        self._asked_ns: int | None = None
        connect(self.pollable, endpoint)

    def is_settled(self, now_ns: int) -> bool:
        self._asked_ns = self._asked_ns or now_ns
        self._check_monitor()
        return self._monitor is None or now_ns - self._asked_ns > _CONNECT_NS

    def read(self, now_ns: int) -> list[Command]:
        self._check_monitor()
        keys = (frames[-1][:_LONGEST_BYTES].decode(errors="replace") for frames in waiting(self.pollable))
        return self._keymap.commands(key for key in keys if self._only is None or key_name(key) in self._only)

    def close(self) -> None:
        if self._monitor is not None:
            self._monitor.close(linger=0)
        self.pollable.close()

    def _check_monitor(self) -> None:
        # An unread monitor would fill up with retry events, and then block ZeroMQ's only I/O thread.
        if self._monitor is not None and self._monitor.poll(0):
            self.pollable.disable_monitor()
            self._monitor.close(linger=0)
            self._monitor = None
