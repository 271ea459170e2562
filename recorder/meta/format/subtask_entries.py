"""Subtasks as trainers read them from the list of episodes: SARM's columns in v3.0, GR00T's `sub_tasks` in v2."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import mean
from typing import Any

import pyarrow as pa

from recorder.meta.format.info import json_bytes
from recorder.meta.labels import Labels, Span, spans_within

Extra = Mapping[str, Any]  # an episode's non-standard values in the episode list

GROOT = "sub_tasks"
PROPORTIONS = {head: Path(f"meta/temporal_proportions_{head}.json") for head in ("sparse", "dense")}
_KINDS = {"names": pa.string(), "start_frames": pa.int64(), "end_frames": pa.int64()}
_KINDS |= {"start_times": pa.float64(), "end_times": pa.float64()}
SARM_COLUMNS = {f"{head}_subtask_{name}": pa.list_(kind) for head in PROPORTIONS for name, kind in _KINDS.items()}
IS_SUBTASK_ENTRY = re.compile(rf"{GROOT}|(sparse_|dense_)?subtask_({'|'.join(_KINDS)})").fullmatch


def listed_subtasks(extra: Extra, length: int, head: str = "sparse") -> list[Span]:
    """The subtasks in an episode's list entry, in SARM's or GR00T's form. Unreadable ones are ignored."""
    for prefix in (f"{head}_", "sparse_", "", None, "dense_") if extra else ():
        with suppress(KeyError, TypeError, ValueError):
            if prefix is None:
                found = [(each["text"], each["start"], each["end"]) for each in extra[GROOT]]
            else:
                names, starts, ends = (extra[f"{prefix}subtask_{name}"] for name in list(_KINDS)[:3])
                found = list(zip(names, starts, (end + 1 for end in ends), strict=True))
            if spans := spans_within((Span(name=name, start=a, end=b) for name, a, b in found), range(length)):
                return spans
    return []


def marks_of(labels: Labels, extra: Extra, length: int) -> list[Span]:
    """Subtasks that another tool listed may be a person's work, so they count as marks."""
    if labels.subtasks:
        return spans_within(labels.subtasks, range(length))
    spans = listed_subtasks(extra, length)
    return [] if spans == labels.subtasks_in_force else spans


def subtasks_of(labels: Labels, extra: Extra, length: int) -> list[Span]:
    """The subtasks in force, including any that another tool listed."""
    return marks_of(labels, extra, length) or labels.subtasks_in_force


def with_subtasks(
    extra: Extra, length: int, spans: Sequence[Span], rows: Sequence[int], version: str, fps: float
) -> dict[str, Any]:
    """`extra` with these subtasks, for an episode that is cut to `rows`. `spans` count places in `rows`."""
    spans, dense = spans_within(spans, range(len(rows))), listed_subtasks(extra, length, "dense")
    is_there = ("sparse_subtask_names" if version == "v3.0" else GROOT) in extra
    if is_there and len(rows) == length and spans == listed_subtasks(extra, length):
        return dict(extra)
    # We write both of SARM's heads alike, so a dense head that differs came from another tool.
    heads = {"sparse": spans, "dense": spans if dense == listed_subtasks(extra, length) else spans_within(dense, rows)}
    entries = {name: value for name, value in extra.items() if not IS_SUBTASK_ENTRY(name)}
    if version != "v3.0":
        entries |= {GROOT: [{"start": s.start, "end": s.end, "text": s.name} for s in spans]} if spans else {}
        heads = {head: subtasks for head, subtasks in heads.items() if subtasks != spans}
    for head, subtasks in heads.items():
        starts, ends = [span.start for span in subtasks], [span.end - 1 for span in subtasks]
        values = [span.name for span in subtasks], starts, ends, [n / fps for n in starts], [n / fps for n in ends]
        entries |= {f"{head}_subtask_{name}": each for name, each in zip(_KINDS, values, strict=True) if subtasks}
    return entries


def proportion_files(episodes: Sequence[tuple[Extra, int]]) -> Iterator[tuple[Path, bytes | None]]:
    """SARM's files of each subtask's mean share of an episode, in stage order. None means: delete that file."""
    for head, path in PROPORTIONS.items():
        shares: dict[str, float] = defaultdict(float)
        positions = defaultdict(list)
        for extra, length in episodes:
            has_head = f"{head}_subtask_names" in extra or (head == "sparse" and "subtask_names" in extra)
            spans = listed_subtasks(extra, length, head) if has_head else []
            covered = sum(span.end - span.start for span in spans)
            for position, span in enumerate(spans):
                shares[span.name] += (span.end - span.start) / covered
                positions[span.name].append(position)
        total, order = sum(shares.values()), sorted(shares, key=lambda name: mean(positions[name]))
        yield path, json_bytes({name: shares[name] / total for name in order}) if order else None
