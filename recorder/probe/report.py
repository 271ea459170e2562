"""The probe's report, as lines of text. The lines quote untrusted messages, so print them through `printable`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from textwrap import wrap

from recorder.probe.endpoints import ProbedEndpoint
from recorder.probe.starter_profile import StarterProfile
from recorder.probe.timing import ProbedTimes
from recorder.probe.topics import ProbedTopic
from recorder.probe.values import ProbedCamera
from recorder.text import counted

_SONIC_TOPICS = ("g1_debug", "manager_state")
_WIDTH = 100
_LONGEST_CELL = 44


def report(probed: ProbedEndpoint) -> Iterator[str]:
    """What one endpoint sent."""
    yield "  ".join(filter(None, (probed.endpoint, probed.found.about)))
    if probed.found.left_out:
        yield f"  Left out: {probed.found.left_out.rstrip('.')}."
    yield from (f"  {line}" for fault in dict.fromkeys(probed.faults) for line in fault.splitlines())
    if probed.description:
        yield f"  protocol described: it names its own features and cameras, for {probed.description.fps} fps"
    for topic in probed.topics.values():
        yield from _topic(topic, is_known=probed.source is not None)
    names = {topic.topic for topic in probed.topics.values()}
    if len(names) > 1 and "" in names:
        yield "  A source with no topic gets this socket's other messages too. Give each kind of message a topic."
    for reason, count in probed.unread.items():
        yield f"  {counted(count, 'message')} could not be read: {reason}."
    if not names.isdisjoint(_SONIC_TOPICS):
        yield "  This looks like the rig of a built-in profile. Use --profile g1_sonic"
    if not probed.is_heard:
        yield from (f"  {line}" for line in probed.silence)


def layout_report(starter: StarterProfile) -> Iterator[str]:
    """What the profile makes of all endpoints, and what it leaves out."""
    if starter.profile():
        yield from ("", "Layout. Each ? marks a guess, and gives its reason.")
        yield from _table(list(_layout(starter)))
    if starter.left_out:
        yield from ("", "Not in any feature. The numbers and text of the profile's sources still stay in raw/.")
        yield from _left_out(starter)
    for note in starter.notes:
        yield from ("", *wrap(note, _WIDTH))
    if starter.question:
        yield from ("", "The recorder will not start until you answer this in the profile:")
        yield from (f"  {sentence}" for sentence in starter.question.replace(". If", ".\nIf").splitlines())


def _topic(topic: ProbedTopic, is_known: bool) -> Iterator[str]:
    timelines = {key: topic.timeline(camera) for key, camera in topic.cameras.items()}
    offsets = [each.offset_s for each in (topic.timeline(), *timelines.values()) if each.offset_s is not None]
    clock = f"clock offset {round(max(offsets), 3) + 0:+.3f} s" if offsets else "dated by arrival"
    name = f"topic {topic.topic!r}" if topic.topic else "" if is_known else "no topic"
    name = ", ".join(filter(None, (name, topic.tag and "{} {!r}".format(*topic.tag))))
    rate = _rate(ProbedTimes(topic.arrivals))
    yield f"  {name and f'{name}: '}protocol {topic.protocol}, {rate}, {clock}"
    uses = {"time": topic.time_field(), "counter": topic.counter_field()}
    if used := [f"{use} from {path[:80]}" for use, path in uses.items() if path]:
        yield f"    {', '.join(used)}"
    for key, camera in topic.cameras.items():
        yield f"    {key[:80]}  {_camera(camera, timelines[key])}"


def _rate(timeline: ProbedTimes) -> str:
    if not timeline.rate_hz:
        return f"only {counted(len(timeline.arrivals), 'message')}"
    return f"{timeline.rate_hz:.1f} Hz, jitter {timeline.jitter_s * 1e3:.1f} ms"


def _camera(camera: ProbedCamera, timeline: ProbedTimes) -> str:
    if camera.latest is None:
        return f"unreadable: {camera.problem}"
    kind = "{} {}x{}".format("depth" if camera.is_depth else "image", *camera.size)
    repeats = f", {camera.repeats} of {len(camera.messages)} repeat the one before" if camera.repeats else ""
    problem = f"; in some, {camera.problem}" if camera.problem else ""
    return f"{', '.join(filter(None, (kind, camera.encoding, _rate(timeline))))}{repeats}{problem}"


def _layout(starter: StarterProfile) -> Iterator[Sequence[str]]:
    """Each row is a heading, or a name, a size, where it comes from, and a guess."""
    yield "  fps", str(starter.fps), "", starter.why_fps
    for source, probed in starter.described.items():
        for topic in probed.description.topics.values() if probed.description else ():
            yield from ((f"  {key}", str(feature.size), source, "") for key, feature in topic.features.items())
            yield from ((f"  {name}", "camera", source, "") for name in topic.cameras)
    if starter.cameras:
        yield ("  cameras",)
    for camera in starter.cameras:
        size = "{}x{}".format(*camera.probed.size)
        first_guess, *more = camera.guesses or [""]
        yield f"    {camera.name}", size, starter.source_names[camera.topic], first_guess
        yield from (("", "", "", guess) for guess in more)
    for key, feature in starter.features.items():
        first = feature.parts[0]
        window = f", every sample of {first.sample_rate_hz:.0f} a second" if first.window else ""
        yield (f"  {key}: {feature.dtype} {list(feature.shape)}{window}",)
        for part in feature.parts:
            origin = f"{starter.source_names[part.topic]} {part.field}"
            yield f"    {part.name}", "x".join(map(str, part.shape)), origin, part.role.why
    if starter.source_guesses:
        yield ("  sources",)
    yield from ((f"    {name}", "", "", guess) for name, guess in starter.source_guesses.items())


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    rows = [[*map(_short, row[:3]), *row[3:]] if len(row) > 1 else row for row in rows]
    name, size, origin = (max(len(row[n]) for row in rows if len(row) > 1) for n in range(3))
    for row in rows:
        if len(row) == 1:
            yield row[0]
        else:
            yield f"{row[0]:{name}}  {row[1]:>{size}}  {row[2]:{origin}}  {row[3] and f'? {row[3]}'}".rstrip()


def _short(cell: str) -> str:
    return cell if len(cell) <= _LONGEST_CELL else f"{cell[: _LONGEST_CELL - 3]}..."


def _left_out(starter: StarterProfile) -> Iterator[str]:
    """By reason, and then each list of fields with the sources that have it."""
    paths: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for topic, path, why in starter.left_out:
        paths[why][starter.source_names.get(topic) or topic.label or topic.found.endpoint].append(path[:80])
    for why, by_source in paths.items():
        sources: dict[str, list[str]] = defaultdict(list)
        for source, own in by_source.items():
            sources[", ".join(own)].append(source)
        lists = "; ".join(f"{own} ({', '.join(names)})" for own, names in sources.items())
        yield from wrap(f"{why[0].upper()}{why[1:]}: {lists}", _WIDTH, initial_indent="  ", subsequent_indent="      ")
