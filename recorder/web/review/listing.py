"""The list of episodes, a page at a time, and the overview."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, NonNegativeInt

from recorder.dataset.overview.facts import overview
from recorder.dataset.read.dataset import Episode
from recorder.web.review.dataset_cache import DatasetVersion
from recorder.web.review.quality import UNREADABLE, QualityResults

PAGE = 20
_BARS = 16


class Query(BaseModel):
    text: str = ""
    show: Literal["all", "kept", "discarded", "warnings", "success", "failure", "unjudged"] = "all"
    sort: Literal["number", "newest", "worst", "shortest", "longest", "task", "operator"] = "number"
    page: NonNegativeInt = 0


def row_of(version: DatasetVersion, episode: Episode, quality: QualityResults) -> dict[str, Any]:
    return {
        "id": episode.id,
        "number": episode.index,
        "aside": version.is_in_discarded(episode),
        "task": episode.task,
        "seconds": episode.seconds,
        "operator": episode.collection.operator,
        "reason": episode.reason,
        "success": episode.labels.success,
        "note": episode.labels.note,
        "warnings": quality.warnings.get(episode.id),
        "filmed": bool(episode.dataset.cameras),
    }


def page_of(version: DatasetVersion, quality: QualityResults, query: Query) -> dict[str, Any]:
    """Filters and sorts all episodes. `provisional` is true while the quality scan may still change the result."""

    def warnings(episode: Episode) -> list[str]:
        return quality.warnings.get(episode.id, [])

    def has_words(episode: Episode) -> bool:
        said = [episode.id, *episode.tasks, episode.collection.operator, episode.reason, episode.labels.note]
        text = " ".join(filter(None, [*said, *warnings(episode)])).casefold()
        whole = {str(episode.index), *text.split()}  # a number must match a whole word, not the middle of an id
        return all(word in (whole if word.isdecimal() else text) for word in words)

    def badness(episode: Episode) -> tuple[float, ...]:
        stale = sum(health.stale_rows for health in episode.record.health.values()) / max(1, len(episode))
        found, failed = warnings(episode), episode.labels.success is False
        quality = episode.labels.auto.quality if episode.labels.auto else 1
        return episode.reason is not None, -(UNREADABLE in found), -len(found), -failed, quality, -stale

    shows: dict[str, Callable[[Episode], object]] = {
        "kept": lambda e: e.reason is None,
        "discarded": lambda e: e.reason is not None,
        "warnings": warnings,
        "success": lambda e: e.labels.success,
        "failure": lambda e: e.labels.success is False,
        "unjudged": lambda e: e.labels.success is None and e.reason is None,
    }
    keys: dict[str, Callable[[Episode], Any]] = {
        "newest": lambda e: (-e.record.recorded_at.timestamp() if e.record.recorded_at else 0, -e.index),
        "worst": badness,
        "shortest": len,
        "longest": lambda e: -len(e),
        "task": lambda e: e.task.casefold(),
        "operator": lambda e: (e.collection.operator or "").casefold(),
    }
    chosen, words = list(version.episodes.values()), query.text.casefold().split()
    if query.show in shows:
        chosen = list(filter(shows[query.show], chosen))
    if words:
        chosen = list(filter(has_words, chosen))
    if query.sort in keys:
        chosen.sort(key=keys[query.sort])
    pages = max(1, -(-len(chosen) // PAGE))
    page = min(query.page, pages - 1)
    needs_warnings = query.sort == "worst" or query.show == "warnings" or bool(words)
    return {
        "rows": [row_of(version, episode, quality) for episode in chosen[page * PAGE :][:PAGE]],
        "matches": len(chosen),
        "first": page * PAGE,
        "page": page,
        "pages": pages,
        "provisional": needs_warnings and not quality.is_final(version),
    }


def overview_of(version: DatasetVersion, quality: QualityResults) -> dict[str, Any]:
    facts, kept = overview([version.dataset]), version.dataset.kept
    seconds = [episode.seconds for episode in kept]
    counts, edges = np.histogram(seconds, _BARS, (0, max(seconds, default=0) or 1))
    warnings = Counter(warning for episode in kept for warning in quality.warnings.get(episode.id, ()))
    warnings.update(dict.fromkeys(quality.of_all, len(kept)))
    return facts | {
        **{name: list(facts[name].items()) for name in ("tasks", "operators", "discards")},  # JavaScript reorders keys
        "warnings": warnings.most_common(),
        "lengths": {"counts": counts.tolist(), "edges": edges.tolist(), "median": float(np.median(seconds or [0]))},
    }
