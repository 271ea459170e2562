"""The scheme `file:`, for a stream that exists only in recordings."""

from collections.abc import Callable

from recorder.errors import InputError
from recorder.meta.profile.rig import Source
from recorder.sources.transports.base import Received, Transport


class RecordedStream(Transport):
    def __init__(self, source: Source, has_images: bool) -> None:
        raise InputError(f"{source.endpoint} is a stream in a file, and cannot be listened to. Use `recorder import`.")

    def receive(self, now: Callable[[], int], at_most: int) -> list[Received]:
        return []

    def close(self) -> None:
        pass
