"""What was heard from one endpoint, sorted by topic."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from pydantic import ValidationError

from recorder.meta.profile.rig import Source
from recorder.probe.contents import is_image
from recorder.probe.recognise import Recogniser
from recorder.probe.topics import ProbedTopic
from recorder.sources.description import TOPIC, Description
from recorder.sources.discovery import FoundSource
from recorder.sources.fields import Fields, MalformedError
from recorder.sources.protocols.multipart import PAYLOAD
from recorder.sources.protocols.payloads import Payload
from recorder.sources.reader import call_protocol

MAX_TOPICS = 64
_MAX_PROBLEMS = 8
_TAG_TEXT = re.compile(r"(?!.*\d{3}).{1,40}")  # many digits would number the messages
_TAGS = ("arm", "side", "hand", "role", "robot", "sensor", "device", "topic", "type", "name", "source")


class ProbedEndpoint:
    def __init__(self, found: FoundSource) -> None:
        self.found, self.endpoint = found, found.endpoint
        self.topics: dict[tuple[str, str, tuple[str, str] | None, frozenset[str]], ProbedTopic] = {}
        self.description: Description | None = None
        self.unread: Counter[str] = Counter()  # counts of unreadable messages, by reason
        self.faults: list[str] = []  # the transport's own
        self.silence: Sequence[str] = ()  # why it may have sent nothing
        self.source: Source | None = None  # if its protocol is known beforehand
        with suppress(ValidationError):
            self.source = Source.model_validate({"endpoint": found.endpoint, **found.settings})
        self._recogniser = Recogniser(self.source)

    @property
    def is_heard(self) -> bool:
        return bool(self.topics or self.unread or self.description)

    def to_open(self) -> Source:
        """A transport reads no protocol, so any will do until the messages show which it is."""
        settings = {"endpoint": self.endpoint, "protocol": "msgpack", **self.found.settings}
        return self.source or Source.model_validate(settings)

    def sharing(self, topic: ProbedTopic) -> list[ProbedTopic]:
        """The other kinds of message on that topic, which only a tag tells from its own."""
        others = (other for other in self.topics.values() if other is not topic and other.tag and topic.tag)
        return [other for other in others if other.topic == topic.topic]

    def add(self, frames: Sequence[Payload], arrival: float) -> None:
        try:
            if not (message := self._recogniser.read(frames)):
                return
            topic, protocol, fields = message
            if topic == TOPIC:
                self.description = Description.model_validate(fields)
                return
            tag = None if self.source or self.description else _tag(fields)
            hints = call_protocol(protocol, protocol.hints, fields)
            key = topic, protocol.source.protocol, tag, frozenset(hints.sender)
            if key not in self.topics:
                if len(self.topics) == MAX_TOPICS:
                    raise MalformedError(f"its topic came after {MAX_TOPICS} others")
                self.topics[key] = ProbedTopic(self.found, topic, protocol, tag)
                if hints.sender and len(self.topics) > 1:
                    for (*_, sender), each in self.topics.items():
                        each.name_after(sender)
            self.topics[key].add(fields, hints, arrival)
        except (MalformedError, ValidationError) as error:
            reason = str(error) if isinstance(error, MalformedError) else "it is an invalid description"
            self.unread[reason if reason in self.unread or len(self.unread) < _MAX_PROBLEMS else "other faults"] += 1


def _tag(fields: Fields) -> tuple[str, str] | None:
    """A field such as `arm: left`. Two arms may take turns on one topic, and their values must not be mixed."""
    tags = ((key, text) for key in _TAGS if isinstance(text := fields.get(key), str) and _TAG_TEXT.fullmatch(text))
    tag = next(tags, None)
    return tag if tag and not (PAYLOAD in fields and is_image(fields[PAYLOAD])) else None
