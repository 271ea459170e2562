"""What the sources said of each take when it was last gathered. It tells a source's change from an edit made here."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from pathlib import Path

from pydantic import AwareDatetime, BaseModel, ValidationError
from pydantic_core import to_json

from recorder.dataset.read.dataset import Episode
from recorder.errors import DatasetError
from recorder.meta.labels import Labels
from recorder.meta.ledger.records import NEVER
from recorder.text import canonical
from recorder.writers.workspace.plan import Plan

GATHERED = Path("meta/recorder/gathered.jsonl")
FOLLOWED = ("verdict", "task", *Labels.model_fields)


class Said(BaseModel):
    """A verdict, a task or a label."""

    digest: str = ""  # empty if it is blank, or the take is kept
    at: AwareDatetime = NEVER
    is_waiting: bool = False  # it was not applied yet, and may be withdrawn without a date


class SeenTake(BaseModel):
    id: str  # in the gathered dataset
    keys: list[str] = []  # what the sources' copies are recognised by
    length: int = 0  # this and `rows` are the source's, from before any reshaping
    rows: str = ""
    thumbnail: str = ""  # only for another tool's take, which has no id
    said: dict[str, Said] = {}


def digest_of(value: object) -> str:
    return hashlib.sha256(to_json(value)).hexdigest()[:16]


def said_of(episode: Episode, is_waiting: bool = False) -> dict[str, Said]:
    """Leaves out what was never set."""
    values = episode.labels.model_dump(exclude_defaults=True) | {
        "verdict": episode.reason,
        "task": canonical(episode.task),
    }
    edited = episode.record.edited
    return {
        name: Said(
            digest="" if values.get(name) is None else digest_of(values[name]),
            at=edited.get(name, NEVER),
            is_waiting=is_waiting and name in ("verdict", "success"),
        )
        for name in FOLLOWED
        if values.get(name) is not None or name in edited
    }


def read_seen(path: Path) -> dict[str, SeenTake]:
    """By id. A later line replaces an earlier one."""
    found = {}
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else (), 1):
        try:
            if line.strip():
                take = SeenTake.model_validate_json(line)
                found[take.id] = take
        except ValidationError:
            raise DatasetError(f"{path}, line {number} is damaged. Fix or remove that line.") from None
    return found


def stage_seen(plan: Plan, root: Path, takes: Iterable[SeenTake]) -> None:
    if lines := b"".join(take.model_dump_json(exclude_defaults=True).encode() + b"\n" for take in takes):
        plan.append(root / GATHERED, lines)
