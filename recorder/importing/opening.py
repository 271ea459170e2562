"""Reads a recording's first seconds, to learn what a live recorder learns before it is ready."""

from __future__ import annotations

from contextlib import suppress

from recorder.capture.streams.receiver import Receiver
from recorder.errors import InputError
from recorder.meta.profile.profile import Profile
from recorder.sources.clocks import SECOND
from recorder.sources.fields import MalformedError
from recorder.sources.reader import SourceReader, call_protocol
from recorder.sources.recordings.bags.channels import plain_endpoint
from recorder.sources.recordings.base import RecordedMessage, Recording

Shapes = dict[str, list[str]]  # what must be alike in all recordings: each camera's size, and each source's joints

_MOST_NAMED = 6


class RecordingOpening:
    """Raises an InputError if the recording does not fit the profile."""

    def __init__(self, recording: Recording, profile: Profile) -> None:
        self.recording, self.profile = recording, profile
        self.sources = {name: profile.sources[name] for name in profile.heard_sources()}
        self.found = recording.sources()
        self.receiver = Receiver(profile, lambda _: None)
        self.first_times_ns: dict[str, int] = {}  # each stream's first capture time
        self.first_ns = self.last_ns = 0  # arrivals
        self._streams = profile.streams()
        self._required = [name for name, stream in self._streams.items() if stream.required]
        self._joints: Shapes = {}
        self._require_endpoints()
        self._read()
        self._require_samples()
        if question := self.receiver.dating.long_delay():
            raise InputError(question)
        self.setup = self.receiver.setup()

    def shapes(self) -> Shapes:
        sizes = {name: self.profile.cameras[name].stored_size(size) for name, size in self.setup.sizes.items()}
        images = {f"the images of {name}": ["{}x{}".format(*size)] for name, size in sizes.items()}
        return images | self._joints | ({"its rows a second": [str(self.rows_per_s)]} if self.rows_per_s else {})

    @property
    def rows_per_s(self) -> int:
        """0 unless it is rows already."""
        return max((found.rows_per_s for found in self.found), default=0)

    def require_like(self, usual: Shapes) -> None:
        for what, own in self.shapes().items():
            if own != (others := usual.get(what, own)):
                raise InputError(f"{what} {_difference(own, others)}. Import it into another folder.")

    def latest_start(self) -> tuple[int, str]:
        """The first moment at which every needed stream has a sample for a row, and the stream that came last."""
        needed = [n for n in self._required if self._streams[n].feeds_rows] or list(self.first_times_ns)
        half = {
            name: 0 if self._streams[name].latched else self.receiver.health[name].period_ns() // 2 for name in needed
        }
        return max((self.first_times_ns[name] - half[name], name) for name in needed)

    def _require_endpoints(self) -> None:
        present = {plain_endpoint(found.endpoint): found.endpoint for found in self.found}
        for name in self._required:
            if plain_endpoint(endpoint := self.sources[self._streams[name].source].endpoint) not in present:
                used = {plain_endpoint(source.endpoint) for source in self.sources.values()}
                others = [typed for plain, typed in present.items() if plain not in used]
                instead = f" It has {_some(others)}." if others else ""
                raise InputError(f"it has no {endpoint}, which the profile needs for {name}.{instead}")

    def _read(self) -> None:
        receiver, enough_ns = self.receiver, 0
        readers = {part.source: SourceReader(self.profile, part.source) for _, _, part in self.profile.parts()}
        for message in self.recording.messages(self.sources):
            self.first_ns, self.last_ns = self.first_ns or message.received_ns, message.received_ns
            if raw := receiver.receive(message.source, message.frames, message.received_ns):
                for name in raw.samples.keys() - self.first_times_ns.keys():
                    self.first_times_ns[name] = raw.time_ns(name) - self._streams[name].latency_ns
                    enough_ns = message.received_ns + SECOND
                    if name in readers:
                        self._note_joints(readers[name], message)
            if self.last_ns >= enough_ns:
                enough_ns = self.last_ns + SECOND // 10
                if receiver.dating.bad_stamps() or receiver.dating.ambiguity():
                    break
                if not self._unheard() and receiver.dating.is_settled():
                    return
        if refusal := receiver.dating.bad_stamps() or receiver.dating.ambiguity(at_once=True):
            raise InputError(refusal)

    def _unheard(self) -> list[str]:
        unsized = [name for name in self.profile.cameras if name not in self.receiver.sizes]
        return [name for name in self._required if name not in self.first_times_ns] + unsized

    def _require_samples(self) -> None:
        for name in self._unheard():
            damage = f" It is damaged: {self.recording.damage[0]}." if self.recording.damage else ""
            if problem := self.receiver.health[name].problem:
                raise InputError(f"no message of {name} fits the profile: {problem.rstrip('.')}.{damage}")
            raise InputError(f"it has no message of {name}.{damage}")
        if self.first_ns == self.last_ns:
            raise InputError("its messages all have the same time, or it has none.")

    def _note_joints(self, reader: SourceReader, message: RecordedMessage) -> None:
        """The order matters only to a part that takes values by their place."""
        for _, _, part in self.profile.parts():
            if part.source == message.source and reader.protocol.NAMES_VALUES:
                with suppress(MalformedError):
                    fields, path = reader.unpack(message.frames) or {}, part.field.rstrip("0123456789:,").rstrip(".")
                    if names := call_protocol(reader.protocol, reader.protocol.value_names, fields, path):
                        by_name = part.names and path == part.field
                        what = f"the joints of {part.source}" + ("" if by_name else ", in their order,")
                        self._joints[what] = sorted(names) if by_name else list(names)


def _difference(own: list[str], usual: list[str]) -> str:
    more, fewer = [name for name in own if name not in usual], [name for name in usual if name not in own]
    if more and fewer:
        return f"are {_some(more)}, and {_some(fewer)} in the other recordings"
    if more or fewer:
        return f"{'include' if more else 'lack'} {_some(more or fewer)}, unlike in the other recordings"
    return f"are {_some(own)}, and {_some(usual)} in the other recordings"


def _some(names: list[str]) -> str:
    return ", ".join(name[:80] for name in names[:_MOST_NAMED]) + (", ..." if len(names) > _MOST_NAMED else "")
