"""The probe's report, as lines of text. The lines quote untrusted messages, so print them through `printable`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from recorder.probe.endpoints import ProbedEndpoint
from recorder.probe.topics import ProbedCamera, ProbedTopic, rate_hz
from recorder.text import counted

_SONIC_TOPICS = ("g1_debug", "manager_state")


def report(probed: ProbedEndpoint) -> Iterator[str]:
    yield "  ".join(filter(None, (probed.endpoint, probed.found.about)))
    if probed.found.left_out:
        yield f"  Left out: {probed.found.left_out.rstrip('.')}."
    yield from (f"  {fault}" for fault in dict.fromkeys(probed.faults))
    if probed.description:
        yield f"  protocol described: it names its own features and cameras, for {probed.description.fps} fps"
    for topic in probed.topics.values():
        yield from _topic(topic)
    if len(probed.topics) > 1 and any(not topic for topic, _ in probed.topics):
        yield "  A source with no topic gets this socket's other messages too. Give each kind of message a topic."
    for reason, count in probed.unread.items():
        yield f"  {counted(count, 'message')} could not be read: {reason}."
    if any(topic in _SONIC_TOPICS for topic, _ in probed.topics):
        yield "  This looks like the rig of a built-in profile. Use --profile g1_sonic"
    if not probed.is_heard:
        yield from (f"  {line}" for line in probed.silence)


def _topic(topic: ProbedTopic) -> Iterator[str]:
    offset, steady = topic.offset_s(), topic.steady()
    clock = "no timestamp, so no clock offset" if offset is None else f"clock offset {offset:+.3f} s"
    name = f"topic {topic.topic!r}" if topic.topic else "no topic"
    yield f"  {name}: protocol {topic.protocol}, {_rate(topic.arrivals)}, {clock}"
    roles = {topic.time_field(): ", the capture time", topic.counter_field(): ", a counter"}
    lines = {key: _camera(camera) for key, camera in topic.cameras.items()}
    for path, sizes in topic.sizes.items():
        size = counted(max(sizes), "number") if len(sizes) == 1 else f"{min(sizes)} to {max(sizes)} numbers"
        unsteady = "" if path in steady else f", in {sizes.total()} of {len(topic.arrivals)} messages; left out"
        lines[path] = size + roles.get(path, "") + unsteady
    lines = {path[:80]: line for path, line in (lines | topic.others).items()}
    width = max(map(len, lines), default=0)
    for path, line in lines.items():
        yield f"    {path:{width}}  {line}"


def _rate(arrivals: Sequence[float]) -> str:
    if not (rate := rate_hz(arrivals)):
        return f"only {counted(len(arrivals), 'message')}"
    return f"{rate:.1f} Hz, jitter {np.diff(arrivals).std() * 1e3:.1f} ms"


def _camera(camera: ProbedCamera) -> str:
    if camera.latest is None:
        return f"unreadable: {camera.problem}"
    kind = "depth" if camera.is_depth else "image"
    repeats = f", {camera.repeats} of {len(camera.arrivals)} repeat the one before" if camera.repeats else ""
    problem = f"; in some, {camera.problem}" if camera.problem else ""
    return f"{kind} {camera.size[0]}x{camera.size[1]}, {camera.encoding}, {_rate(camera.arrivals)}{repeats}{problem}"
