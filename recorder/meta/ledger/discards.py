"""The list of discarded takes. It holds only digests, so it can be published with the dataset.

It stops a merge or a push with an older copy from bringing a discarded take back.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from pydantic import AwareDatetime, BaseModel, TypeAdapter, ValidationError

from recorder.errors import DatasetError
from recorder.meta.ledger.content import Content
from recorder.meta.ledger.records import NEVER, Record

DISCARDS = Path("meta/recorder/discards.json")


class Discard(BaseModel):
    rows: str  # as in `Content`
    at: AwareDatetime
    earlier_rows: list[str] = []  # as in `Record`


_DISCARDS = TypeAdapter(dict[str, Discard])  # by the digest of the take's id


def id_digest(record: Record) -> str:
    return hashlib.sha256(record.id.encode()).hexdigest()[:16]


def read_discards(root: Path) -> dict[str, Discard]:
    try:
        return _DISCARDS.validate_json((root / DISCARDS).read_bytes()) if (root / DISCARDS).is_file() else {}
    except ValidationError:
        raise DatasetError(
            f"{root / DISCARDS} is damaged. Put back a good copy, or delete it. "
            "Without it, a merge with an older copy of this dataset may keep takes that were discarded."
        ) from None


def discards_bytes(earlier: Iterable[Mapping[str, Discard]], records: Iterable[Record]) -> bytes:
    """Merges the `earlier` lists and applies these records' verdicts. Empty if no take is discarded."""
    found = dict(sorted((pair for each in earlier for pair in each.items()), key=lambda pair: pair[1].at))
    for record in records:
        if record.reason is None:
            found.pop(id_digest(record), None)
        elif id_digest(record) not in found or "verdict" in record.edited:
            rows = record.content.rows if record.content else ""
            at = record.edited.get("verdict", NEVER)
            found[id_digest(record)] = Discard(rows=rows, at=at, earlier_rows=record.earlier_rows)
    return _DISCARDS.dump_json(found, exclude_defaults=True) if found else b""


def later_discard(discards: Mapping[str, Discard], record: Record, content: Content | None) -> Discard | None:
    """The take's discard, unless the record has a later verdict."""
    found = discards.get(id_digest(record))
    if found is None or found.at < record.edited.get("verdict", NEVER):
        return None
    is_same = ({found.rows, *found.earlier_rows} - {""}) & {content and content.rows, *record.earlier_rows}
    return found if record.has_own_id or is_same else None
