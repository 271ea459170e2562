"""Which key does what, and keys that come over ZeroMQ."""

from __future__ import annotations

from collections.abc import Iterable

import zmq

from recorder.session.takes import Action
from recorder.streams.clocks import SECOND
from recorder.streams.sockets import Context, Socket, connect, subscriber, waiting

BINDINGS = {
    "c": Action.START_OR_SAVE,
    "x": Action.DISCARD,
    "r": Action.REDO,
    "q": Action.FINISH,
    # As in lerobot-record.
    "right": Action.START_OR_SAVE,
    "left": Action.REDO,
    "esc": Action.FINISH,
}
_CONNECT_NS = 2 * SECOND  # after which a host that does not answer counts as absent


def actions(keys: Iterable[str]) -> list[Action]:
    """Other keys are ignored: a channel may be shared with other programs."""
    names = (key.strip().lower() for key in keys)
    return [BINDINGS[name] for name in names if name in BINDINGS]


class KeyChannel:
    """Each message is one key, and acts however soon it follows another."""

    can_ask = False

    def __init__(self, context: Context, endpoint: str, only: list[str] | None = None) -> None:
        self._only = only
        self.pollable = subscriber(context)
        self._monitor: Socket | None = self.pollable.get_monitor_socket(
            zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_CONNECT_RETRIED
        )
        self._asked_ns: int | None = None
        connect(self.pollable, endpoint)

    def is_settled(self, now_ns: int) -> bool:
        self._asked_ns = self._asked_ns or now_ns
        self._check_monitor()
        return self._monitor is None or now_ns - self._asked_ns > _CONNECT_NS

    def read(self, now_ns: int) -> list[Action]:
        self._check_monitor()
        keys = (frames[-1][:1000].decode(errors="replace") for frames in waiting(self.pollable))
        return actions(key for key in keys if self._only is None or key.strip().lower() in self._only)

    def _check_monitor(self) -> None:
        # Left on and unread, it would fill up with retries and then block ZeroMQ's only I/O thread.
        if self._monitor is not None and self._monitor.poll(0):
            self.pollable.disable_monitor()
            self._monitor.close(linger=0)
            self._monitor = None
