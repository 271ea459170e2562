"""Finds takes that are in several datasets, and merges each into one episode with its latest verdict and labels."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import cv2
import numpy as np

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import DatasetError
from recorder.meta.format.arrays import Array
from recorder.meta.format.subtask_entries import IS_SUBTASK_ENTRY, marks_of
from recorder.meta.labels import Labels
from recorder.meta.ledger.content import Content, identifying_columns, identifying_values, read_contents
from recorder.meta.ledger.discards import id_digest, later_discard, read_discards
from recorder.meta.ledger.records import NEVER
from recorder.text import canonical

Value = TypeVar("Value")

THUMBNAIL = (16, 12)
_CODEC_NOISE = 10  # levels by which a thumbnail may differ after another encoding
_FEWEST_ROWS_WITHOUT_CAMERAS = 30
LABELS_OF_ROWS = ("subtasks", "interventions", "auto")


def group_duplicates(sources: Sequence[Dataset], without: Container[Episode] = ()) -> list[list[Episode]]:
    """Groups the episodes by take, in the order in which the takes first appear."""
    source_of = {episode: source for source in sources for episode in source.everything if episode not in without}
    contents = contents_of(source_of) if len(sources) > 1 else {}
    takes: list[list[Episode]] = []
    alike: dict[object, list[list[Episode]]] = defaultdict(list)
    for episode, source in source_of.items():
        content = contents.get(episode)
        keys = [episode.id, *([content.rows or str(content.videos), *content.row_hashes] if content else [])]
        keys += episode.record.earlier_rows
        # Skip rows that many takes share, such as a rest pose. Otherwise every take is compared with every other.
        distinctive = (key for key in keys if not isinstance(key, bytes) or len(alike[key]) <= len(sources))
        for take in {id(take): take for key in distinctive for take in alike[key]}.values():
            has_own_id = episode.record.has_own_id and any(other.id == episode.id for other in take)
            if has_own_id or (
                all(source_of[other] is not source for other in take)
                and not any(_were_recorded_apart(episode, other) for other in take)
                and any(_is_copy(episode, other, contents) for other in take)
            ):
                break
        else:
            takes.append(take := [])
        take.append(episode)
        for key in keys:
            alike[key].append(take)
    return takes


def merge_duplicates(duplicates: Sequence[Episode]) -> EpisodeCopy:
    """Takes the latest verdict, task and labels, each separately. Raises if two values differ and neither is later."""
    duplicates = [episode.judged for episode in duplicates]
    base = max(duplicates, key=lambda e: (e.record.edited.get("rows", NEVER), _provenance(e), len(e)))
    if len(duplicates) == 1:
        return EpisodeCopy.of(base)
    labels = {}
    for name, blank in Labels():
        among = [episode for episode in duplicates if name not in LABELS_OF_ROWS or len(episode) == len(base)]
        labels[name] = _latest(among, name, lambda e, name=name: getattr(e.labels, name), blank)  # type: ignore[misc]
    reason = _latest(duplicates, "verdict", lambda episode: episode.reason, None)
    tasks = _latest(duplicates, "task", lambda episode: [*map(canonical, episode.tasks)], list[str]())
    first = max(duplicates, key=_provenance).record
    edited = {name: at for at, name in sorted((at, name) for e in duplicates for name, at in e.record.edited.items())}
    facts = {name: getattr(first, name) for name in ("id", "recorded_at", "profile", "collection", "health")}
    facts |= {"labels": base.labels.model_copy(update=labels), "reason": reason, "edited": edited}
    facts["problems"] = list(dict.fromkeys(problem for e in duplicates for problem in e.record.problems))
    raw_from = next((e for e in (base, *duplicates) if e.raw and _has_same_files(e, base)), base)
    record = base.record.model_copy(update=facts | {"raw": raw_from.record.raw})
    extra = base.entry.extra
    if not marks_of(base.labels.model_copy(update={"subtasks": []}), extra, len(base)) or base.labels.subtasks:
        extra = {name: value for name, value in extra.items() if not IS_SUBTASK_ENTRY(name)}  # we list them again
    copy = EpisodeCopy.of(replace(base, entry=replace(base.entry, extra=extra), record=record))
    copy.task = tasks[0] if tasks and tasks != [*map(canonical, base.tasks)] else None
    copy.raw_from = raw_from
    return copy


def as_episode(take: EpisodeCopy) -> Episode:
    """The episode with the copy's record and task."""
    entry = take.episode.entry
    return replace(take.episode, record=take.record, entry=replace(entry, tasks=[take.task]) if take.task else entry)


def apply_discards(takes: Sequence[EpisodeCopy], sources: Sequence[Dataset]) -> int:
    """Discards each kept take that another source has discarded since and no longer holds. Returns their count."""
    count = 0
    for source in sources:
        if not (discards := read_discards(source.root)):
            continue
        held = {episode.id for episode in source.everything}
        kept = (copy for copy in takes if copy.record.reason is None and copy.record.id not in held)
        named = [copy for copy in kept if id_digest(copy.record) in discards]
        contents = contents_of(copy.episode for copy in named)
        for copy in named:
            if discard := later_discard(discards, copy.record, contents[copy.episode]):
                copy.record, count = copy.record.amended({"reason": "operator"}, discard.at), count + 1
    return count


