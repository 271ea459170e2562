"""Checks each message, dates its samples on our clock, and updates each stream's health."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Literal, NamedTuple

from recorder.capture.streams.health import StreamActivity
from recorder.journal.records import RawMessage
from recorder.meta.profile.controls import ActionName, Button
from recorder.meta.profile.profile import Profile
from recorder.meta.profile.rig import SYNCED
from recorder.sources.clocks import SECOND, SenderClock
from recorder.sources.fields import AbsentError, Fields, MalformedError, numbers
from recorder.sources.images import WireImage
from recorder.sources.protocols.payloads import Payload
from recorder.sources.reader import SourceReader

_FAST_PERIOD_NS = SECOND // 90
_FLOOD = 100  # repeats between two calls of `deferrable`
_REPEAT_EVERY_NS = SECOND // 100  # how often a latched source that repeats itself is journaled


class StreamProblem(NamedTuple):
    stream: str
    kind: Literal["lost", "rejected", "clock_steps", "restarted"]
    amount: int
    message: str


class Receiver:
    def __init__(self, profile: Profile, on_problem: Callable[[StreamProblem], None]) -> None:
        self.health = {name: StreamActivity(stream) for name, stream in profile.streams().items()}
        self.sizes = {name: camera.size for name, camera in profile.cameras.items() if camera.size}
        self.system_lead_ns = 0  # kept up to date by the caller, for senders that are synchronised with the system
        self.streams_of: dict[str, list[str]] = defaultdict(list)
        for name, health in self.health.items():
            self.streams_of[health.stream.source].append(name)
        self._readers = {source: SourceReader(profile, source) for source in self.streams_of}
        clocks: dict[str, SenderClock] = defaultdict(SenderClock)
        self._clocks = {source: clocks[reader.source.clock_name] for source, reader in self._readers.items()}
        self._on_problem = on_problem
        self._stamps: dict[str, int | None] = {}
        self.images: dict[str, WireImage] = {}  # each camera's latest
        self._counters: dict[str, int] = {}
        self.pressed: list[ActionName] = []  # button presses; the caller empties this list
        self._buttons = profile.controls.buttons
        self._down: set[Button] = set()
        self._latest: dict[str, RawMessage] = {}  # each latched source's last message
        self._repeats: Counter[str] = Counter()

    def deferrable(self) -> set[str]:
        """Sources that need not be read at once: fast ones that stamp their own messages, and floods of repeats."""
        fast = {
            source
            for source, streams in self.streams_of.items()
            if all(map(self._stamps.get, streams)) and 0 < self.health[streams[0]].period_ns() < _FAST_PERIOD_NS
        }
        floods = {source for source, repeats in self._repeats.items() if repeats > _FLOOD}
        self._repeats.clear()
        return fast | floods

    def is_counted_but_unstamped(self, stream: str) -> bool:
        return self.health[stream].stream.source in self._counters and not self._stamps.get(stream)

    def receive(self, source: str, frames: list[Payload], received_ns: int) -> RawMessage | None:
        """Returns the message to journal, or None if it has no valid sample."""
        reader, streams = self._readers[source], self.streams_of[source]
        latest = self._latest.get(source)
        if latest and received_ns - latest.received_ns < _REPEAT_EVERY_NS and frames == latest.frames:
            self._repeats[source] += 1  # the same bytes hold no new value and no button press
            return None
        try:
            fields = reader.unpack(frames)
            if fields is None:
                return None
            self._count(source, reader.counter(fields))
        except MalformedError as error:
            for stream in streams:
                self._reject(stream, error)
            return None
        action = self._press(source, fields)
        times = {}
        for stream in streams:
            try:
                if (time_ns := self._sample(reader, stream, fields, received_ns)) is not None:
                    times[stream] = time_ns
            except MalformedError as error:
                self._reject(stream, error)
        message = RawMessage(source, received_ns, times, frames) if times else None
        if action:
            self.pressed += [] if action == "none" else [action]
            self._latest.pop(source, None)  # the same bytes again may be another pulse
        elif message and self.health[streams[0]].stream.latched:
            self._latest[source] = message
        return message

    def _press(self, source: str, fields: Fields) -> ActionName | None:
        """The action of a button that has just gone down. If several have, the first in the profile counts."""
        pressed = None
        for button in self._buttons:
            if button.source != source:
                continue
            try:
                is_down = numbers(fields, button.field, 1)[0] > 0.5
            except MalformedError as error:
                self._reject(source, error)
                continue
            if is_down and button not in self._down:
                pressed = pressed or button.action
            (self._down.add if is_down and not button.pulse else self._down.discard)(button)
        return pressed

    def _sample(self, reader: SourceReader, stream: str, fields: Fields, received_ns: int) -> int | None:
        """The sample's capture time. None for an image that is sent again, as some servers do for slow cameras."""
        health, changed = self.health[stream], True
        if health.stream.is_camera:
            image, stamp = reader.image(fields, stream)
            size = image.measure()
            if not reader.cameras[stream].fits(size):
                raise MalformedError("the image is {}x{}, too small for the profile's `crop`".format(*size))
            if size != self.sizes.setdefault(stream, size):
                raise MalformedError("the image is {}x{}, not {}x{}".format(*size, *self.sizes[stream]))
            if stamp is not None and stamp == self._stamps.get(stream) and image == self.images.get(stream):
                health.heard_ns, health.problem = received_ns, None
                return None
            changed = not reader.cameras[stream].detect_freeze or image != self.images.get(stream)
            self.images[stream] = image
        else:
            reader.check(fields)
            stamp = reader.stamp(fields)

        latency, previous, gap = round(reader.source.latency_s * SECOND), self._stamps.get(stream), None
        if stamp is None:
            time_ns = received_ns - latency
        elif reader.source.clock == SYNCED:
            time_ns = stamp - self.system_lead_ns
            if not -SECOND < received_ns - time_ns < 10 * SECOND:
                off = (time_ns - received_ns) / SECOND
                raise MalformedError(f"its clock is {off:+.1f} s from ours, though the profile says `clock: synced`")
        else:
            time_ns, step = self._clocks[health.stream.source].map(stream, stamp, received_ns - latency)
            if step:
                message = f"The clock of {stream} stepped by {step / SECOND:+.3f} s. Its rows stay paired."
                self._on_problem(StreamProblem(stream, "clock_steps", 1, message))
            elif previous is not None and stamp > previous:
                gap = stamp - previous
        self._stamps[stream] = stamp
        time_ns = max(time_ns, health.time_ns + 1)
        health.heard(received_ns, time_ns, gap, changed)
        return time_ns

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
        if isinstance(error, AbsentError) and health.stream.is_camera:
            # Some servers send only the cameras that have a new image.
            health.problem = problem if health.first_heard_ns is None else health.problem
        else:
            health.problem = problem
            self._on_problem(StreamProblem(stream, "rejected", 1, f"Skipped a message of {stream}: {problem}."))
