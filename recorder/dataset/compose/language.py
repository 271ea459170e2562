"""LeRobot's language column, which repeats an episode's whole list of sayings on each of its frames."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from recorder.dataset.compose.parts import EpisodeCopy
from recorder.dataset.read.dataset import Episode
from recorder.meta.labels import Span, spans_within

LANGUAGE = "language_persistent"
_SAYING = pa.struct(
    [
        pa.field("role", pa.string(), nullable=False),
        ("content", pa.string()),
        ("style", pa.string()),
        pa.field("timestamp", pa.float32(), nullable=False),
        ("camera", pa.string()),
        ("tool_calls", pa.list_(pa.string())),
    ]
)


def language_column(part: EpisodeCopy, subtasks: Sequence[Span] = ()) -> pa.Array:
    """What the source says, timed from the first kept row. Any `subtasks` replace its own."""
    fps, sayings = part.episode.dataset.fps, _own(part)
    if subtasks:
        sayings = [saying for saying in sayings if saying["style"] != "subtask"]
        begun = {span.start: span.name for span in subtasks}  # LeRobot refuses two at one time
        said = {"role": "assistant", "style": "subtask"}
        sayings += [said | {"content": name, "timestamp": row / fps} for row, name in begun.items()]
    return pa.array([sayings], pa.list_(_SAYING)).take(np.zeros(len(part.rows), int))


def said_subtasks(episode: Episode) -> list[Span]:
    """Each lasts until the next one begins."""
    if LANGUAGE not in episode.dataset.features:
        return []
    sayings = (each for each in _own(EpisodeCopy.of(episode)) if each["style"] == "subtask" and each["content"])
    begun = {max(0, round(each["timestamp"] * episode.dataset.fps)): each["content"] for each in sayings}
    edges = pairwise([*sorted(begun), len(episode)])
    return spans_within((Span(start=start, end=end, name=begun[start]) for start, end in edges), range(len(episode)))


def _own(part: EpisodeCopy) -> list[dict[str, Any]]:
    table, fps = part.episode.table([LANGUAGE]), part.episode.dataset.fps
    sayings = (table[LANGUAGE][0].as_py() if table.column_names and len(table) else None) or []
    if part.is_whole:
        return list(sayings)
    timed = [(round(saying["timestamp"] * fps) - part.rows.start, saying) for saying in sayings]
    at_start: dict[object, int] = {}  # of what was said before the cut, the last of each kind still holds
    for row, saying in sorted(timed, key=lambda each: each[0]):
        if row <= 0:
            at_start[saying["style"], saying["role"]] = row
    return [
        saying | {"timestamp": max(0, row) / fps}
        for row, saying in timed
        if 0 < row < len(part.rows) or row == at_start.get((saying["style"], saying["role"]))
    ]
