"""Finds the quality warnings of every episode, on a thread that pauses while the page makes requests."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from recorder.dataset.quality.groups import groups_of
from recorder.dataset.quality.measure import measure
from recorder.dataset.quality.rules import flaws_of_all
from recorder.dataset.read.dataset import Episode
from recorder.errors import RecorderError
from recorder.media.sample import EpisodeImages, sample_thumbnails
from recorder.meta.ledger.measures import Measures
from recorder.web.review.dataset_cache import DatasetCache, DatasetVersion
from recorder.web.review.images import shown_cameras

UNREADABLE = "cannot be read"
_QUIET_S = 0.2
_BATCH_S = 2


@dataclass(frozen=True)
class QualityResults:
    """Warnings by episode id. An episode that is missing has not been scanned yet."""

    stamp: str = ""
    warnings: Mapping[str, list[str]] = field(default_factory=dict)
    of_all: Sequence[str] = ()  # the rig's flaws that every kept episode has. They would hide the episodes' own

    def is_final(self, version: DatasetVersion) -> bool:
        return self.stamp == version.stamp and len(self.warnings) == len(version.episodes)


class QualityScanner:
    """Uses the measures in the ledger. An episode without current ones is measured once, and that stays in memory."""

    def __init__(self, cache: DatasetCache) -> None:
        self.results = QualityResults()
        self.on_screen: set[str] = set()  # ids of the episodes to scan first
        self._cache = cache
        self._measures: dict[tuple[str, int], Measures | None] = {}  # by id and length
        self._busy_until = 0.0
        self._wanted, self._closed = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="quality-scanner", daemon=True)
        self._thread.start()

    def pause_briefly(self) -> None:
        self._busy_until = time.monotonic() + _QUIET_S

    def request_scan(self) -> None:
        self._wanted.set()

    def close(self) -> None:
        self._closed.set()
        self._wanted.set()
        self._thread.join()

    def _run(self) -> None:
        while self._wanted.wait() and self._wait_for_quiet():
            self._wanted.clear()
            with suppress(RecorderError, OSError):  # the page's own requests report it
                while not self.results.is_final(version := self._cache.current()) and self._wait_for_quiet():
                    self._measure_some(version)
                    self._judge(version)

    def _wait_for_quiet(self) -> bool:
        """Waits until the page is idle. Returns False if the scanner was closed."""
        while (left := self._busy_until - time.monotonic()) > 0:
            time.sleep(left)
        return not self._closed.is_set()

    def _measure_some(self, version: DatasetVersion) -> None:
        """Measures one batch. Batches grow, because all measured episodes are judged again after each batch."""
        deadline = time.monotonic() + max(_BATCH_S, len(self._measures) / 500)
        found: dict[tuple[str, int], Measures | None] = {}
        due = [episode for name, episode in version.episodes.items() if (name, len(episode)) not in self._measures]
        for episode in sorted(due, key=lambda each: (_stored(each) is None, each.id not in self.on_screen)):
            if not self._wait_for_quiet() or (found and time.monotonic() > deadline):
                break
            found[episode.id, len(episode)] = _stored(episode) or _measured(episode)
        # After a renumbering, the files that were read may have been other episodes'.
        now = self._cache.current().episodes
        for (name, length), measures in found.items():
            if name in now and now[name].entry == version[name].entry:
                self._measures[name, length] = measures

    def _judge(self, version: DatasetVersion) -> None:
        """Kept episodes are compared only with other kept episodes."""
        seen = {name: e for name, e in version.episodes.items() if (name, len(e)) in self._measures}
        takes = {
            name: measures.model_copy(update={"task": episode.task})
            for name, episode in seen.items()
            if (measures := self._measures[name, len(episode)])
        }
        kept = {name: take for name, take in takes.items() if seen[name].reason is None}
        flaws = (flaws_of_all(takes) if len(kept) < len(takes) else {}) | flaws_of_all(kept)
        shared = Counter(flaw.text for name in kept for flaw in flaws[name] if flaw.is_shared)
        of_all = [text for text, count in shared.items() if count == len(kept)]
        warnings = {name: [flaw.text for flaw in each if flaw.text not in of_all] for name, each in flaws.items()}
        found = {name: [*e.record.problems, *warnings.get(name, [UNREADABLE])] for name, e in seen.items()}
        self.results = QualityResults(version.stamp, found, of_all)


def _stored(episode: Episode) -> Measures | None:
    measures = episode.record.measures
    return measures if measures and measures.is_current else None


def _measured(episode: Episode) -> Measures | None:
    dataset, old = episode.dataset, episode.record.measures
    cameras = old.cameras if old else {}  # the recording saw more images than a sample does
    try:
        thumbnails = {
            key: sample_thumbnails(EpisodeImages(len(episode), partial(episode.frame, key)))
            for key in shown_cameras(dataset)
            if not dataset.features[key].is_depth and key not in cameras
        }
        groups = groups_of(dataset.info.columns, dataset.modality)
        found = measure(episode.task, episode.seconds, episode.columns(), groups, thumbnails, from_video=True)
        return found.model_copy(update={"cameras": cameras | found.cameras})
    except (RecorderError, OSError, LookupError, ValueError):
        return None
