"""Finds out which of the sources' takes were gathered before."""

from __future__ import annotations

import base64
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.export.duplicates import (
    THUMBNAIL,
    apply_discards,
    are_alike,
    contents_of,
    group_duplicates,
    merge_duplicates,
    thumbnail_of,
)
from recorder.dataset.export.split_takes import without_overlaps
from recorder.dataset.gather.seen import SeenTake, digest_of
from recorder.dataset.query.fields import folder_of
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.meta.ledger.content import signature, video_signatures
from recorder.meta.ledger.records import Record
from recorder.text import Tell, counted


@dataclass
class SourceTake:
    copies: list[Episode]  # in the sources
    latest: EpisodeCopy
    seen: SeenTake | None  # None if it is new
    keys: list[str]

    @property
    def is_waiting(self) -> bool:
        return any(episode.id in episode.dataset.waiting for episode in self.copies)


def source_takes(
    sources: Sequence[Dataset], gathered: Dataset | None, seen: Mapping[str, SeenTake]
) -> list[SourceTake]:
    """Reads rows and images only of takes that are not recognised by their id or their files."""
    keys = {episode: _key(episode) for source in sources for episode in source.everything}
    by_key = {key: take.id for take in seen.values() for key in take.keys}
    held: dict[str, list[Episode]] = defaultdict(list)
    for episode, key in keys.items():
        if key in by_key:
            held[by_key[key]].append(episode)
    _pair_by_content([e for e, key in keys.items() if key not in by_key and not e.record.has_own_id], seen, held)
    paired, new = {episode for copies in held.values() for episode in copies}, []
    datasets = [*([] if gathered is None else [gathered]), *sources]
    for group in group_duplicates(datasets, paired) if len(paired) < len(keys) else ():
        copies, own = [e for e in group if e in keys], next((e.id for e in group if e not in keys), None)
        if copies and own is not None and not _share_a_source(copies, held.get(own, ())):
            held[own] += copies
        elif copies:
            new.append(copies)
    known = [(seen.get(name) or SeenTake(id=name), copies) for name, copies in held.items()]
    takes = [
        SourceTake(copies, merge_duplicates(copies), before, [keys[episode] for episode in copies])
        for before, copies in (*known, *((None, copies) for copies in new))
    ]
    apply_discards([take.latest for take in takes], sources)
    if gathered is not None:
        apply_discards([take.latest for take in takes if take.seen is None], [gathered])
    return takes


def without_doubled_rows(
    new: Sequence[SourceTake], gathered: Sequence[Episode], sources: Sequence[Dataset], tell: Tell
) -> list[SourceTake]:
    """Of a take and its pieces, or of two ways to split it, the gathered dataset keeps the one that came first."""
    forms = {episode.record.take: _split_at(episode.record) for episode in gathered}
    fitting = [t for t in new if forms.get(t.latest.record.take, at := _split_at(t.latest.record)) == at]
    if count := len(new) - len(fitting):
        tell(f"Leaving out {counted(count, 'episode')}: the take is gathered already, whole or split in another way.")
    chosen = {*map(id, without_overlaps([take.latest for take in fitting], sources, tell))}
    return [take for take in fitting if id(take.latest) in chosen]


def _split_at(record: Record) -> datetime | None:
    return record.excerpt.split_at if record.excerpt and record.is_piece else None


def first_seen(takes: Sequence[SourceTake]) -> list[SeenTake]:
    """What is needed to recognise each take again."""
    contents = contents_of(take.latest.episode for take in takes)
    return [
        SeenTake(
            id=take.seen.id if take.seen else take.latest.record.id,
            keys=take.keys,
            length=len(episode),
            rows=contents[episode].rows,
            thumbnail="" if episode.record.has_own_id else base64.b64encode(_thumbnail(episode)).decode(),
        )
        for take in takes
        for episode in [take.latest.episode]
    ]


def _key(episode: Episode) -> str:
    """Another tool's episode has an id that is derived from its number, which a different take can have too."""
    if episode.record.has_own_id:
        return episode.id
    rows = signature(episode.dataset.file(episode.entry.data))
    return digest_of([episode.id, rows, sorted(video_signatures(episode.dataset.layout, episode.entry).values())])


def _pair_by_content(episodes: Sequence[Episode], seen: Mapping[str, SeenTake], held: dict[str, list[Episode]]) -> None:
    """For takes that their tool has renumbered or encoded again. The gathered copy may be reshaped, or gone."""
    by_rows = defaultdict(list)
    for take in (take for take in seen.values() if take.rows and not take.id.startswith("t")):
        by_rows[take.rows].append(take)
    for episode, content in contents_of(episodes if by_rows else ()).items():
        free = [take for take in by_rows.get(content.rows, ()) if not _share_a_source([episode], held.get(take.id, ()))]
        thumbnail = _thumbnail(episode) if free else b""
        if take_id := next(
            (take.id for take in free if _look_alike(thumbnail, base64.b64decode(take.thumbnail))), None
        ):
            held[take_id].append(episode)


def _share_a_source(some: Sequence[Episode], others: Sequence[Episode]) -> bool:
    """As in a merge, equal episodes of one dataset are different takes."""
    return not {*map(folder_of, some)}.isdisjoint(map(folder_of, others))


def _thumbnail(episode: Episode) -> bytes:
    """Equal rows are not enough to recognise a take: a simulator can replay them in another scene."""
    dataset = episode.dataset
    cameras = [key for key in dataset.stored_cameras if not dataset.features[key].is_depth and len(episode)]
    if not cameras:
        return b""
    return thumbnail_of(episode.frame(cameras[0], len(episode) // 2)).round().astype(np.uint8).tobytes()


def _look_alike(one: bytes, two: bytes) -> bool:
    if not one or len(one) != len(two):
        return one == two
    return are_alike(*(np.frombuffer(each, np.uint8).reshape(*THUMBNAIL[::-1], -1) for each in (one, two)))
