"""The interface of a transport."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeAlias

from recorder.errors import RecorderError
from recorder.meta.profile.rig import Source
from recorder.sources.discovery import FoundSource
from recorder.sources.protocols.payloads import Payload

if TYPE_CHECKING:
    import zmq
    from _typeshed import HasFileno

Pollable: TypeAlias = "zmq.Socket[bytes] | int"
Received = tuple[list[Payload], int]  # a message's frames, and its arrival time


class LinkDownError(RecorderError):
    """The link is lost, and the transport is restoring it. The operator is warned, and the transport stays open."""


class Transport(ABC):
    """Receives the messages of one source. Capture calls it from its only thread, so no method may wait."""

    PROTOCOL: str | None = None  # the protocol of a source that names none
    TIME_FIELD: str | None = None  # the `time_field` of a source that has that protocol, and names none
    RETRY_S = 0.5  # the wait before it is opened again, if it failed again before its first message

    pollable: "Pollable | HasFileno"  # readable while a message is waiting
    IS_DEVICE = False  # whether `recorder probe` with no arguments calls `discover("SCHEME:")`

    @classmethod
    def discover(cls, endpoint: str) -> list[FoundSource]:
        """For `recorder probe`: the sources that this endpoint stands for. It may wait, or raise a RecorderError."""
        return [FoundSource(endpoint)]

    @abstractmethod
    def __init__(self, source: Source, has_images: bool) -> None:
        """Opens `source.endpoint`. `has_images` tells that messages may be large."""

    @abstractmethod
    def receive(self, now: Callable[[], int], at_most: int) -> Iterable[Received]:
        """The waiting messages, if any. `now()` gives the arrival time, in nanoseconds. Raise if the link is lost."""

    @abstractmethod
    def close(self) -> None:
        """Releases the socket or the device."""
