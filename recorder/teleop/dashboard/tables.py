"""The dashboard's two tables: streams and takes."""

from __future__ import annotations

from collections.abc import Sequence

from rich.cells import cell_len

from recorder.capture.events import StreamStatus, TakeStatus
from recorder.teleop.dashboard.cells import Row, column, shorten, span, wrap
from recorder.text import minutes_seconds

TAKES_WIDTH = 34
READINGS_WIDTH = 31  # a stream's row without the name and the endpoint
TAKE_STYLES = {"saving": "cyan", "kept": "green", "discarded": "yellow", "empty": "dim", "failed": "bold reverse red"}


def has_problem(stream: StreamStatus) -> bool:
    return stream.state != "ok" or stream.problem is not None


def stream_table(streams: Sequence[StreamStatus], width: int, height: int) -> list[Row]:
    """If the rows do not fit, streams with problems come first. Their details shrink before a stream is hidden."""
    if not streams or height < 1:
        return []
    name_width = max(6, min(max(cell_len(stream.name) for stream in streams), width - READINGS_WIDTH, 32))
    endpoint_room = width - READINGS_WIDTH - name_width - 2
    with_endpoints = all(cell_len(stream.endpoint) <= endpoint_room for stream in streams)

    def line(name: str, state: str, rate: str, age: str, stale: str, endpoint: str) -> str:
        readings = f" {column(name, name_width)} {state:<7} {rate:>7} {age:>7} {stale:>5}"
        return f"{readings}  {endpoint}" if with_endpoints else readings

    def entry(stream: StreamStatus, detail_lines: int) -> list[Row]:
        state = stream.state.upper() if stream.state in ("silent", "frozen") else stream.state
        text = line(stream.name, state, _rate(stream.rate_hz), _age(stream.age_s), str(stream.stale), stream.endpoint)
        if not has_problem(stream):
            return [[span(text)]]
        colour = "red" if stream.required and stream.state in ("silent", "frozen") else "yellow"
        detail = ": ".join(filter(None, [None if with_endpoints else stream.endpoint, stream.problem]))
        details = wrap(detail, width - 3, detail_lines) if detail and detail_lines else ()
        style = colour if stream.state == "ok" else f"bold reverse {colour}"
        return [[span(column(text, width), style)], *([span(f"   {part}", colour)] for part in details)]

    header = [[span(line("stream", "state", "rate", "age", "stale", "endpoint"), "dim")]] if height > 2 else []
    room = height - len(header)
    rows = [row for stream in streams for row in entry(stream, 3)]
    if len(rows) <= room:
        return header + rows

    ranked = sorted(streams, key=lambda stream: (stream.state == "ok", not has_problem(stream), not stream.required))
    troubled = sum(map(has_problem, streams))
    spare = max(room - troubled - (troubled < len(streams)), 0)
    entries = []
    for place, stream in enumerate(ranked):
        fair_share = max(spare // max(troubled - place, 1), 1)
        entries.append(entry(stream, min(fair_share, spare, 3)))
        spare -= len(entries[-1]) - 1
    if sum(map(len, entries)) > room:
        while len(entries) > 1 and sum(map(len, entries)) >= room:
            entries.pop()
        entries.append([[span(f" +{len(streams) - len(entries)} more", "dim")]])
    return header + [row for rows in entries for row in rows][:room]


def take_table(takes: Sequence[TakeStatus], height: int) -> list[Row]:
    """Newest first."""
    rows = [[span(" take  time verdict", "dim")]]
    for take in reversed(takes):
        verdict: str = take.state
        if take.reason:
            verdict += f": {take.reason}"
        elif take.state == "kept" and take.episode_index is not None:
            verdict += f": episode {take.episode_index}"
        start = f"{take.number:>5} {minutes_seconds(round(take.seconds)):>5} "
        rows.append([span(start), span(shorten(verdict, TAKES_WIDTH - len(start)), TAKE_STYLES[take.state])])
    return rows[:height]


def _rate(hertz: float | None) -> str:
    if hertz is None:
        return "-"
    return f"{hertz:.1f} Hz" if hertz < 99.95 else f"{hertz:.0f} Hz"


def _age(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
