"""The interface of a transport."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from recorder.meta.profile.rig import Source
from recorder.sources.protocols.payloads import Payload

if TYPE_CHECKING:
    import zmq

Pollable: TypeAlias = "zmq.Socket[bytes] | int"  # a ZeroMQ socket or a file descriptor


class Transport(ABC):
    """Receives the messages of one source. Capture calls it from its only thread, so no method may wait."""

    pollable: Pollable  # readable while a message is waiting

    @abstractmethod
    def __init__(self, source: Source, has_images: bool) -> None:
        """Starts listening at `source.endpoint`, whether or not the sender is running yet."""

    @abstractmethod
    def receive(self, now: Callable[[], int], at_most: int) -> list[tuple[list[Payload], int]]:
        """The waiting messages, if any: the frames of each, and its arrival time on the clock `now`."""

    @abstractmethod
    def close(self) -> None: ...
