"""The interface of a protocol."""

from __future__ import annotations

import string
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from recorder.meta.profile.rig import Camera, Source
from recorder.sources.discovery import Hints
from recorder.sources.fields import Fields, MalformedError, find
from recorder.sources.images import WireImage, wire_image
from recorder.sources.protocols.payloads import Payload
from recorder.sources.stamps import stamp_ns

_TOPIC_CHARACTERS = frozenset(f"{string.ascii_letters}{string.digits}_-./".encode())


class WireProtocol:
    """Turns a message's bytes into named fields. Most subclasses implement only `decode`.

    If any method raises, the message is counted as rejected. Keep no state between messages: the builder decodes only
    the messages that a row uses, in another process.
    """

    ONLY_CAMERA = ""  # the image's field, if every message holds exactly one image
    NAMES_VALUES = False  # whether `value_names` may give names

    def __init__(self, source: Source) -> None:
        self.source = source
        self._topic = source.topic.encode()

    def decode(self, payload: Payload) -> Fields:
        """Returns the fields of a message. `payload` is the bytes after the topic."""
        raise MalformedError("its protocol has neither `decode` nor `unpack`. Add one of them")

    def unpack(self, frames: Sequence[Payload]) -> Fields | None:
        """Removes the topic, and decodes the rest. Returns None for a message of another topic."""
        topic = self._topic
        if len(frames) > 1:
            return self._decoded(frames[1]) if frames[0] == topic or not topic else None
        payload = memoryview(frames[0])[len(topic) :]
        if not (topic and payload and payload[0] in _TOPIC_CHARACTERS):
            return self._decoded(payload)
        with suppress(Exception):  # a subscription to `state` also receives `state_debug`
            return self.decode(payload)
        return None

    def stamp(self, fields: Fields) -> int | None:
        """The capture time, in nanoseconds on the sender's clock. The recorder corrects a wrong unit."""
        return stamp_ns(find(fields, self.source.time_field)) if self.source.time_field else None

    def image(self, fields: Fields, key: str, swapped: bool | None) -> tuple[WireImage, int | None]:
        """One camera's image and its stamp. Raises AbsentError if this message does not carry that camera."""
        swapped = self.is_swapped(fields) if swapped is None else swapped
        return wire_image(self.find_image(fields, key), swapped), self.stamp(fields)

    def find_image(self, fields: Fields, key: str) -> Any:
        return find(fields, key)

    def is_swapped(self, fields: Fields) -> bool:
        """Whether the message's images are BGR, unless the profile gives their `colors`."""
        return False

    def default_key(self, name: str, camera: Camera) -> str:
        """For a camera that has no `key` in the profile."""
        return name

    def value_names(self, fields: Fields, path: str) -> Sequence[str] | None:
        """The names that the message gives to the values at `path`. A part's `names` then choose among them."""
        return None

    def hints(self, fields: Fields) -> Hints:
        """For `recorder probe`: what the fields alone do not show."""
        return Hints()

    def _decoded(self, payload: Payload) -> Fields:
        if (fields := self.decode(payload)) is None:
            raise TypeError("`decode` returned None, not a dict")
        return fields
