"""The process that runs the driver of a `DriverTransport`."""

from __future__ import annotations

import fcntl
import os
import signal
import struct
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pkgutil import resolve_name

import zmq

from recorder.errors import RecorderError, explain
from recorder.meta.profile.rig import STORED, Source
from recorder.sources.protocols.payloads import Payload

HEADER = struct.Struct("=Bq")  # the first frame: its kind, and the monotonic clock, which all processes share
MESSAGE, ALIVE, FAILED = range(3)
_RETRY_S = 0.5
_ATTEMPTS = 60  # then a new process takes over, in case the driver's library is in a bad state
_ALIVE_EVERY_NS = 250_000_000
_MORE, _LAST = int(zmq.NOBLOCK | zmq.SNDMORE), int(zmq.NOBLOCK)


def backlog(has_images: bool) -> int:
    """How many messages may wait for capture, at each end of the socket."""
    return 250 if has_images else 50_000


class Outbox:
    """A driver's way to the recorder. Any thread may call it, and no method waits."""

    def __init__(self, address: str, has_images: bool) -> None:
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.PUSH)
        self._socket.setsockopt(zmq.LINGER, 0)
        self._socket.setsockopt(zmq.SNDHWM, backlog(has_images))
        self._socket.connect(address)
        self._lock = threading.Lock()
        self._sent_ns = 0

    def send(self, frames: Sequence[Payload]) -> None:
        """One message, which arrives now. A frame of 64 KiB or more is not copied, so do not change it afterwards."""
        if not frames:
            raise ValueError("a message needs at least one frame")
        self._put(MESSAGE, [memoryview(frame) for frame in frames])  # a wrong type must not leave half a message

    def alive(self) -> None:
        """Call this at least once a second while there is nothing to send."""
        if time.monotonic_ns() - self._sent_ns > _ALIVE_EVERY_NS:
            self._put(ALIVE, [b""])

    def fail(self, cause: str) -> None:
        """Warns the operator, unless there was no message since the last warning."""
        self._put(FAILED, [cause.encode(errors="replace")])

    def _put(self, kind: int, frames: Sequence[Payload]) -> None:
        with self._lock, suppress(zmq.Again):  # capture has stalled for so long that the queues are full
            self._sent_ns = time.monotonic_ns()
            self._socket.send(HEADER.pack(kind, self._sent_ns), _MORE)
            for frame in frames[:-1]:
                self._socket.send(frame, _MORE, copy=False)
            self._socket.send(frames[-1], _LAST, copy=False)


def main(transport: str, settings: str, address: str, has_images: str) -> None:
    _end_with_recorder()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    drive, source = resolve_name(transport).drive, Source.model_validate_json(settings, context=STORED)
    outbox = Outbox(address, has_images == "1")
    for _ in range(_ATTEMPTS):
        try:
            drive(source, outbox)
            outbox.fail("its driver has no more messages")
        except Exception as error:
            outbox.fail(str(error) if isinstance(error, RecorderError) else explain(error))
        time.sleep(_RETRY_S)


def _end_with_recorder() -> None:
    """Kills this process and its children when standard input closes, however the recorder has ended."""
    pipe, group = os.dup(0), os.getpid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if sys.platform == "linux":  # the kernel sends the signal, so it also ends a driver that hangs with the GIL
        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(pipe, fcntl.F_SETOWN, -group)
            fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        os.read(pipe, 1)
        os.killpg(group, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
