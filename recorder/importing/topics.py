"""Reads one field of one topic through a whole recording: the level that cuts it, or its task."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from recorder.errors import InputError, suggest
from recorder.meta.profile.rig import Source
from recorder.plugins import PROTOCOLS
from recorder.sources.discovery import FoundSource
from recorder.sources.fields import Fields, MalformedError, find, numbers
from recorder.sources.protocols.base import WireProtocol
from recorder.sources.reader import call_protocol
from recorder.sources.recordings.base import Recording
from recorder.text import canonical

PRESS = "press"  # as a value: one press of a button starts a take, and the next one ends it


def source_of(found: FoundSource) -> Source:
    return Source.model_validate({"endpoint": found.endpoint, **found.settings})


class TopicField:
    """As typed: TOPIC, TOPIC:FIELD, or either with =VALUE. Without a field it is `data`, or the only one."""

    def __init__(self, typed: str, recording: Recording, found: Sequence[FoundSource]) -> None:
        place, _, self._equals = (piece.strip() for piece in typed.partition("="))
        self.is_by_presses = self._equals.lower() == PRESS
        topics = {each.endpoint.partition(":")[2].strip("/"): each for each in found}
        schemes = {each.endpoint.partition(":")[0] for each in found}
        place = place.partition(":")[2] if place.partition(":")[0] in schemes else place
        self._topic, _, self._field = place.partition(":")
        if (topic := self._topic.strip("/")) not in topics:
            raise InputError(f"it has no topic {self._topic}. {suggest(topic, topics)}")
        self._recording, self._source = recording, source_of(topics[topic])

    def edges(self) -> list[int]:
        """The arrival times at which takes start and stop, in turn."""
        edges: list[int] = []
        for at_ns, fields, field in self._messages():
            if self._is_on(fields, field) != len(edges) % 2:
                edges.append(at_ns)
        return edges[::2] if self.is_by_presses else edges

    def texts(self) -> Iterator[tuple[int, str]]:
        """Each change of the text. An empty text is left out."""
        was = ""
        for at_ns, fields, field in self._messages():
            if not isinstance(text := find(fields, field), str):
                raise InputError(f"{field!r} of {self._topic} is not text. Name a field as {self._topic}:FIELD.")
            if canonical(text) not in ("", was):
                yield at_ns, (was := canonical(text))

    def _is_on(self, fields: Fields, field: str) -> bool:
        if isinstance(sent := find(fields, field), str):
            if not self._equals:
                raise InputError(f"{self._topic} holds text, such as {sent[:40]!r}. Give {self._topic}=TEXT.")
            self.is_by_presses = False  # it is a text like any other
            return sent.strip().lower() == self._equals.lower()
        value = numbers(fields, field, 1)[0]
        wanted = {"true": "1", "false": "0", PRESS: ""}.get(self._equals.lower(), self._equals)
        with suppress(ValueError):
            return bool(value == float(wanted) if wanted else value > 0.5)
        raise InputError(f"{self._topic} holds numbers, so it never equals {self._equals!r}.")

    def _messages(self) -> Iterator[tuple[int, Fields, str]]:
        protocol: WireProtocol = PROTOCOLS.load(self._source.protocol, WireProtocol)(self._source)
        for message in self._recording.messages({"topic": self._source}):
            if fields := call_protocol(protocol, protocol.unpack, message.frames):
                yield message.received_ns, fields, self._field or self._only_field(fields)

    def _only_field(self, fields: Fields) -> str:
        own = [str(name) for name in fields if name not in ("header", "timestamp") and not str(name).startswith("$")]
        if "data" not in own and len(own) != 1:
            raise MalformedError(f"{self._topic} has several fields: {', '.join(own[:20])}. Give {self._topic}:FIELD")
        return "data" if "data" in own else own[0]
