"""Checks each message, dates its samples on our clock, and updates each stream's health."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Literal, NamedTuple

from recorder.capture.streams.health import StreamActivity
from recorder.capture.streams.signal_watch import SignalWatch
from recorder.capture.streams.video_lead_in import VideoLeadIn
from recorder.journal.records import Dated, RawMessage, TakeHeader
from recorder.media.coded_frames import CodedFrame
from recorder.meta.profile.controls import ActionName, Button
from recorder.meta.profile.profile import Profile
from recorder.meta.profile.setup import RecordingSetup
from recorder.sources.clocks import SECOND
from recorder.sources.dating import Dating
from recorder.sources.fields import AbsentError, Fields, MalformedError, OtherSenderError
from recorder.sources.images import AccessUnit, WireImage
from recorder.sources.protocols.payloads import MAX_MESSAGE_BYTES, Payload
from recorder.sources.reader import SourceReader, is_down
from recorder.sources.video import VideoStream, why_transcoded

_FAST_PERIOD_NS = SECOND // 90
_FLOOD = 100  # repeats between two calls of `deferrable`
_REPEAT_EVERY_NS = SECOND // 100  # how often a latched source that repeats itself is journaled


class StreamProblem(NamedTuple):
    stream: str
    kind: Literal["lost", "rejected", "clock_steps", "restarted"]
    amount: int
    message: str


class Receiver:
    def __init__(
        self, profile: Profile, on_problem: Callable[[StreamProblem], None], keeps_fields: bool = False
    ) -> None:
        self._keeps_fields = keeps_fields
        self.health = {name: StreamActivity(stream) for name, stream in profile.streams().items()}
        self.sizes = {name: camera.size for name, camera in profile.cameras.items() if camera.size}
        self.dating = Dating(profile)
        self.signals = SignalWatch(profile, self.health, self.sizes)
        self.streams_of: dict[str, list[str]] = {source: [] for source in profile.heard_sources()}
        for name, health in self.health.items():
            self.streams_of[health.stream.source].append(name)
        self._readers = {source: SourceReader(profile, source) for source in self.streams_of}
        self._keeps_all = profile.raw != "none"
        self._on_problem = on_problem
        self._sent: dict[str, int | None] = {}  # each stream's latest stamp, as sent
        self._stamps: dict[str, int] = {}  # the same in nanoseconds, or 0
        self.images: dict[str, WireImage] = {}  # each camera's latest
        self._counters: dict[str, int] = {}
        self.pressed: list[ActionName] = []  # button presses; the caller empties this list
        self._buttons = profile.controls.buttons
        self._down: set[Button] = set()
        self._latest: dict[str, RawMessage] = {}  # each latched source's last message
        self._repeats: Counter[str] = Counter()
        self._profile = profile
        self._videos: dict[str, tuple[VideoStream, VideoLeadIn]] = {}  # cameras that send H.264 or HEVC

    def setup(self) -> RecordingSetup:
        """Call this once every camera's size is known."""
        frames = {name: image for name, image in self.images.items() if isinstance(image, CodedFrame)}
        codecs = {
            name: frame.codec
            for name, frame in frames.items()
            if not why_transcoded(frame, self._profile, name, self.health[name].period_ns())
        }
        reordered = [name for name, frame in frames.items() if frame.reorder]
        return RecordingSetup(profile=self._profile, sizes=self.sizes, codecs=codecs, reordered=reordered)

    def take_header(self, take: str, task: str, start_ns: int, setup: RecordingSetup) -> TakeHeader:
        counted = (name for name, health in self.health.items() if health.stream.source in self._counters)
        return TakeHeader(
            take=take,
            task=task,
            start_ns=start_ns,
            setup=setup,
            periods_ns={name: health.period_ns() for name, health in self.health.items()},
            usual_periods_ns={name: health.usual_period_ns() for name, health in self.health.items()},
            system_lead_ns=self.dating.system_lead_ns,
            by_arrival=[name for name in counted if not self._sent.get(name)],
        )

    def video_lead_in(self) -> list[RawMessage]:
        return [message for _, lead_in in self._videos.values() for message in lead_in.messages()]

    def deferrable(self) -> set[str]:
        """Sources that need not be read at once: fast ones that stamp their own messages, and floods of repeats."""
        fast = {
            source
            for source, streams in self.streams_of.items()
            if streams
            and all(map(self._stamps.get, streams))
            and 0 < self.health[streams[0]].period_ns() < _FAST_PERIOD_NS
        }
        floods = {source for source, repeats in self._repeats.items() if repeats > _FLOOD}
        self._repeats.clear()
        return fast | floods

    @property
    def is_intervening(self) -> bool:
        return any(button.level for button in self._down)

    def receive(self, source: str, frames: list[Payload], received_ns: int) -> RawMessage | None:
        """Returns the message to journal, if any. One without a valid sample is journaled only for `raw/`."""
        reader, streams = self._readers[source], self.streams_of[source]
        latest = self._latest.get(source)
        if latest and received_ns - latest.received_ns < _REPEAT_EVERY_NS and frames == latest.frames:
            self._repeats[source] += 1  # the same bytes hold no new value and no button press
            return None
        message = RawMessage(source, received_ns, {}, frames)
        unused = message if self._keeps_all else None
        if not streams:
            return message if message.size < MAX_MESSAGE_BYTES else None
        try:
            fields = reader.unpack(frames)
            if fields is None:
                return None
            if not reader.is_for_us(fields):
                return unused
            self._count(source, reader.counter(fields))
        except MalformedError as error:
            for stream in streams:
                self._reject(stream, error)
            return unused if message.size < MAX_MESSAGE_BYTES else None
        if self._keeps_fields:
            message = RawMessage(source, received_ns, message.samples, frames, fields)
        action = self._press(source, fields)
        for stream in streams:
            try:
                if dated := self._sample(reader, stream, fields, message):
                    message.samples[stream] = dated
            except MalformedError as error:
                self._reject(stream, error)
        self.signals.heard(source, fields)
        if action:
            self.pressed += [] if action == "none" else [action]
            self._latest.pop(source, None)  # the same bytes again may be another pulse
        elif message.samples and self.health[streams[0]].stream.latched:
            self._latest[source] = message
        is_needed = message.samples or not self._videos.keys().isdisjoint(streams)  # later frames may build on it
        return message if is_needed else unused

    def _press(self, source: str, fields: Fields) -> ActionName | None:
        """The action of a button that has just gone down. If several have, the first in the profile counts."""
        pressed = None
        for button in self._buttons:
            if button.source != source:
                continue
            try:
                down = is_down(button, fields)
            except MalformedError as error:
                self._reject(source, error)
                continue
            if down and button not in self._down and not button.level:  # the builder labels the rows for a level
                pressed = pressed or button.action
            (self._down.add if down and not button.pulse else self._down.discard)(button)
        return pressed

    def _sample(self, reader: SourceReader, stream: str, fields: Fields, message: RawMessage) -> Dated | None:
        """None for an image that is sent again, as some servers do for slow cameras."""
        health, changed, received_ns = self.health[stream], True, message.received_ns
        if health.stream.is_camera:
            image, sent = reader.image(fields, stream)
            if isinstance(image, AccessUnit):
                if not (due := self._video_frame(stream, image, sent, message)):
                    return None
                image, sent = due
            reader.require_size(stream, size := image.measure(), self.sizes.get(stream, size))
            self.sizes[stream] = size
            if sent is not None and sent == self._sent.get(stream) and image == self.images.get(stream):
                health.heard_ns, health.problem = received_ns, None
                return None
            is_video = isinstance(image, CodedFrame)
            changed = not reader.cameras[stream].detect_freeze or not (
                self._videos[stream][0].is_frozen if is_video else image == self.images.get(stream)
            )
            self.images[stream] = image
            content: object = image
        else:
            content, sent = (checked := reader.check(fields)), reader.stamp(fields)
            self.signals.count(checked.samples)

        self._sent[stream] = sent
        stamp, time_ns, step = self.dating.date(stream, sent, received_ns, content)
        previous, self._stamps[stream] = self._stamps.get(stream), stamp
        if step:
            text = f"The clock of {stream} stepped by {step / SECOND:+.3f} s. Its rows stay paired."
            self._on_problem(StreamProblem(stream, "clock_steps", 1, text))
        gap = stamp - previous if stamp and previous and stamp > previous and not step else None
        health.has_stuck_stamps = bool(stamp) and stamp == previous
        health.heard(received_ns, time_ns, gap, changed and not health.has_stuck_stamps)
        return stamp, time_ns - (stamp or received_ns)

    def _video_frame(
        self, stream: str, unit: AccessUnit, sent: int | None, message: RawMessage
    ) -> tuple[CodedFrame, int | None] | None:
        if stream not in self._videos:
            self._videos[stream] = VideoStream(bool(self._profile.cameras[stream].swapped)), VideoLeadIn()
        (video, lead_in), counter = self._videos[stream], self._counters.get(message.source)
        try:
            due = video.add(unit.data, sent, counter, message.received_ns)
        finally:
            lead_in.add(message, video)
        if video.lost:
            text = f"{stream} lost part of its video. Its rows are stale until its next keyframe."
            self._on_problem(StreamProblem(stream, "lost", video.lost if counter is None else 0, text))
        self.health[stream].problem = video.problem or self.health[stream].problem
        return due

    def _count(self, source: str, counter: int | None) -> None:
        if counter is None:
            return
        skipped = counter - self._counters.get(source, counter - 1) - 1
        self._counters[source] = counter
        for stream in self.streams_of[source] if skipped else ():
            if skipped > 0:
                message = f"{stream} lost {skipped} messages on the way here."
                self._on_problem(StreamProblem(stream, "lost", skipped, message))
            elif skipped < -1:
                self._on_problem(StreamProblem(stream, "restarted", 1, f"The publisher of {stream} has restarted."))

    def _reject(self, stream: str, error: MalformedError) -> None:
        health, problem = self.health[stream], str(error).strip().rstrip(".")
        if isinstance(error, AbsentError if health.stream.is_camera else OtherSenderError):
            # Some servers send only the cameras that have a new image.
            health.problem = problem if health.first_heard_ns is None else health.problem
        else:
            health.problem = problem
            self._on_problem(StreamProblem(stream, "rejected", 1, f"Skipped a message of {stream}: {problem}."))
