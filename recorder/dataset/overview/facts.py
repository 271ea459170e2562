"""What one or several datasets hold, as JSON."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import compress, product
from pathlib import Path
from typing import Any

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.export.duplicates import apply_discards, as_episode, group_duplicates, merge_duplicates
from recorder.dataset.export.history import read_history
from recorder.dataset.export.split_takes import without_overlaps
from recorder.dataset.query.choice import matching, prepared_for
from recorder.dataset.query.comparisons import as_number, folded
from recorder.dataset.query.fields import fields_of, find_field
from recorder.dataset.query.rates import success_of, working_seconds
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.dataset.read.waiting import count_waiting
from recorder.errors import DatasetError
from recorder.meta.format.info import DISCARDED
from recorder.meta.ledger.records import RAW
from recorder.text import Tell
from recorder.writers.workspace.workspace import Workspace


def overview(
    datasets: Sequence[Dataset],
    with_episodes: bool = False,
    where: str | None = None,
    by: Sequence[str] = (),
    tell: Tell = lambda _: None,
) -> dict[str, Any]:
    """Tasks, operators and hours cover the kept takes that match. Stream health and rates cover all that match."""
    takes = _each_once(datasets, tell) if len(datasets) > 1 else [e.judged for e in datasets[0].everything]
    takes = list(prepared_for(takes, [where or "", *by], tell))
    chosen, working = list(compress(takes, matching(takes, where, tell))), working_seconds(takes)
    named = set(datasets)
    kept = [e for e in chosen if e.reason is None or (e.dataset.holds_discards and e.dataset in named)]
    health: dict[str, Counter[str]] = {}
    for episode in chosen:
        for stream, counts in episode.record.health.items():
            health.setdefault(stream, Counter()).update(counts.model_dump(), episodes=any(dict(counts).values()))
    folders = [_folder(dataset) for dataset in datasets]
    facts = {
        **{key: _shared(each[key] for each in folders) for key in ("root", "version", "robot_type", "fps")},
        **_totals(chosen, working),
        "episodes": sum(episode.dataset in named for episode in chosen),
        "kept": len(kept),
        "frames": sum(map(len, kept)),
        "hours": sum(episode.seconds for episode in kept) / 3600,
        "bytes": sum(each["bytes"] for each in folders),
        "raw": _raw(datasets, chosen),
        "tasks": _count(episode.task for episode in kept),
        "operators": _count(episode.collection.operator for episode in kept),
        "cameras": {key: _camera(dataset, key) for dataset in datasets for key in dataset.cameras},
        "columns": {
            key: {"dtype": f.dtype, "shape": list(f.shape)} for each in datasets for key, f in each.info.columns.items()
        },
        "discards": _count(episode.reason for episode in chosen),
        "warnings": _count(warning for episode in kept for warning in episode.record.problems_and_warnings),
        "recorded": sum(episode.record.profile is not None for episode in chosen),  # only these have stream health
        "health": {stream: {name: int(n) for name, n in counts.items()} for stream, counts in health.items()},
        "unrecovered": sum(len(Workspace(dataset.root).journal_files()) for dataset in datasets),
        "waiting": sum(map(count_waiting, datasets)),  # verdicts that are given and not yet applied
        "datasets": folders,
        "copies": sum(len(dataset.everything) for dataset in datasets) - len(takes),  # that are not counted
        "where": where,
        "unchosen": len(takes) - len(chosen),
    }
    if by:
        facts["groups"] = list(_groups(chosen, by, takes, working))
    return facts | ({"episode_list": [_episode(e, e.dataset in named) for e in chosen]} if with_episodes else {})


def _each_once(datasets: Sequence[Dataset], tell: Tell) -> list[Episode]:
    """As a merge would see them, except that copies which contradict each other do not stop the report."""
    takes = []
    for group in group_duplicates(datasets):
        try:
            takes.append(merge_duplicates(group))
        except DatasetError as error:
            tell(f"{error} (The first is counted here.)")
            takes.append(EpisodeCopy.of(group[0].judged))
    apply_discards(takes, datasets)
    return [as_episode(take) for take in without_overlaps(takes, datasets, tell)]


def _totals(episodes: Sequence[Episode], working: Mapping[Episode, float]) -> dict[str, Any]:
    kept, timed = [e for e in episodes if e.reason is None], [e for e in episodes if e in working]
    hours = sum(working[episode] for episode in timed) / 3600
    return {
        "takes": len(episodes),
        "kept": len(kept),
        "hours": sum(episode.seconds for episode in kept) / 3600,
        "working_hours": hours or None,
        "takes_per_hour": len(timed) / hours if hours else None,
        "kept_per_hour": sum(episode.reason is None for episode in timed) / hours if hours else None,
    } | success_of(episodes)


def _groups(
    chosen: Sequence[Episode], by: Sequence[str], known: Sequence[Episode], working: Mapping[Episode, float]
) -> Iterator[dict[str, Any]]:
    """A take with several tasks or warnings is in the group of each. As in `where`, letter case does not count."""
    fields = [find_field(name, known) for name in by]
    groups: dict[object, dict[Episode, None]] = defaultdict(dict)
    shown: dict[Any, Sequence[object]] = {}
    for episode in chosen:
        for values in product(*(field.values(episode) or [None] for field in fields)):
            key = tuple(_sort_key(value, field.words) for field, value in zip(fields, values, strict=True))
            shown.setdefault(key, values)
            groups[key][episode] = None
    for key in sorted(shown):
        names = {field.name: value for field, value in zip(fields, shown[key], strict=True)}
        yield {"by": names} | _totals(list(groups[key]), working)


def _sort_key(value: object, words: Sequence[str]) -> tuple[bool, float, str]:
    place = words.index(value) if value in words else as_number(value)
    return value is None, float("inf") if place is None else place, folded(str(value))


def _folder(dataset: Dataset) -> dict[str, Any]:
    return {
        "root": str(dataset.root),
        "version": dataset.info.codebase_version,
        "robot_type": dataset.info.robot_type,
        "fps": dataset.fps,
        "bytes": _bytes_on_disk(dataset.root),
        "history": [line.model_dump(mode="json") for line in read_history(dataset.root)],
    }


def _shared(values: Iterable[object]) -> object:
    """None if they differ."""
    first, *others = set(values)
    return None if others else first


def _raw(datasets: Sequence[Dataset], episodes: Sequence[Episode]) -> dict[str, int]:
    """Covers `discarded/` too. `lost` counts the episodes whose raw file is missing or no longer fits."""
    linked = [episode for episode in episodes if episode.record.raw]
    usable = sum(episode.raw is not None for episode in linked)
    folders = (dataset.root / folder for dataset in datasets for folder in (RAW, DISCARDED / RAW))
    return {
        "episodes": usable,
        "lost": len(linked) - usable,
        "bytes": sum(map(_bytes_on_disk, folders)) if linked else 0,
    }


def _episode(episode: Episode, is_in_place: bool) -> dict[str, Any]:
    return fields_of(episode) | {
        "folder": "." if is_in_place else str(DISCARDED),
        "task": episode.task,
        "tasks": episode.tasks,
        "raw": episode.raw is not None,
    }


def _camera(dataset: Dataset, key: str) -> dict[str, Any]:
    feature = dataset.features[key]
    width, height = feature.size if len(feature.shape) == 3 else (0, 0)
    codec = feature.video_info.get("video.codec", feature.dtype)
    return {"width": width, "height": height, "codec": codec, "depth": feature.is_depth}


def _count(names: Iterable[str | None]) -> dict[str, int]:
    return dict(Counter(name for name in names if name is not None).most_common())


def _bytes_on_disk(root: Path) -> int:
    total = 0
    for folder, _, names in os.walk(root):
        for name in names:
            with suppress(OSError):  # a recorder may be replacing it
                total += Path(folder, name).stat().st_size
    return total
