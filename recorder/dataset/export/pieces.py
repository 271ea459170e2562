"""Cuts spans out of an export's episodes, and splits takes into pieces.

The rows before and after a cut become two episodes. Trainers read an action chunk from consecutive rows of one
episode, so joining them would teach a jump.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from itertools import pairwise

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.compose.language import language_subtasks
from recorder.dataset.export.frame_options import Cut, FrameOptions
from recorder.dataset.export.trim import excerpt_of, keep_rows
from recorder.dataset.query.outcomes import INTERVENTION
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import InputError
from recorder.meta.format.arrays import runs
from recorder.meta.format.schema import stale_columns
from recorder.meta.format.subtask_entries import subtasks_of
from recorder.meta.labels import Span
from recorder.text import Tell, counted


def cut_and_split(
    copies: Sequence[EpisodeCopy], sources: Sequence[Dataset], options: FrameOptions, tell: Tell
) -> list[EpisodeCopy]:
    """Times and labels refer to the source's episodes, whatever has been trimmed off the copies."""
    if not options.cut and not options.split_at:
        return list(copies)
    cuts, result, unmarked, short = _cuts_by_id(options.cut, copies, sources), list[EpisodeCopy](), 0, 0
    for copy in copies:
        episode = copy.episode
        marks = [span for kind in options.split_at for span in _marks(copy, kind)]
        unmarked += not marks
        removed = [_rows(cut, episode) for cut in (*cuts[None], *cuts[copy.record.id])]
        spans = [span for span in _spans(len(episode), marks, removed) if _shared(span, copy.rows)]
        if not spans:
            raise InputError(f"--cut leaves no row of {_name(episode)}. Cut less, or leave that episode out.")
        kept = [
            span for span in spans if len(_shared(span, copy.rows)) >= options.shortest * episode.dataset.fps - 1e-6
        ]
        short += len(spans) - len(kept)
        if len(spans) > 1:
            pieces = list(_pieces(copy, kept, spans[-1]))
        elif pieces := [copy] if kept else []:
            keep_rows(copy, _shared(spans[0], copy.rows))
        for piece in pieces if options.subtask_as_task else ():
            _name_after_subtask(piece)
        result += pieces
    if options.split_at and unmarked == len(copies):
        how = "`recorder annotate` or `recorder review`" if "subtasks" in options.split_at else "`recorder review`"
        raise InputError(f"No episode has {' or '.join(options.split_at)} to split at. Mark them with {how}.")
    if not result:
        raise InputError(f"No piece lasts {options.shortest:g} s. Give a smaller --shortest.")
    if short:
        tell(f"Leaving out {counted(short, 'piece')} of under {options.shortest:g} s.")
    gone = sum(len(copy.episode) for copy in copies) - sum(len(copy.rows) for copy in result)
    if gone:
        tell(f"Leaving out {counted(gone, 'row')} in all.")
    if len(result) != len(copies):
        tell(f"Making {counted(len(result), 'episode')} out of {len(copies)}.")
    return result


def _cuts_by_id(
    cuts: Sequence[Cut], copies: Sequence[EpisodeCopy], sources: Sequence[Dataset]
) -> dict[str | None, list[Cut]]:
    found: dict[str | None, list[Cut]] = defaultdict(list)
    ids = {copy.record.id.lower(): copy.record.id for copy in copies}
    for cut in cuts:
        name = None if cut.episode is None else str(cut.episode).strip().lower()
        if name is not None and len(sources) == 1:
            name = sources[0].find(name).id.lower()
        if name is not None and name not in ids:
            hint = " In a merge, name it by its id." if len(sources) > 1 else ""
            raise InputError(f"--cut names the episode {cut.episode}, which is not among those to write.{hint}")
        found[name and ids[name]].append(cut)
    return found


def _rows(cut: Cut, episode: Episode) -> range:
    """The rows whose times are nearest to the cut's."""
    length = len(episode)

    def row(seconds: float | None, default: int) -> int:
        if seconds is None:
            return default
        return round(min(max(0, seconds * episode.dataset.fps + (length if seconds < 0 else 0)), length))

    rows = range(row(cut.start_s, 0), row(cut.end_s, length))
    is_backwards = cut.start_s is not None and cut.end_s is not None and 0 <= cut.end_s <= cut.start_s
    if not rows and (cut.episode is not None or is_backwards):
        span = ":".join("" if seconds is None else f"{seconds:g}" for seconds in cut[1:])
        raise InputError(f"--cut {span} covers no row of {_name(episode)}, which lasts {episode.seconds:.2f} s.")
    return rows


def _marks(copy: EpisodeCopy, kind: str) -> list[Span]:
    """Our labels, or else what another tool stored."""
    episode = copy.episode
    if kind == "subtasks":
        return subtasks_of(episode.labels, copy.extra, len(episode)) or language_subtasks(episode)
    feature = episode.dataset.features.get(INTERVENTION)
    if episode.labels.interventions or not (feature and feature.is_numeric and feature.shape == (1,)):
        return episode.labels.interventions
    return [Span(start=start, end=end) for start, end in runs(episode[INTERVENTION] > 0)]


def _spans(length: int, marks: Sequence[Span], removed: Sequence[range]) -> list[range]:
    """Rows between two marks are a piece too, so that splitting loses none."""
    edges = {0, length, *(min(row, length) for span in marks for row in (span.start, span.end))}
    edges.update(row for rows in removed if rows for row in (rows.start, rows.stop))
    return [range(a, b) for a, b in pairwise(sorted(edges)) if not any(a in rows for rows in removed)]


def _shared(span: range, rows: Sequence[int]) -> range:
    return range(max(span.start, rows[0]), min(span.stop, rows[-1] + 1))


def _pieces(copy: EpisodeCopy, spans: Sequence[range], last: range) -> Iterator[EpisodeCopy]:
    episode, now = copy.episode, datetime.now(timezone.utc)
    excerpt = excerpt_of(episode)

    def in_take(rows: range) -> tuple[int, int]:
        start, end = (round(1000 * (excerpt.start_s + row / episode.dataset.fps)) for row in (rows.start, rows.stop))
        return start, end

    others = [span for span in excerpt.pieces if excerpt.piece_id(span) != episode.id]
    excerpt = excerpt.model_copy(update={"pieces": tuple(sorted([*others, *map(in_take, spans)])), "split_at": now})
    for span in spans:
        record = copy.record.model_copy(update={"id": excerpt.piece_id(in_take(span))})
        piece = replace(copy, record=record, extra=dict(copy.extra), columns={}, deferred=[], ends_take=span == last)
        keep_rows(piece, _shared(span, copy.rows), excerpt)
        if episode.reason is not None:  # it was included, which must outlast the take's discard
            record.edited = record.edited | {"verdict": now}
        if not piece.ends_take and record.labels.success:  # the task is not done by the end of this piece
            record.labels.success = None
        record.health = {name: health.model_copy() for name, health in record.health.items()}
        for stream, key in stale_columns(episode.dataset.features).items():
            if stream in record.health:
                record.health[stream].stale_rows = int(episode[key][list(piece.rows_of(key))].sum())
        yield piece


def _name_after_subtask(piece: EpisodeCopy) -> None:
    names = [span.name.strip() for span in _marks(piece, "subtasks") if span.start <= piece.rows.start < span.end]
    if names and names[-1]:
        piece.task, piece.record = names[-1], piece.record.amended({}, also="task")


def _name(episode: Episode) -> str:
    return f"episode {episode.index} of {episode.dataset.root}"
