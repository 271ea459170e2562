"""The page's discards and restores that wait to be applied together."""

from __future__ import annotations

from recorder.meta.waiting import PENDING, Moves, read_moves
from recorder.review.library import Snapshot


def still_due(snapshot: Snapshot, moves: Moves) -> Moves:
    """Without those that have come about meanwhile."""
    known = snapshot.episodes
    return {name: why for name, why in moves.items() if name in known and (why is None) != (known[name].reason is None)}


def read_pending(snapshot: Snapshot) -> Moves:
    return still_due(snapshot, read_moves(snapshot.dataset.file(PENDING)))
