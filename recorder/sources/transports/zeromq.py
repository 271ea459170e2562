"""ZeroMQ subscriptions. The recorder opens no other kind of socket, so it cannot send a robot anything."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress

import zmq

from recorder.errors import InputError
from recorder.meta.profile.rig import Source
from recorder.sources.protocols.payloads import Payload
from recorder.sources.transports.base import Received, Transport

Socket = zmq.Socket[bytes]
_NO_WAIT = int(zmq.NOBLOCK)
_LARGE_BYTES = 2**16  # from this size on, a view of a frame costs less than a copy


class ZeroMQ(Transport):
    pollable: Socket

    def __init__(self, source: Source, has_images: bool) -> None:
        self.pollable = connect(subscriber(source.topic, backlog=1000 if has_images else 100_000), source.endpoint)

    def receive(self, now: Callable[[], int], at_most: int) -> list[Received]:
        return [(frames, now()) for frames in waiting_uncopied(self.pollable, at_most)]

    def close(self) -> None:
        self.pollable.close()


def subscriber(topic: str = "", backlog: int = 1000) -> Socket:
    # The context is never ended: that would wait for ever on a socket that Ctrl-C left half made.
    socket: Socket = zmq.Context.instance().socket(zmq.SUB)
    socket.setsockopt(zmq.LINGER, 0)
    socket.setsockopt(zmq.RCVHWM, backlog)
    # A publisher whose machine loses power never closes the connection, and we would never reconnect.
    for option, value in ((zmq.TCP_KEEPALIVE, 1), (zmq.TCP_KEEPALIVE_IDLE, 3), (zmq.TCP_KEEPALIVE_INTVL, 1)):
        socket.setsockopt(option, value)
    socket.subscribe(topic)
    return socket


def connect(socket: Socket, endpoint: str) -> Socket:
    try:
        socket.setsockopt(zmq.IPV6, "[" in endpoint)
        socket.connect(endpoint)
    except zmq.ZMQError as error:
        socket.close()
        raise InputError(f"Cannot connect to {endpoint}: {error.strerror}. Correct it in the profile.") from None
    return socket


def waiting(socket: Socket, at_most: int = 1000) -> Iterator[list[bytes]]:
    """The messages that have arrived, each as its frames."""
    return (list(map(bytes, frames)) for frames in waiting_uncopied(socket, at_most))


def waiting_uncopied(socket: Socket, at_most: int) -> Iterator[list[Payload]]:
    """Large frames stay in ZeroMQ's buffers. A small one is copied, or it would pin a buffer that it shares."""
    frames: list[Payload] = []
    with suppress(zmq.Again):  # never between the frames of a message, which arrives whole
        while at_most:
            frame = socket.recv(_NO_WAIT, copy=False)  # twice as quick as recv_multipart
            frames.append(frame.bytes if len(frame) < _LARGE_BYTES else frame.buffer)
            if not frame.more:
                yield frames
                frames, at_most = [], at_most - 1
