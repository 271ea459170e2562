"""Gives every episode of a dataset a record, whether or not the ledger knows it."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from itertools import count

from pydantic import ValidationError

from recorder.meta.collection import CollectionInfo
from recorder.meta.format.info import DISCARDED, INFO
from recorder.meta.format.layouts.base import Entry, Layout
from recorder.meta.format.subtask_entries import IS_SUBTASK_ENTRY, listed_subtasks
from recorder.meta.ledger.content import Content
from recorder.meta.ledger.matching import Matching
from recorder.meta.ledger.records import LEDGER, Record, readable_records


@dataclass
class Reconciled:
    entries: list[Entry] = field(default_factory=list)  # without our subtasks, if another tool cut the rows
    records: list[Record] = field(default_factory=list)  # one for each entry
    unmatched: list[Record] = field(default_factory=list)  # records whose episode is gone or has lost rows
    videos: set[str] = field(default_factory=set)  # the signatures of all videos that the ledger knows
    moved: bool = False  # an episode number now stands for other rows than in the ledger


def reconcile(
    layout: Layout, entries: Sequence[Entry], ledger: Mapping[int, Record], all_discarded: bool
) -> Reconciled:
    """If the discard flags in `info.json` differ from the ledger, `info.json` wins: people and other tools edit it."""
    matching, unknown = Matching(layout, entries, ledger), _unknown_record(layout, ledger)
    result = Reconciled(unmatched=list(matching.unmatched.values()))
    result.videos = {each for record in ledger.values() if record.content for each in record.content.videos.values()}
    flags = layout.info.discarded_episode_indices  # None once LeRobot has erased it
    flagged = set(flags or ())
    are_flags_ours = flags is None or flagged == {n for n, record in ledger.items() if record.reason is not None}
    if are_flags_ours:  # then each flag follows its take to the take's new number
        flagged -= {record.episode_index for record in matching.records.values()}
    reserved, ids = {record.id for record in (*ledger.values(), *matching.records.values())}, set[str]()
    if len(matching.records) < len(entries) and (layout.root / DISCARDED / LEDGER).is_file():
        reserved |= {record.id for record in readable_records(layout.root / DISCARDED)}
    for position, entry in enumerate(entries):
        known, content = matching.records.get(position), matching.contents.get(position)
        if known and not content and known.episode_index == entry.index and known.length == entry.length:
            is_flagged = all_discarded or entry.index in flagged
            same_verdict = known.reason if is_flagged else are_flags_ours or known.reason is None
            if same_verdict and known is ledger.get(entry.index) and known.id not in ids:  # then a copy is a waste
                ids.add(known.id)
                result.entries.append(entry)
                result.records.append(known)
                continue
        if known is None:
            record = unknown.model_copy(update={"id": _derived_id(layout, entry), "content": content})
        else:
            record = _updated(layout, known, entry, content, result.videos)
            if known.length != entry.length:
                result.unmatched.append(known)
                entry = _without_our_subtasks(entry, known)
        spare = (_derived_id(layout, entry, number) for number in count(position))
        while record.id in ids or (not known and record.id in reserved):  # edits need unique ids
            record.id = next(spare)
        ids.add(record.id)
        record.episode_index, record.length = entry.index, entry.length
        if all_discarded or entry.index in flagged:
            record.reason = record.reason or "flagged"
        elif not are_flags_ours:
            record.reason = None
        if known and record.verdict != known.verdict:
            record.edited = record.edited | {"verdict": _changed_at(layout, INFO)}
        before = ledger.get(entry.index)
        result.moved |= before is not None and (known is not before or before.length != entry.length)
        result.entries.append(entry)
        result.records.append(record)
    return result


def with_content(record: Record, content: Content, known_videos: Container[str] = ()) -> Record:
    """Sets the content, and drops whatever was derived from rows or images that have changed.

    If a video is known to belong to another take, the record keeps its old signature, which a repair needs.
    """
    if before := record.content:
        own = {key: before.videos.get(key, now) for key, now in content.videos.items() if now in known_videos}
        content = content.model_copy(update={"videos": content.videos | own})
    changes = dict[str, object](content=content)
    if before and before.data and before.rows != content.rows:
        changes |= {"measures": None, "warnings": [], "non_finite": {}}
    if before:
        replaced = {key for key, now in content.videos.items() if before.videos.get(key, now) != now}
        changes["pixels"] = {key: packed for key, packed in record.pixels.items() if key not in replaced}
    return record.model_copy(update=changes)


def _updated(layout: Layout, known: Record, entry: Entry, content: Content | None, videos: Container[str]) -> Record:
    record = with_content(known, content, videos) if content and content.data else known.model_copy()
    if known.length != entry.length:  # we do not know which rows remain, so labels on rows are dropped
        record.labels = known.labels.model_copy(update={"subtasks": [], "interventions": [], "auto": None})
        record.pixels, record.checksums, record.measures, record.warnings = {}, {}, None, []
        if record.raw and record.raw_link_fits:  # rows that are all zero have no digest that would show the cut
            record.raw = record.raw.model_copy(update={"rows": "cut"})
    if known.length != entry.length or (known.content and record.content and known.content.rows != record.content.rows):
        record.edited = record.edited | {"rows": _changed_at(layout, entry.data)}
    return record


def _without_our_subtasks(entry: Entry, known: Record) -> Entry:
    ours = known.labels.subtasks_in_force
    if not ours or listed_subtasks(entry.extra, known.length) != ours:
        return entry
    return replace(entry, extra={name: value for name, value in entry.extra.items() if not IS_SUBTASK_ENTRY(name)})


def _changed_at(layout: Layout, name: object) -> datetime:
    with suppress(OSError):
        return datetime.fromtimestamp((layout.root / str(name)).stat().st_mtime, timezone.utc)
    return datetime.now(timezone.utc)


def _unknown_record(layout: Layout, ledger: Mapping[int, Record]) -> Record:
    """The record for another tool's episodes, from `info.json`. Once we add a take, that file describes our take."""
    info, record = layout.info, Record(id="")
    given = info.data_collection_info if isinstance(info.data_collection_info, dict) else {}
    with suppress(ValidationError):
        record.collection = CollectionInfo.from_info(given)
    record.script_config = info.script_config if isinstance(info.script_config, dict) else {}
    facts = record.collection, record.script_config
    is_theirs = all(not each.recorded_at and (each.collection, each.script_config) == facts for each in ledger.values())
    return record if is_theirs else Record(id="")


def _derived_id(layout: Layout, entry: Entry, *more: int) -> str:
    """Stable at every reading, until an edit stores it. Different takes in two datasets can get the same id."""
    try:
        size = os.stat(f"{layout.root}/{entry.data}").st_size  # noqa: PTH116
    except OSError:
        size = 0
    facts = [entry.index, entry.length, entry.tasks, size, *more]
    return "e" + hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:12]
