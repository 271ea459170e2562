"""Discards and restores that wait to be applied together. No reader looks at their file, and no push takes it."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pydantic import StringConstraints, TypeAdapter, ValidationError

from recorder.errors import DatasetError
from recorder.review.library import Snapshot
from recorder.writers.plan import Plan

PENDING = Path("meta/recorder/pending.json")

Reason = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=1, max_length=100)]
Moves = dict[str, Reason | None]  # by id: the reason to discard it, or None to restore it

_MOVES = TypeAdapter(Moves)


def still_due(snapshot: Snapshot, moves: Moves) -> Moves:
    """Without those that have come about meanwhile."""
    known = snapshot.episodes
    return {name: why for name, why in moves.items() if name in known and (why is None) != (known[name].reason is None)}


def read_pending(snapshot: Snapshot) -> Moves:
    path = snapshot.dataset.file(PENDING)
    try:
        return still_due(snapshot, _MOVES.validate_json(path.read_bytes()))
    except FileNotFoundError:
        return {}
    except ValidationError:
        raise DatasetError(f"{path} is damaged. Delete it: it holds only discards that were not yet applied.") from None


def stage_pending(plan: Plan, root: Path, moves: Moves) -> None:
    if moves:
        plan.write(root / PENDING, _MOVES.dump_json(moves))
    else:
        plan.delete(root / PENDING)
