"""A record for every episode of a dataset, whether or not the ledger knows it."""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress

from pydantic import ValidationError

from recorder.meta.collection import CollectionInfo
from recorder.meta.layout import Entry, Layout
from recorder.meta.ledger import Record


def reconcile(layout: Layout, entries: list[Entry], ledger: dict[int, Record], all_discarded: bool) -> list[Record]:
    """The list of flags in `info.json` wins while it exists, since people and other tools edit it."""
    listed = layout.info.discarded_episode_indices  # None once LeRobot has erased it
    flagged, records, unknown = set(listed or ()), list[Record](), _unknown_record(layout)
    ids = set()
    in_step = True  # after one episode that is not as the ledger has it, the numbers may all have moved
    for entry in entries:
        known = ledger.get(entry.index)
        in_step = in_step and (known is None or known.length == entry.length)
        if known and in_step:
            record = known.model_copy()
        else:
            place = {"id": _derived_id(layout, entry), "episode_index": entry.index, "length": entry.length}
            record = unknown.model_copy(update=place)
        if record.id in ids:  # edits go by id, and would take one episode for the other
            record.id = _derived_id(layout, entry, len(records))
        ids.add(record.id)
        if all_discarded or listed is not None:
            record.reason = (record.reason or "flagged") if all_discarded or entry.index in flagged else None
        records.append(record)
    return records


def _unknown_record(layout: Layout) -> Record:
    """What `info.json` says of all episodes that another tool wrote."""
    info, record = layout.info, Record(id="")
    given = info.data_collection_info if isinstance(info.data_collection_info, dict) else {}
    with suppress(ValidationError):
        record.collection = CollectionInfo.from_info(given)
    record.script_config = info.script_config if isinstance(info.script_config, dict) else {}
    return record


def _derived_id(layout: Layout, entry: Entry, *more: int) -> str:
    """The same at every reading, until an edit writes it down."""
    path = layout.root / entry.data
    facts = [entry.index, entry.length, entry.tasks, path.stat().st_size if path.exists() else 0, *more]
    return "e" + hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:12]
