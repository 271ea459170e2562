"""Looks for damage, odd images and quality warnings in every episode, on a thread that yields to the page."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from pydantic import TypeAdapter

from recorder.dataset.check.reading.cache import cache_of, key_of
from recorder.dataset.quality.episodes import measured
from recorder.dataset.quality.rules import flaws_of_all
from recorder.dataset.read.dataset import Episode
from recorder.dataset.read.folder import stamp
from recorder.dataset.scene.compare import Oddity
from recorder.errors import BusyError, RecorderError
from recorder.meta.format.info import MODALITY
from recorder.meta.format.schema import IMAGE_PREFIX
from recorder.meta.ledger.content import signature
from recorder.meta.ledger.measures import Measures
from recorder.web.review.damage import has_rows, unless_unreadable
from recorder.web.review.dataset_cache import DatasetCache, DatasetVersion
from recorder.web.review.ends import EndImages
from recorder.web.review.images import shown_cameras
from recorder.web.review.kept_results import images_content, kept_result, rows_content
from recorder.web.review.oddities import OddityFinder

_QUIET_S = 0.2
_BATCH_S = 2
_MEASURES: TypeAdapter[Measures | None] = TypeAdapter(Measures | None)
_READABLE: TypeAdapter[bool | None] = TypeAdapter(bool | None)


@dataclass(frozen=True)
class QualityResults:
    """By episode id. An episode that is missing from `warnings` has not been measured yet."""

    stamp: str = ""
    warnings: Mapping[str, list[str]] = field(default_factory=dict)
    of_all: Sequence[str] = ()  # the rig's flaws that every kept episode has. They would hide the episodes' own
    damage: Mapping[str, list[str]] = field(default_factory=dict)
    oddities: Mapping[str, list[Oddity]] = field(default_factory=dict)
    is_whole: bool = False  # the scan came to its end

    def is_final(self, version: DatasetVersion) -> bool:
        return self.is_whole and self.stamp == version.stamp

    def covers(self, version: DatasetVersion) -> bool:
        """Unlike `is_final`, this stays true through an edit."""
        return self.is_whole and version.episodes.keys() <= self.warnings.keys()

    @property
    def inspected(self) -> int:
        return len(self.warnings.keys() & self.oddities.keys())


class QualityScanner:
    """Uses the measures in the ledger. What it has to read is read once, and kept for the next launch."""

    def __init__(self, cache: DatasetCache) -> None:
        self.results = QualityResults()
        self.on_screen: set[str] = set()  # ids of the episodes to scan first
        self._held = ExitStack()
        self._kept = self._held.enter_context(cache_of(cache.root, "review"))
        self.ends = EndImages(self._kept)  # the grid shows the same ones
        self._cache, self._oddities = cache, OddityFinder(self.ends, self._kept)
        self._files: dict[str, Hashable] = {}  # each episode's files, as they were when its rows were read
        self._without_rows: set[str] = set()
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
        self._held.close()

    def _run(self) -> None:
        while self._wanted.wait() and self._wait_for_quiet():
            self._wanted.clear()
            with suppress(RecorderError, OSError):  # the page's own requests report it
                while not self.results.is_final(version := self._cache.current()) and self._wait_for_quiet():
                    try:
                        self._scan(version)
                    except BusyError:
                        self._cache.reopen()

    def _scan(self, version: DatasetVersion) -> None:
        """Ends early if the dataset changes. Results come less often for more episodes, since all are judged anew."""
        episodes = sorted(version.episodes.values(), key=lambda episode: episode.id not in self.on_screen)
        due = time.monotonic() + _BATCH_S * bool(self.results.stamp)
        for _ in chain(self._read_rows(episodes), self._oddities.compare(episodes), self._measure(episodes)):
            if not self._wait_for_quiet():
                return
            if time.monotonic() > due:
                self._publish(version, is_whole=False)
                due = time.monotonic() + max(_BATCH_S, len(episodes) / 500)
                if self._cache.current() is not version:
                    return
        self._publish(version, is_whole=True)
        self._kept.drop_unused()

    def _wait_for_quiet(self) -> bool:
        """Waits until the page is idle. Returns False if the scanner was closed."""
        while (left := self._busy_until - time.monotonic()) > 0:
            time.sleep(left)
        return not self._closed.is_set()

    def _read_rows(self, episodes: Sequence[Episode]) -> Iterator[None]:
        for episode in episodes:
            files = tuple(stamp(f"{episode.dataset.root}/{path}") for path in episode.entry.files)
            if self._files.get(episode.id) != files:
                (self._without_rows.discard if self._has_rows(episode) else self._without_rows.add)(episode.id)
                self._files[episode.id] = files
                if self._measures.get(key := (episode.id, len(episode))) is None:  # it may have been mended
                    self._measures.pop(key, None)
                yield

    def _measure(self, episodes: Sequence[Episode]) -> Iterator[None]:
        settings = {
            each: key_of(each.fps, each.features, signature(each.root / MODALITY))
            for each in {e.dataset for e in episodes}
        }
        for episode in episodes:
            if not _stored(episode) and (episode.id, len(episode)) not in self._measures:
                self._measures[episode.id, len(episode)] = self._kept_measures(episode, settings[episode.dataset])
                yield

    def _has_rows(self, episode: Episode) -> bool | None:
        return kept_result(self._kept, _READABLE, ("rows", rows_content(episode)), lambda: has_rows(episode) or None)

    def _kept_measures(self, episode: Episode, settings: int) -> Measures | None:
        images = [images_content(episode, key) for key in shown_cameras(episode.dataset)]
        question = "measures", rows_content(episode), images, settings, episode.record.measures
        return kept_result(self._kept, _MEASURES, question, partial(_measured, episode))

    def _damage(self, episode: Episode) -> list[str]:
        parts = ["rows"] if episode.id in self._without_rows else []
        if episode.id in self._oddities.found:  # its images have been read
            cameras = [key for key in shown_cameras(episode.dataset) if not self.ends.jpeg(episode, key)]
            parts += [f"{key.removeprefix(IMAGE_PREFIX)} images" for key in cameras]
        if not parts and self._measures.get((episode.id, len(episode)), True) is None:
            parts = ["rows or images"]
        return [f"{part} cannot be read" for part in parts]

    def _publish(self, version: DatasetVersion, is_whole: bool) -> None:
        """Kept episodes are compared only with other kept episodes."""
        seen = {name: e for name, e in version.episodes.items() if _stored(e) or (name, len(e)) in self._measures}
        takes = {
            name: measures.model_copy(update={"task": episode.task})
            for name, episode in seen.items()
            if (measures := _stored(episode) or self._measures[name, len(episode)])
        }
        kept = {name: take for name, take in takes.items() if seen[name].reason is None}
        flaws = (flaws_of_all(takes) if len(kept) < len(takes) else {}) | flaws_of_all(kept)
        shared = Counter(flaw.text for name in kept for flaw in flaws[name] if flaw.is_shared)
        of_all = [text for text, count in shared.items() if count == len(kept)]
        warnings = {name: [flaw.text for flaw in each if flaw.text not in of_all] for name, each in flaws.items()}
        found = {name: [*e.record.problems, *warnings.get(name, [])] for name, e in seen.items()}
        damage = {name: parts for name, episode in version.episodes.items() if (parts := self._damage(episode))}
        self.results = QualityResults(version.stamp, found, of_all, damage, dict(self._oddities.found), is_whole)
        self._kept.flush()


def _stored(episode: Episode) -> Measures | None:
    measures = episode.record.measures
    return measures if measures and measures.is_current else None


def _measured(episode: Episode) -> Measures | None:
    with unless_unreadable():
        return measured(episode)
    return None
