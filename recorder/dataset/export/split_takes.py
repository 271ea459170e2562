"""Chooses between a take and its pieces, where a merge finds both, so that no row is doubled or lost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.export.trim import excerpt_of
from recorder.dataset.read.dataset import Dataset
from recorder.meta.labels import spans_within
from recorder.meta.ledger.content import Content
from recorder.meta.ledger.discards import Discard, id_digest, later_discard, read_discards
from recorder.meta.ledger.excerpt import Excerpt
from recorder.meta.ledger.records import NEVER, Record
from recorder.text import Tell, counted

_Discards = Mapping[str, Discard]


def without_overlaps(takes: Sequence[EpisodeCopy], sources: Sequence[Dataset], tell: Tell) -> list[EpisodeCopy]:
    """The latest split wins if none of its pieces is missing. It takes over what was set on the whole take since."""
    split = {copy.record.take for copy in takes if copy.record.is_piece}
    groups: dict[tuple[str, str], list[EpisodeCopy]] = defaultdict(list)
    for copy in (copy for copy in takes if copy.record.take in split):
        groups[copy.record.take, excerpt_of(copy.episode).rows].append(copy)
    lists = (read_discards(source.root) for source in sources if split)
    discards = dict(sorted((pair for each in lists for pair in each.items()), key=lambda pair: pair[1].at))
    dropped = [copy for group in groups.values() for copy in _superseded(group, discards)]
    if wholes := [copy.record.id for copy in dropped if not copy.record.is_piece]:
        tell(f"Using the pieces of {counted(len(wholes), 'take')} in place of the whole, such as {wholes[0]}.")
    if pieces := [copy.record.id for copy in dropped if copy.record.is_piece]:
        tell(
            f"Leaving out {counted(len(pieces), 'piece')}, such as {pieces[0]}: "
            "a later split or a more complete copy of the take covers those rows."
        )
    gone = set(map(id, dropped))
    return [copy for copy in takes if id(copy) not in gone]


def _superseded(group: Sequence[EpisodeCopy], discards: _Discards) -> list[EpisodeCopy]:
    excerpts = {id(copy): excerpt_of(copy.episode) for copy in group}
    present = {span for c in group for e in [excerpts[id(c)]] for span in e.pieces if e.piece_id(span) == c.record.id}

    def is_complete(excerpt: Excerpt) -> bool:
        """A piece that was discarded, or split again, is not missing."""
        return all(
            any(span[0] <= start and end <= span[1] for start, end in present)
            or id_digest(Record(id=excerpt.piece_id(span))) in discards
            for span in excerpt.pieces
            if span not in present
        )

    def overlap(one: EpisodeCopy, two: EpisodeCopy) -> bool:
        if excerpts[id(one)].split_at == excerpts[id(two)].split_at:
            return False
        starts, pair = [excerpts[id(each)].start_s for each in (one, two)], (one.episode, two.episode)
        # At a lower rate, the last row reaches past the piece's end. So this compares the rows' own times.
        lasts = [start + (len(each) - 1) / each.dataset.fps for start, each in zip(starts, pair, strict=True)]
        return max(starts) <= min(lasts) + 1e-6

    kept, dropped = list[EpisodeCopy](), list[EpisodeCopy]()
    ranks = {key: (is_complete(excerpt), excerpt.split_at or NEVER) for key, excerpt in excerpts.items()}
    for copy in sorted(group, key=lambda copy: ranks[id(copy)], reverse=True):
        (dropped if any(overlap(copy, other) for other in kept) else kept).append(copy)
    for piece in (copy for copy in kept if copy.record.is_piece):
        for whole in (copy for copy in dropped if not copy.record.is_piece):
            _follow(piece, whole)
        excerpt = excerpts[id(piece)]
        take = piece.record.model_copy(update={"id": excerpt.take})
        if take.reason is None and (discard := later_discard(discards, take, Content(rows=excerpt.rows))):
            piece.record = piece.record.amended({"reason": "operator"}, discard.at)
    return dropped


def _follow(piece: EpisodeCopy, whole: EpisodeCopy) -> None:
    record, excerpt = piece.record, excerpt_of(piece.episode)
    later = {name: at for name, at in whole.record.edited.items() if at > record.edited.get(name, NEVER)}
    later.pop("rows", None)
    seconds = np.arange(len(piece.episode)) / piece.episode.dataset.fps + excerpt.start_s
    rows = ((seconds - excerpt_of(whole.episode).start_s) * whole.episode.dataset.fps).round().astype(int).tolist()
    labels, theirs = record.labels.model_copy(), whole.record.labels
    for name in later.keys() & {"subtasks", "interventions"}:
        setattr(labels, name, spans_within(getattr(theirs, name), rows))
    if "note" in later:
        labels.note = theirs.note
    if "success" in later:
        is_last = record.id == excerpt.piece_id(max(excerpt.pieces))
        labels.success = theirs.success if is_last or not theirs.success else None
    if "task" in later and (task := whole.task or whole.episode.task) != piece.episode.task:
        piece.task = task
    if "verdict" in later:
        record.reason = whole.record.reason
    record.labels, record.edited = labels, record.edited | later
    piece.episode = replace(piece.episode, record=record.model_copy())