def is_same_take(one: Episode, two: Episode) -> bool:
    """Whether two episodes with equal rows are the same take."""
    return not _were_recorded_apart(one, two) and _look_alike(one, two)


def are_alike(one: Array, two: Array) -> bool:
    """Whether two images are the same, but for their size and the noise of another encoding."""
    return bool(np.abs(thumbnail_of(one) - thumbnail_of(two)).max() <= _CODEC_NOISE)


def thumbnail_of(image: Array) -> Array:
    return cv2.resize(image.astype(np.float32), THUMBNAIL, interpolation=cv2.INTER_AREA)


def _has_same_files(one: Episode, two: Episode) -> bool:
    """Whether the rows and videos are the same, so that one's raw file explains the other too."""
    first, second = one.record.content, two.record.content
    return bool(first and second and (len(one), first.rows, first.videos) == (len(two), second.rows, second.videos))


def _provenance(episode: Episode) -> tuple[bool, bool]:
    """A sort key. A copy that we recorded, or that a ledger knows, has the better metadata."""
    return episode.record.has_own_id, episode.record.content is not None


def _latest(duplicates: Sequence[Episode], name: str, value_of: Callable[[Episode], Value], blank: Value) -> Value:
    """Among values of the same date or with no date, any value wins over a blank. So a discard wins over a keep."""
    newest = max(episode.record.edited.get(name, NEVER) for episode in duplicates)
    latest = [e for e in duplicates if e.record.edited.get(name, NEVER) == newest and value_of(e) != blank]
    other = next((episode for episode in latest if value_of(episode) != value_of(latest[0])), None)
    if other is not None and name not in ("verdict", "auto"):
        one, two = (f"episode {e.index} of {e.dataset.root} has {value_of(e)!r:.80}" for e in (latest[0], other))
        root = shlex.quote(str(other.dataset.root.parent if other.dataset.holds_discards else other.dataset.root))
        how = f"recorder relabel {root} {other.id} --task TEXT" if name == "task" else f"recorder review {root}"
        raise DatasetError(
            f"Two copies of one take differ in their {name}, and neither is known to be newer: {one}, and {two}. "
            f"Set the right one, with: {how}"
        )
    return value_of(latest[0]) if latest else blank


def contents_of(episodes: Iterable[Episode]) -> dict[Episode, Content]:
    found, unread = {}, defaultdict(list)
    for episode in episodes:
        if episode.record.content:
            found[episode] = episode.record.content
        else:
            unread[episode.dataset].append(episode)
    for dataset, unknown in unread.items():
        found |= zip(unknown, read_contents(dataset.layout, [episode.entry for episode in unknown]), strict=True)
    return found


def _were_recorded_apart(one: Episode, two: Episode) -> bool:
    return len({one.record.recorded_at, two.record.recorded_at} - {None}) == 2


def _is_copy(one: Episode, two: Episode, contents: Mapping[Episode, Content]) -> bool:
    """Equal rows are not enough: a simulator can replay them in another scene."""
    if one.id != two.id and one.record.take == two.record.take:  # see split_takes.py
        return False
    longer, shorter = sorted((one, two), key=len, reverse=True)
    first, second = contents[longer], contents[shorter]
    same_files = bool(first.videos) and first.videos == second.videos
    same_rows = {first.rows, *longer.record.earlier_rows} & {second.rows, *shorter.record.earlier_rows}
    if len(one) == len(two) and same_rows:
        return same_files or (bool(first.rows) and _look_alike(one, two))
    if one.id == two.id and same_files and any("rows" in episode.record.edited for episode in (one, two)):
        return True  # the values were corrected in one copy
    if len(one) == len(two) or not first.shared_rows(second):
        return False
    places: dict[bytes, list[int]] = defaultdict(list)
    for row, values in enumerate(_rows(longer)):
        places[values].append(row)
    rows = _rows(shorter)
    is_distinctive = len({*rows}) >= (2 if one.dataset.cameras or one.id == two.id else _FEWEST_ROWS_WITHOUT_CAMERAS)
    return is_distinctive and places.keys() >= {*rows} and _look_alike(shorter, longer, lambda row: places[rows[row]])


def _rows(episode: Episode) -> list[bytes]:
    columns = episode.columns(identifying_columns(episode.dataset.features))
    return [row.tobytes() for row in identifying_values(list(columns.values()))]


def _look_alike(one: Episode, two: Episode, places: Callable[[int], list[int]] = lambda row: [row]) -> bool:
    """Compares three images of each camera. `places` gives the rows of `two` that may match a row of `one`."""
    cameras = [key for key in one.dataset.stored_cameras if key in two.dataset.stored_cameras]
    colour = [key for key in cameras if not one.dataset.features[key].is_depth]
    return all(
        any(are_alike(image, two.frame(key, other)) for other in places(row))
        for key in colour or cameras
        for row in sorted({0, len(one) // 2, len(one) - 1})
        for image in [one.frame(key, row)]
    )
