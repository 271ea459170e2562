"""Finds the quality warnings of every episode, on a thread that gives way to the page."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from recorder.dataset.quality.groups import groups_of
from recorder.dataset.quality.measure import measure
from recorder.dataset.quality.rules import judge_all
from recorder.dataset.read.episode import Episode
from recorder.errors import RecorderError
from recorder.media.thumbnails import thumbnail
from recorder.meta.ledger.measures import Measures
from recorder.web.review.dataset_cache import DatasetCache, DatasetVersion
from recorder.web.review.images import shown_cameras

UNREADABLE = "cannot be read"
_SAMPLES = 6  # pictures of each camera
_QUIET_S = 0.2
_BATCH_S = 2


@dataclass(frozen=True)
class QualityResults:
    """An episode that is missing here has not been looked at yet."""

    stamp: str = ""
    warnings: Mapping[str, list[str]] = field(default_factory=dict)

    def is_final(self, snapshot: DatasetVersion) -> bool:
        return self.stamp == snapshot.stamp and len(self.warnings) == len(snapshot.episodes)


class QualityScanner:
    """Takes of our own recorder bring their measures along. Others are read once, and remembered until exit."""

    def __init__(self, library: DatasetCache) -> None:
        self.findings = QualityResults()
        self.on_screen: set[str] = set()  # ids, which go first
        self._library = library
        self._measures: dict[tuple[str, int], Measures | None] = {}  # by id and length
        self._busy_until = 0.0
        self._wanted, self._closed = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="inspector", daemon=True)
        self._thread.start()

    def give_way(self) -> None:
        self._busy_until = time.monotonic() + _QUIET_S

    def catch_up(self) -> None:
        self._wanted.set()

    def close(self) -> None:
        self._closed.set()
        self._wanted.set()
        self._thread.join()

    def _run(self) -> None:
        while self._wanted.wait() and self._wait_for_quiet():
            self._wanted.clear()
            with suppress(RecorderError, OSError):  # the page's own requests report it
                while not self.findings.is_final(snapshot := self._library.current()) and self._wait_for_quiet():
                    self._measure_some(snapshot)
                    self._judge(snapshot)

    def _wait_for_quiet(self) -> bool:
        """False once closed."""
        while (left := self._busy_until - time.monotonic()) > 0:
            time.sleep(left)
        return not self._closed.is_set()

    def _measure_some(self, snapshot: DatasetVersion) -> None:
        """Batches grow, since all that are measured are judged again after each."""
        deadline = time.monotonic() + max(_BATCH_S, len(self._measures) / 500)
        found: dict[tuple[str, int], Measures | None] = {}
        due = [episode for name, episode in snapshot.episodes.items() if (name, len(episode)) not in self._measures]
        for episode in sorted(due, key=lambda each: (each.record.measures is None, each.id not in self.on_screen)):
            if not self._wait_for_quiet() or (found and time.monotonic() > deadline):
                break
            found[episode.id, len(episode)] = episode.record.measures or _measured(episode)
        # After a renumbering, the files that were read may have been other episodes'.
        now = self._library.current().episodes
        for (name, length), measures in found.items():
            if name in now and now[name].entry == snapshot[name].entry:
                self._measures[name, length] = measures

    def _judge(self, snapshot: DatasetVersion) -> None:
        """Kept takes are compared only with kept ones."""
        seen = {name: e for name, e in snapshot.episodes.items() if (name, len(e)) in self._measures}
        takes = {
            name: measures.model_copy(update={"task": episode.task})
            for name, episode in seen.items()
            if (measures := self._measures[name, len(episode)])
        }
        kept = {name: take for name, take in takes.items() if seen[name].reason is None}
        warnings = (judge_all(takes) if len(kept) < len(takes) else {}) | judge_all(kept)
        self.findings = QualityResults(snapshot.stamp, {name: warnings.get(name, [UNREADABLE]) for name in seen})


def _measured(episode: Episode) -> Measures | None:
    dataset, last = episode.dataset, len(episode) - 1
    rows = sorted({last * n // (_SAMPLES - 1) for n in range(_SAMPLES)})
    try:
        pictures = {
            key: {row: thumbnail(episode.frame(key, row)) for row in rows}
            for key in shown_cameras(episode.dataset)
            if not dataset.features[key].is_depth
        }
        groups = groups_of(dataset.info.columns, dataset.modality)
        return measure(episode.task, episode.seconds, episode.columns(), groups, pictures, from_video=True)
    except (RecorderError, OSError, LookupError, ValueError):
        return None
