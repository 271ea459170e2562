"""Renders the lags for the terminal."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from rich.text import Text

from recorder.dataset.check.sync.remedy import ranges
from recorder.dataset.check.sync.report import Lag, SyncReport
from recorder.text import printable

_LONGEST_LIST = 60  # characters


def render_sync(report: SyncReport, command: Callable[[str], Text]) -> Iterator[Text]:
    yield Text("\nSync", "bold")
    for group in report.sync_groups:
        latencies = ", ".join(f"{name} {seconds:g}" for name, seconds in group.latencies_s.items()) or "0"
        numbers = ranges(group.episodes)
        numbers = numbers if len(numbers) <= _LONGEST_LIST else numbers[:_LONGEST_LIST].rpartition(",")[0] + ",..."
        yield Text(printable(f"  Episodes {numbers}, recorded with latency_s {latencies}"))
        yield from _lines(group.sync, group.state_lag)
    if not report.sync_groups:
        yield from _lines(report.sync, report.state_lag)
    yield from map(command, report.sync_remedy)
    if not report.sync:
        yield Text("  There is no camera to measure.", "dim")
    elif not report.sync_remedy and report.lagging:
        yield Text("  That is under half a frame. Only a rebuild from raw messages could reduce it.", "dim")


def _lines(cameras: Mapping[str, Lag], parts: Mapping[str, Lag]) -> Iterator[Text]:
    for name, lag in parts.items():
        if not lag.why:
            yield _line(("·", "dim"), name, f"the state is {lag.amount} {lag.direction} the action")
    for why in dict.fromkeys(lag.why for lag in parts.values() if lag.why):
        names = ", ".join(name for name, lag in parts.items() if lag.why == why)
        yield _line(("·", "dim"), names, f"cannot tell the state's lag: {why}")
    for name, lag in cameras.items():
        if lag.why:
            yield _line(("?", "yellow"), name, f"cannot tell: {lag.why}")
        elif lag.is_clear and not lag.is_hidden:
            yield _line(("·", "dim"), name, f"the images are {lag.amount} {lag.direction} the state, as stamped")
        elif lag.is_clear:
            yield _line(("!", "yellow"), name, f"the images are {lag.amount} {lag.direction} the state")
        else:
            yield _line(("✓", "green"), name, f"no clear lag ({lag.amount} {lag.direction} the state)")


def _line(mark: tuple[str, str], name: str, text: str) -> Text:
    return Text.assemble("  ", mark, " ", (printable(name), "bold"), f": {text}")
