"""LeRobot's language column. Each row repeats the episode's whole list of messages."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.read.dataset import Episode
from recorder.meta.labels import Span, spans_within

LANGUAGE = "language_persistent"
_MESSAGE = pa.struct(
    [
        pa.field("role", pa.string(), nullable=False),
        ("content", pa.string()),
        ("style", pa.string()),
        pa.field("timestamp", pa.float32(), nullable=False),
        ("camera", pa.string()),
        ("tool_calls", pa.list_(pa.string())),
    ]
)


def language_column(copy: EpisodeCopy, subtasks: Sequence[Span] = ()) -> pa.Array:
    """The source's messages, timed from the first kept row. `subtasks`, if any, replace the source's subtasks."""
    fps, messages = copy.fps, _stored_messages(copy)
    if subtasks:
        messages = [message for message in messages if message["style"] != "subtask"]
        starts = {span.start: span.name for span in subtasks}  # LeRobot refuses two with the same time
        fixed = {"role": "assistant", "style": "subtask"}
        messages += [fixed | {"content": name, "timestamp": row / fps} for row, name in starts.items()]
    return pa.array([messages], pa.list_(_MESSAGE)).take(np.zeros(len(copy.rows), int))


def language_subtasks(episode: Episode) -> list[Span]:
    """The subtasks in the language column. Each lasts until the next begins."""
    if LANGUAGE not in episode.dataset.features:
        return []
    messages = (m for m in _stored_messages(EpisodeCopy.of(episode)) if m["style"] == "subtask" and m["content"])
    starts = {max(0, round(each["timestamp"] * episode.dataset.fps)): each["content"] for each in messages}
    edges = pairwise([*sorted(starts), len(episode)])
    return spans_within((Span(start=start, end=end, name=starts[start]) for start, end in edges), range(len(episode)))


def _stored_messages(copy: EpisodeCopy) -> list[dict[str, Any]]:
    table, fps = copy.episode.table([LANGUAGE]), copy.episode.dataset.fps
    messages = (table[LANGUAGE][0].as_py() if table.column_names and len(table) else None) or []
    if copy.is_whole:
        return list(messages)
    # Of the messages of one kind that fall on one new row, the latest applies. So does the last before a cut.
    timed = [(round(message["timestamp"] * fps), message) for message in messages]
    latest: dict[object, int] = {}
    for row, message in sorted(timed, key=lambda each: each[0]):
        latest[bisect_left(copy.rows, row), message["style"], message["role"]] = row
    return [
        message | {"timestamp": new / copy.fps}
        for row, message in timed
        if (new := bisect_left(copy.rows, row)) < len(copy.rows)
        and row == latest[new, message["style"], message["role"]]
    ]
