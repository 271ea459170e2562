"""Finds and dates each stream's samples in a take's archive, under the new profile."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from recorder.builder.decoded import DecodedMessage
from recorder.builder.rebuild.origins import CannotRebuildError, ProfileOrigins
from recorder.builder.video_cameras import VideoCamera
from recorder.journal.archive.reader import ArchiveReader
from recorder.journal.archive.records import StreamTiming
from recorder.sources.clocks import SECOND
from recorder.sources.dating import Dating
from recorder.sources.fields import AbsentError, MalformedError, OtherSenderError
from recorder.sources.protocols.base import WireProtocol
from recorder.sources.stamps import PER_SECOND
from recorder.text import counted

_READING = {"protocol", "time_field", "expect", "expect_if_sent", "match", "skip_if"}  # settings that choose samples
_WARM_UP_NS = 4 * SECOND


@dataclass
class StreamSamples:
    numbers: list[int] = field(default_factory=list)
    received_ns: list[int] = field(default_factory=list)
    sent: list[int] = field(default_factory=list)  # stamps as `stamp_ns` reads them, or 0
    times_ns: list[int] = field(default_factory=list)  # on our clock; the latency is still in them
    rejected: int | None = None  # None if capture's count still holds
    misfits: dict[int, str] = field(default_factory=dict)  # why each message was rejected, by its number


class TakeSamples:
    """Capture's verdicts and times are used wherever they still hold. Capture had heard more than one take."""

    def __init__(self, archive: ArchiveReader, new: ProfileOrigins, recorded: ProfileOrigins) -> None:
        self._archive, self._new, self._recorded = archive, new, recorded
        self._header = archive.take.header
        self.was = {name: next(iter(recorded.named(origin)), None) for name, origin in new.of.items()}
        self.was |= {name: name for name in new.of if recorded.of.get(name) == new.of[name]}
        self.sizes = {name: self._header.setup.sizes[was] for name in new.profile.cameras if (was := self.was[name])}
        self._unread = [name for name in new.streams if not self._is_read_alike(name)]
        self.keeps_clocks = all(self._is_dated_alike(name, was) for name, was in self.was.items() if was)

    def require_fields(self) -> None:
        """Reads only as far as each changed stream's first valid message."""
        for name in self._unread:
            if self.was[name] in self._header.setup.reordered:
                raise CannotRebuildError(f"the video of {name} has B-frames, so its `time_field` cannot be changed")
            problem = None
            for _, _, found in self._read([name]):
                if not isinstance(found, MalformedError):
                    break
                problem = problem or found
            else:
                if problem:
                    raise CannotRebuildError(f"no message of {name} fits the profile: {str(problem).rstrip('. ')}")
                if not self.was[name] and (self._new.streams[name].is_camera or self._new.streams[name].required):
                    raise CannotRebuildError(f"{name} sent nothing. Remove it from the profile")

    def dated(self) -> dict[str, StreamSamples]:
        streams = {name: self._as_recorded(name) for name in self._new.streams if name not in self._unread}
        streams |= {name: StreamSamples(rejected=0) for name in self._unread}
        for name, (number, received), found in self._read(self._unread) if self._unread else ():
            samples = streams[name]
            if isinstance(found, MalformedError):
                is_counted = received >= self._header.start_ns and not self._is_for_others(name, found)
                samples.rejected = (samples.rejected or 0) + is_counted
                if is_counted:
                    samples.misfits[number] = str(found)
            else:
                samples.numbers.append(number)
                samples.received_ns.append(received)
                samples.sent.append(found)
        for name in self._unread:
            recorded = self._as_recorded(name)
            times = dict(zip(recorded.numbers, recorded.times_ns, strict=True))
            if times.keys() >= set(streams[name].numbers):
                streams[name].times_ns = [times[number] for number in streams[name].numbers]
        undated = [name for name, s in streams.items() if not self.keeps_clocks or len(s.times_ns) != len(s.numbers)]
        if undated:
            for name, times_ns in self._date_afresh(streams).items():
                streams[name].times_ns = times_ns if name in undated else streams[name].times_ns
        return {name: streams[name] for name in self._new.streams}

    def newly_rejected(self, streams: dict[str, StreamSamples]) -> Iterator[str]:
        """Names the messages that the recording accepted and the new profile does not."""
        for name, samples in streams.items():
            if lost := sorted(samples.misfits.keys() & set(self._timing(name).numbers)):
                why = samples.misfits[lost[0]].rstrip(". ")
                yield f"{name} lost {counted(len(lost), 'message')} to the new profile: {why}"

    def moved_ns(self, name: str, samples: StreamSamples, number: int | None = None) -> int:
        """How much later than in the recording the stream is dated: at this message, or else at the take's start."""
        moved, was = -self._new.streams[name].latency_ns, self.was[name]
        if was is None:
            return moved
        moved += self._recorded.streams[was].latency_ns
        timing = self._timing(name)
        first = bisect_left(timing.received_ns, self._header.start_ns)
        first = first if number is None else bisect_left(timing.numbers, number)
        for then in range(first, len(timing.numbers)):
            now = bisect_left(samples.numbers, timing.numbers[then])
            if samples.numbers[now : now + 1] == [timing.numbers[then]]:
                time_then = (timing.stamps_ns[then] or timing.received_ns[then]) + timing.offsets_ns[then]
                return moved + samples.times_ns[now] - time_then
        return moved

    def _is_read_alike(self, name: str) -> bool:
        if (was := self.was[name]) is None:
            return False
        new, old = self._new.reader_of(name), self._recorded.reader_of(was)
        if self._new.streams[name].is_camera:
            return self._has_own_stamps(name) or new.source.time_field == old.source.time_field
        same = new.source.model_dump(include=_READING) == old.source.model_dump(include=_READING)
        return same and (new.required, new.shaped, new.windows) == (old.required, old.shaped, old.windows)

    def _checked_by_capture(self, name: str) -> Container[object]:
        old = self._recorded.reader_of(was) if (was := self.was[name]) else None
        return old.required if old and old.source.protocol == self._new.reader_of(name).source.protocol else ()

    def _has_own_stamps(self, camera: str) -> bool:
        """Whether the camera's protocol finds its stamp without `time_field`."""
        kind = type(self._new.reader_of(camera).protocol)
        return kind.image is not WireProtocol.image and kind.stamp is WireProtocol.stamp

    def _is_dated_alike(self, name: str, was: str) -> bool:
        new, old = self._new.streams[name], self._recorded.streams[was]
        fields = self._new.reader_of(name).source.time_field, self._recorded.reader_of(was).source.time_field
        return new.clock == old.clock and (fields[0] == fields[1] or (new.is_camera and self._has_own_stamps(name)))

    def _is_for_others(self, name: str, error: MalformedError) -> bool:
        return isinstance(error, AbsentError if self._new.streams[name].is_camera else OtherSenderError)

    def _timing(self, name: str) -> StreamTiming:
        return self._archive.timing.get(self.was[name] or "") or StreamTiming()

    def _as_recorded(self, name: str) -> StreamSamples:
        timing, unit = self._timing(name), PER_SECOND[self._new.streams[name].time_unit or "s"]
        columns = zip(timing.stamps_ns, timing.received_ns, timing.offsets_ns, strict=True)
        times_ns = [(stamp or received) + offset for stamp, received, offset in columns]
        return StreamSamples(timing.numbers, timing.received_ns, [stamp * unit for stamp in timing.stamps_ns], times_ns)

    def _read(self, names: list[str]) -> Iterator[tuple[str, tuple[int, int], int | MalformedError]]:
        """For each message of these streams: the stream, the message's number and arrival, and its stamp or fault."""
        origins = self._new.of
        accepted = {name: set(self._timing(name).numbers) for name in names}
        cameras = {name for name in names if origins[name].image and self.was[name]}
        checked = {name: self._checked_by_capture(name) for name in names}
        last_images: dict[str, object] = {}
        videos = {name: VideoCamera(name, self._new.profile) for name in names if origins[name].image}
        for message in self._archive.messages({origins[name].source for name in names}):
            for name in (name for name in names if origins[name].source == message.source):
                reader, place = self._new.reader_of(name), (message.number, message.received_ns)
                try:
                    if name in cameras and message.number not in accepted[name]:
                        continue
                    decoded = DecodedMessage(reader, message.frames, message.number, message.is_stripped)
                    fields = decoded.fields
                    if not fields or not reader.is_for_us(fields):
                        continue
                    if origins[name].image is None or name in cameras:
                        if name not in cameras:
                            reader.check(fields, checked[name] if message.number in accepted[name] else ())
                        yield name, place, reader.stamp(fields) or 0
                        continue
                    image, sent = reader.image(fields, name)
                    if not videos[name].add(decoded, message.received_ns):
                        continue
                    if name in decoded.video_frames:
                        image, sent = decoded.video_frames[name], videos[name].stamp
                    reader.require_size(name, size := image.measure(), self.sizes.get(name, size))
                    self.sizes[name] = size
                    if not sent or (sent, image) != last_images.get(name):  # else it was only sent again
                        last_images[name] = sent, image
                        yield name, place, sent or 0
                except MalformedError as error:
                    yield name, place, error

    def _date_afresh(self, streams: dict[str, StreamSamples]) -> dict[str, list[int]]:
        """The first seconds are dated twice, because capture knew the units and offsets before the take began."""
        arrivals = sorted(
            (number, received, name, sent)
            for name, samples in streams.items()
            for number, received, sent in zip(samples.numbers, samples.received_ns, samples.sent, strict=True)
        )
        warm_up = [each for each in arrivals if each[1] < self._header.start_ns + _WARM_UP_NS]
        dating = Dating(self._new.profile)
        dating.set_system_lead(self._header.system_lead_ns)
        times: dict[str, list[int]] = {name: [] for name in streams}
        for is_last, some in ((False, warm_up), (True, arrivals)):
            dating.rewind()
            for _, received, name, sent in some:
                try:
                    _, time_ns, _ = dating.date(name, sent or None, received)
                except MalformedError as error:
                    raise CannotRebuildError(f"{name} cannot be dated: {error}") from None
                times[name] += [time_ns] if is_last else []
            if question := dating.ambiguity(at_once=not is_last):
                raise CannotRebuildError(f"t{question[1:-1]}")
        return times
