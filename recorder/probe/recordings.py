"""Samples each stream of a recording from its first message on, as `listen` does for live endpoints."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from statistics import median

from recorder.probe.endpoints import ProbedEndpoint
from recorder.sources.clocks import SECOND
from recorder.sources.recordings.base import RecordedMessage, Recording

_LEAST_MESSAGES, _MOST_MESSAGES = 12, 20_000  # of one stream
_LEAST_PAUSE_NS, _PAUSE_GAPS = SECOND // 4, 5  # a pause is also this many times a stream's usual gap
_MOST_SPARE_BYTES, _MESSAGE_COST_BYTES = 2**25, 4096  # reading more than this costs more than starting again


class _StreamSample:
    def __init__(self, probed: ProbedEndpoint, seconds: float) -> None:
        self.probed, self.count, self.is_enough = probed, 0, False
        self._span_ns = seconds * SECOND
        self._first: list[RecordedMessage] = []
        self._start_ns: int | None = None

    def add(self, message: RecordedMessage) -> None:
        self.count += 1
        if self._start_ns is not None:
            self.probed.add(message.frames, message.received_ns / SECOND)
            self.is_enough = message.received_ns - self._start_ns >= self._span_ns or self.count >= _MOST_MESSAGES
            return
        self._first.append(message)
        if len(self._first) == _LEAST_MESSAGES:
            self._first = _after_pause(self._first)
            self.flush()

    def flush(self) -> None:
        first, self._first = self._first, []
        self._start_ns = first[0].received_ns if first else self._start_ns
        for message in first:
            self.probed.add(message.frames, message.received_ns / SECOND)


def probe_recording(recording: Recording, seconds: float = 3) -> list[ProbedEndpoint]:
    probed = [ProbedEndpoint(found) for found in recording.sources()]
    samples = {f"source_{n}": _StreamSample(each, seconds) for n, each in enumerate(probed) if not each.found.left_out}
    while wanted := {name: sample for name, sample in samples.items() if not sample.is_enough}:
        if _read(recording, wanted):
            break
    for sample in samples.values():
        sample.flush()
        sample.probed.silence = ["It has no messages."]
    return probed


def _read(recording: Recording, samples: Mapping[str, _StreamSample]) -> bool:
    """Whether it reached the end. It gives up once it reads mostly streams that need no more."""
    sources = {name: sample.probed.to_open() for name, sample in samples.items()}
    known = {name: sample.count for name, sample in samples.items()}  # messages that an earlier pass took
    spare_bytes, lacking = 0, len(samples)
    for message in recording.messages(sources):
        sample = samples[message.source]
        if known[message.source]:
            known[message.source] -= 1
        elif sample.is_enough:
            spare_bytes += sum(map(len, message.frames)) + _MESSAGE_COST_BYTES
        else:
            sample.add(message)
            lacking -= sample.is_enough
        if not lacking or spare_bytes > _MOST_SPARE_BYTES:
            return False
    return True


def _after_pause(messages: list[RecordedMessage]) -> list[RecordedMessage]:
    """A driver may send a message or two long before it gets going, which would spoil its rate."""
    gaps = [later.received_ns - earlier.received_ns for earlier, later in pairwise(messages)]
    least = max(_LEAST_PAUSE_NS, _PAUSE_GAPS * median(gaps))
    pauses = [n + 1 for n, gap in enumerate(gaps) if gap > least]
    return messages[pauses[0] :] if len(pauses) == 1 and pauses[0] <= len(messages) // 2 else messages
