"""The page's discards and restores that wait to be applied together."""

from __future__ import annotations

from recorder.meta.ledger.pending import PENDING, Moves, read_moves
from recorder.web.review.dataset_cache import DatasetVersion


def still_due(snapshot: DatasetVersion, moves: Moves) -> Moves:
    """Without those that have come about meanwhile."""
    known = snapshot.episodes
    return {name: why for name, why in moves.items() if name in known and (why is None) != (known[name].reason is None)}


def read_pending(snapshot: DatasetVersion) -> Moves:
    return still_due(snapshot, read_moves(snapshot.dataset.file(PENDING)))
