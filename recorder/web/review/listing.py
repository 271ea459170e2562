"""The order and the rows of the list of episodes, and the overview."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import groupby
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from recorder.dataset.overview.facts import overview
from recorder.dataset.query.choice import episodes_where
from recorder.dataset.read.dataset import Episode
from recorder.text import canonical
from recorder.web.review.concerns import Concerns, concerns_of
from recorder.web.review.dataset_cache import DatasetVersion
from recorder.web.review.edits import success_of
from recorder.web.review.quality import QualityResults

_BARS = 16
_GROUPS = ("Worth a look", "Nothing found wrong", "Discarded")  # of "Worst first"


class Query(BaseModel):
    text: str = ""
    where: str = ""
    show: Literal["all", "kept", "discarded", "warnings", "success", "failure", "unjudged"] = "all"
    sort: Literal["number", "newest", "worst", "shortest", "longest", "task", "operator"] = "number"


def row_of(version: DatasetVersion, episode: Episode, quality: QualityResults) -> dict[str, Any]:
    concerns = concerns_of(episode, quality)
    return {
        "id": episode.id,
        "number": episode.index,
        "aside": version.is_in_discarded(episode),
        "task": episode.task,
        "frames": len(episode),
        "seconds": episode.seconds,
        "operator": episode.collection.operator,
        "reason": episode.reason,
        "verdict": version.verdict_of(episode),
        "success": success_of(episode),
        "note": episode.labels.note,
        "checked": episode.id in quality.warnings,
        "damage": concerns.damage,
        "warnings": concerns.warnings,
        "odd": [{"camera": each.camera, "is_last": each.row > 0} for each in concerns.oddities],
        "quality": episode.labels.auto and episode.labels.auto.quality,
        "filmed": bool(episode.dataset.cameras),
    }


def order_of(version: DatasetVersion, quality: QualityResults, query: Query) -> dict[str, Any]:
    """The ids of all matching episodes. `provisional` is true while the quality scan may still change the result."""

    @cache
    def concerns(episode: Episode) -> Concerns:
        return concerns_of(episode, quality)

    def is_kept(episode: Episode) -> bool:
        return version.verdict_of(episode) is None

    def has_words(episode: Episode) -> bool:
        said = [episode.id, *episode.tasks, episode.collection.operator, episode.reason, episode.labels.note]
        text = canonical(" ".join(filter(None, [*said, *concerns(episode).texts]))).casefold()
        number = version.number_of(episode)
        whole = {number, f"#{number}", str(episode.index), *text.split()}
        return all(word in (whole if _is_number(word) else text) for word in words)

    def group_of(episode: Episode) -> int:
        return int(concerns(episode).is_clear) if is_kept(episode) else 2

    def badness(episode: Episode) -> tuple[float, ...]:
        stale = sum(health.stale_rows for health in episode.record.health.values()) / max(1, len(episode))
        return group_of(episode), concerns(episode).rank, -stale

    shows: dict[str, Callable[[Episode], object]] = {
        "kept": is_kept,
        "discarded": lambda e: not is_kept(e),
        "warnings": lambda e: concerns(e).texts,
        "success": success_of,
        "failure": lambda e: success_of(e) is False,
        "unjudged": lambda e: success_of(e) is None and is_kept(e),
    }
    keys: dict[str, Callable[[Episode], Any]] = {
        "newest": lambda e: (-e.record.recorded_at.timestamp() if e.record.recorded_at else 0, -e.index),
        "worst": badness,
        "shortest": len,
        "longest": lambda e: -len(e),
        "task": lambda e: e.task.casefold(),
        "operator": lambda e: (e.collection.operator or "").casefold(),
    }
    notes: list[str] = []
    words, where = canonical(query.text).casefold().split(), query.where.strip()
    chosen = episodes_where([version.dataset], where, notes.append) if where else list(version.episodes.values())
    if query.show in shows:
        chosen = list(filter(shows[query.show], chosen))
    if words:
        chosen = list(filter(has_words, chosen))
    if query.sort in keys:
        chosen.sort(key=keys[query.sort])
    is_provisional = not quality.covers(version) and (query.sort == "worst" or query.show == "warnings" or bool(words))
    return {
        "ids": [episode.id for episode in chosen],
        "headings": _headings(chosen, group_of, is_provisional) if query.sort == "worst" else {},
        "notes": notes,
        "provisional": is_provisional,
    }


def _is_number(word: str) -> bool:
    """A number must match a whole word, not the middle of an id."""
    return word.removeprefix("#").removeprefix("discarded/").isdecimal()


def _headings(episodes: Sequence[Episode], group_of: Callable[[Episode], int], is_provisional: bool) -> dict[str, str]:
    """By the id of each group's first episode."""
    groups = ((group, list(members)) for group, members in groupby(episodes, group_of))
    return {
        members[0].id: f"{_GROUPS[group]}{' so far' * (is_provisional and group == 1)}: {len(members):,}"
        for group, members in groups
    }


def overview_of(version: DatasetVersion, quality: QualityResults) -> dict[str, Any]:
    facts, kept = overview([version.dataset]), version.dataset.kept
    seconds = [episode.seconds for episode in kept]
    counts, edges = np.histogram(seconds, _BARS, (0, max(seconds, default=0) or 1))
    warnings = Counter(warning for episode in kept for warning in concerns_of(episode, quality).kinds)
    warnings.update(dict.fromkeys(quality.of_all, len(kept)))
    return facts | {
        **{name: list(facts[name].items()) for name in ("tasks", "operators", "discards")},  # JavaScript reorders keys
        "warnings": warnings.most_common(),
        "lengths": {"counts": counts.tolist(), "edges": edges.tolist(), "median": float(np.median(seconds or [0]))},
    }
