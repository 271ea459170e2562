"""Formats each event as one line: JSON for scripts, or a sentence for people."""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from recorder.capture.events import Event, Finished, Ready, Serving, Started, Stopped, TaskChosen
from recorder.journal.reports import Notice, Undone
from recorder.meta.ledger.records import Committed
from recorder.teleop.background import Presenter
from recorder.text import counted, printable

_PROBLEMS_NAMED = 3


def json_line(event: Event, unix_time: float) -> str:
    return json.dumps(event.model_dump(exclude_none=isinstance(event, Notice)))


def plain_line(event: Event, unix_time: float) -> str:
    return f"{time.strftime('%H:%M:%S', time.localtime(unix_time))} {printable(event_text(event))}"


def event_text(event: Event) -> str:
    match event:
        case Ready():
            return f"Ready. The dataset has {counted(event.episodes, 'episode')}."
        case Serving():
            return f"The live page is at {event.link}"
        case Started():
            return f"Recording take {event.take}: {event.task}"
        case Stopped():
            fate = "saving it" if event.reason is None else f"setting it aside ({event.reason})"
            return f"Stopped take {event.take} after {event.seconds:.1f} s, {fate}."
        case Committed(verdict="kept"):
            return f"Kept take {event.take} as episode {event.episode_index}, {counted(event.frames, 'frame')}."
        case Committed():
            return f"Discarded take {event.take} ({event.reason}), {counted(event.frames, 'frame')}."
        case Notice():
            label = "" if event.event == "info" else f"{event.event.capitalize()}: "
            subject = f"{event.stream}: " if event.stream and event.stream not in event.message else ""
            return label + subject + event.message
        case Undone(verdict="kept"):
            return f"Take {event.take} is now kept, as episode {event.episode_index}."
        case Undone():
            return f"Take {event.take} is now discarded ({event.reason})."
        case TaskChosen():
            return f"Task {event.number}, from the next take: {event.task}"
        case Finished():
            return _summary(event)


def _summary(run: Finished) -> str:
    def listed(counts: dict[str, int]) -> str:
        return ", ".join(f"{n} {name.removesuffix('s' * (n == 1)).replace('_', ' ')}" for name, n in counts.items())

    parts = [f"Finished: {run.kept} kept, {run.discarded} discarded{f' ({listed(run.reasons)})' * bool(run.reasons)}."]
    if run.takes_per_hour is not None:
        parts.append(f"{run.minutes:.1f} min recorded, {run.takes_per_hour:.0f} takes an hour.")
        problems = "; ".join(f"{stream}: {listed(counts)}" for stream, counts in run.problems.items())
        parts.append(f"Stream problems: {problems or 'none'}.")
    if run.take_problems:
        found = Counter(problem.rstrip(".") for problems in run.take_problems.values() for problem in problems)
        named = [f"{problem} ({counted(n, 'take')})" for problem, n in found.most_common(_PROBLEMS_NAMED)]
        named += ["`recorder check` lists the rest"] * (len(found) > _PROBLEMS_NAMED)
        parts.append(f"Problems in {counted(len(run.take_problems), 'kept take')}: {'; '.join(named)}.")
    return " ".join([*parts, f"{run.root} has {counted(run.episodes, 'episode')}."])


@dataclass(frozen=True)
class LinePresenter(Presenter):
    line: Callable[[Event, float], str]
    encoding: str

    def event(self, event: Event, unix_time: float) -> bytes:
        return f"{self.line(event, unix_time)}\n".encode(self.encoding, "backslashreplace")
