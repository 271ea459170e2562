"""Finds what a profile's sources and streams were called in a recording."""

from __future__ import annotations

from typing import NamedTuple

from recorder.errors import InputError
from recorder.meta.profile.profile import Profile
from recorder.sources.reader import SourceReader


class CannotRebuildError(InputError):
    """The profile asks a take for something that was not kept. The text can follow "episode 3: "."""


class Origin(NamedTuple):
    """What a stream is made from, whatever a profile calls it."""

    source: str  # its name in the recording
    image: str | None  # a camera's key in the message


class ProfileOrigins:
    """One profile, read against the profile that a take was recorded with."""

    def __init__(self, profile: Profile, recorded: Profile) -> None:
        self.profile, self.streams = profile, profile.streams()
        self.readers = {stream.source: SourceReader(profile, stream.source) for stream in self.streams.values()}
        self.sources = {name: _recorded_source(name, profile, recorded) for name in self.readers}
        self.of = {
            name: Origin(self.sources[s.source], self.readers[s.source].origin(name)[0] if s.is_camera else None)
            for name, s in self.streams.items()
        }

    def named(self, origin: Origin) -> list[str]:
        """Several cameras may be cut from one image."""
        return [name for name, each in self.of.items() if each == origin]

    def reader_of(self, stream: str) -> SourceReader:
        return self.readers[self.streams[stream].source]


def _recorded_source(name: str, profile: Profile, recorded: Profile) -> str:
    """The address decides, so that two sources can be renamed or exchanged. A source that has moved keeps its name."""
    source = profile.sources[name]
    on_topic = [other for other, each in recorded.sources.items() if each.topic == source.topic]
    at_address = [other for other in on_topic if recorded.sources[other].endpoint == source.endpoint]
    if name in (at_address or on_topic):
        return name
    if not at_address:
        raise CannotRebuildError(
            f"the source {name} was not recorded. Give it the endpoint and topic of {' or '.join(recorded.sources)}, "
            "or remove it"
        )
    return at_address[0]
