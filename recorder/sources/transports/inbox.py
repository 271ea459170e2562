"""The recorder's end of a driver's `Outbox`."""

from __future__ import annotations

import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress

import zmq

from recorder.sources.transports.base import LinkDownError, Received
from recorder.sources.transports.driver_process import FAILED, HEADER, MESSAGE, backlog
from recorder.sources.transports.zeromq import Socket, waiting_uncopied

_LONGEST_FOLDER = 70  # a socket's path has at most 103 bytes


class Inbox:
    def __init__(self, has_images: bool) -> None:
        self.socket: Socket = zmq.Context.instance().socket(zmq.PULL)
        self.socket.setsockopt(zmq.LINGER, 0)
        self.socket.setsockopt(zmq.RCVHWM, backlog(has_images))
        self.was_heard = False  # whether the last `take` found any sign of life
        self._address = self._folder = ""
        self._failure: str | None = None
        self._monotonic_to_ours: int | None = None

    def listen(self) -> str:
        """Returns a new address, for one driver process to connect to."""
        self._remove_folder()
        if self._address:
            with suppress(zmq.ZMQError):
                self.socket.unbind(self._address)
        temporary = tempfile.gettempdir()
        parent = temporary if len(temporary) < _LONGEST_FOLDER else "/tmp"
        self._folder = tempfile.mkdtemp(prefix="recorder-", dir=parent)
        self._address = f"ipc://{self._folder}/driver"
        self.socket.bind(self._address)
        return self._address

    def take(self, now: Callable[[], int], at_most: int) -> list[Received]:
        if self._monotonic_to_ours is None:  # a pause between the two readings makes their difference too small
            self._monotonic_to_ours = max(now() - time.monotonic_ns() for _ in range(5))
        messages: list[Received] = []
        self.was_heard = False
        for header, *frames in waiting_uncopied(self.socket, at_most):
            kind, arrived_ns = HEADER.unpack(header)
            self.was_heard = True
            if kind == MESSAGE:
                messages.append((frames, arrived_ns + self._monotonic_to_ours))
                self._failure = None
            elif kind == FAILED:
                self._failure = bytes(frames[0]).decode(errors="replace")
        if self.was_heard:
            self._remove_folder()  # now, since a killed recorder could not
        return messages

    def raise_failure(self) -> None:
        """Raises once for a failure that the driver has reported since its last message."""
        failure, self._failure = self._failure, None
        if failure:
            raise LinkDownError(failure)

    def close(self) -> None:
        self.socket.close()
        self._remove_folder()

    def _remove_folder(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
            self._folder = ""
