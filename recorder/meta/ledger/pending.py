"""Verdicts that a person has given and no edit has applied yet. They count wherever episodes are chosen."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import BaseModel, StringConstraints, TypeAdapter, ValidationError

from recorder.errors import DatasetError
from recorder.meta.ledger.records import Record

PENDING = Path("meta/recorder/pending.json")  # the review page's list
Reason = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=1, max_length=100)]
Moves = dict[str, Reason | None]  # by id: the reason to discard it, or None to restore it
MOVES = TypeAdapter(Moves)


def reason_for_earlier_parts(reason: str | None, success: bool | None) -> str | None:
    """For a take that was split at its length limit. The operator discards all of it, and a fault only one part."""
    return reason if reason in ("operator", "redo") else "failure" if success is False else None


class Amendment(BaseModel):
    """An operator's undo of a take whose journal may be gone. It is stored as a JSON file beside the journals."""

    take: str
    reason: str | None
    success: bool | None
    in_place: bool
    earlier_parts: list[str] = []  # of a split take; one file holds them all, so that a crash cannot divide the verdict

    def by_part(self) -> list[Amendment]:
        """One amendment for each part, oldest first. Only the last part ends in a success."""
        reason, success = reason_for_earlier_parts(self.reason, self.success), False if self.success is False else None
        earlier = [
            Amendment(take=t, reason=reason, success=success, in_place=self.in_place) for t in self.earlier_parts
        ]
        return [*earlier, self.model_copy(update={"earlier_parts": []})]

    def without(self, takes: Collection[str]) -> Amendment | None:
        """None if no part is left."""
        left = [part for part in self.by_part() if part.take not in takes]
        return left[-1].model_copy(update={"earlier_parts": [part.take for part in left[:-1]]}) if left else None

    def reason_for(self, record: Record) -> str | None:
        return "outage" if record.reason == "outage" else self.reason  # the operator may have missed the outage


class PendingVerdict(NamedTuple):
    record: Record  # with the verdict applied
    file: Path


def read_amendment(path: Path) -> Amendment | None:
    """None if the file was just applied, or is damaged, which recovery reports."""
    with suppress(FileNotFoundError, ValidationError):
        return Amendment.model_validate_json(path.read_bytes())
    return None


def read_moves(path: Path) -> Moves:
    try:
        return MOVES.validate_json(path.read_text("utf-8-sig", "replace"))
    except FileNotFoundError:
        return {}
    except ValidationError:
        raise DatasetError(
            f"{path} is damaged. It lists discards from the review page: correct it, or delete it and make them again."
        ) from None


def waiting_verdicts(records: Iterable[Record], pending: Path, amendments: Iterable[Path]) -> dict[str, PendingVerdict]:
    """Keyed by id. The review page's verdict wins over an undo, because the page cannot edit during a recording."""
    stored, found = {record.id: record for record in records}, dict[str, PendingVerdict]()
    for path in amendments:
        with suppress(FileNotFoundError, ValidationError):  # just applied, or damaged, which recovery reports
            for undo in Amendment.model_validate_json(path.read_bytes()).by_part():
                if record := stored.get(undo.take):
                    labels = record.labels.model_copy(update={"success": undo.success})
                    changes = {"reason": undo.reason_for(record), "labels": labels}
                    found[undo.take] = PendingVerdict(record.amended(changes, _written(path)), path)
    for name, reason in read_moves(pending).items():
        if name in stored and (reason is None) != (stored[name].reason is None):
            record = found[name].record if name in found else stored[name]
            with suppress(FileNotFoundError):
                found[name] = PendingVerdict(record.amended({"reason": reason}, _written(pending)), pending)
    return {name: waiting for name, waiting in found.items() if waiting.record != stored[name]}


def _written(path: Path) -> datetime:
    return datetime.fromtimestamp(path.stat().st_mtime, timezone.utc)
