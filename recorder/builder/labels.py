"""Converts the operator's marks, which have times, to an episode's labels, which have row numbers."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

from recorder.journal.records import Mark
from recorder.meta.labels import Labels, Span


def labels_of(marks: Sequence[Mark], row_times_ns: Sequence[int]) -> Labels:
    """A span starts at the first row captured after its key press. A span without rows is left out."""
    rows = len(row_times_ns)
    subtasks = [mark for mark in marks if mark.kind == "subtask"]
    starts = [bisect_left(row_times_ns, mark.at_ns) for mark in subtasks]
    named = [
        Span(start=a, end=b, name=mark.name) for mark, (a, b) in zip(subtasks, pairwise([*starts, rows]), strict=True)
    ]
    edges = [bisect_left(row_times_ns, mark.at_ns) for mark in marks if mark.kind == "intervention"]
    helped = [Span(start=a, end=b) for a, b in zip(edges[::2], [*edges[1::2], rows], strict=False)]
    return Labels(
        success=next((mark.success for mark in marks if mark.kind == "verdict"), None),
        subtasks=[span for span in named if span.start < span.end],
        interventions=[span for span in helped if span.start < span.end],
    )
