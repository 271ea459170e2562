"""Dates what was heard as a recording would, to find the clocks that it would ask about."""

from __future__ import annotations

from collections.abc import Mapping

from recorder.meta.profile.profile import Profile
from recorder.probe.timing import ProbedTimes
from recorder.sources.clocks import SECOND
from recorder.sources.dating import Dating
from recorder.sources.fields import MalformedError


def clock_questions(profile: Profile, timelines: Mapping[str, ProbedTimes]) -> tuple[str | None, list[str]]:
    """Returns what would stop the recorder from starting, and what it would warn of. `timelines` are by stream."""
    dating, streams = Dating(profile), profile.streams()
    samples = [
        (arrival, stamp, name)
        for name, timeline in timelines.items()
        if name in streams
        for stamp, arrival in zip(timeline.stamps, timeline.arrivals, strict=False)
    ]
    # Only the first messages of a fast stream were kept, and a stream that seems to end is no longer compared.
    ends = (timeline.arrivals[-1] for timeline in timelines.values() if len(timeline.stamps) > 1000)
    end = min(ends, default=float("inf"))
    try:
        for arrival, stamp, name in sorted(sample for sample in samples if sample[0] <= end):
            dating.date(name, round(stamp * SECOND), round(arrival * SECOND))
    except MalformedError as error:
        return f"{name} cannot be dated: {error}.", []
    if question := dating.ambiguity(at_once=True):
        return question, []
    return None, [doubt.message for doubt in dating.doubts()]
