"""Finds poor takes. These are warnings, since the files are sound, but a few kinds block every trainer."""

from __future__ import annotations

import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress

from recorder.dataset.check.checked_dataset import CheckedDataset
from recorder.dataset.check.findings import TRAINERS
from recorder.dataset.check.reading.row_facts import RowFacts
from recorder.dataset.check.remedies import Remedy
from recorder.dataset.check.sharing import sharing_with
from recorder.dataset.export.duplicates import is_same_take
from recorder.dataset.quality.cameras import ImageFacts, Pause, camera_measures
from recorder.dataset.quality.rules import flaws_of_all
from recorder.dataset.read.dataset import Episode
from recorder.errors import DatasetError
from recorder.meta.ledger.measures import Measures

_NEARLY_ALL = 0.9  # of a take's rows
_MOST, _MANY = 2 / 3, 3  # so many takes with one flaw point to the rig: a share, and a number
_MOST_REPLAYS = 5  # episodes with equal rows but other images, that a possible copy is compared with


class TakeCheck:
    def __init__(self, checked: CheckedDataset) -> None:
        self._checked = checked
        self._measures: dict[int, Measures] = {}
        self._stale: dict[str, dict[int, float]] = defaultdict(dict)  # shares of rows, by stream and episode
        self._same_rows: dict[str, list[int]] = defaultdict(list)  # episodes, by digest
        self._needed: set[str] = set()  # streams that a policy is known to depend on

    def add(
        self, index: int, task: str, facts: RowFacts, images: Mapping[str, ImageFacts], motion: Mapping[Pause, float]
    ) -> None:
        if take := facts.measures:
            take.task = task
            take.cameras = {key: camera_measures(each, motion, 1 / self._checked.fps) for key, each in images.items()}
            self._measures[index] = sharing_with(next(reversed(self._measures.values()), None), take)
        if facts.digest:
            self._same_rows[facts.digest].append(index)
        for stream, stale in facts.stale.items():
            self._stale[stream][index] = stale.share
            if stale.is_needed:
                self._needed.add(stream)

    def judge(self) -> None:
        checked = self._checked
        takes = {episode.index: self._measures[episode.index] for episode in checked.kept}
        flaws = flaws_of_all(takes)
        counts = Counter(flaw.text for found in flaws.values() for flaw in found)
        counts.update(problem for episode in checked.kept for problem in episode.record.problems)
        unused = Counter(flaw.column for found in flaws.values() for flaw in found if flaw.is_shared and flaw.column)

        def remedy(count: int, *, spoils: bool = False) -> Remedy:
            if count >= max(_MANY, _MOST * len(takes)):
                return Remedy.CHECK_RIG
            return Remedy.LOOK if spoils else Remedy.REVIEW

        for index, found in flaws.items():
            for flaw in found:
                if flaw.spoils and flaw.text.endswith("has NaN"):
                    self._warn(flaw.text, index, None)
                elif not flaw.is_shared:
                    self._warn(flaw.text, index, remedy(counts[flaw.text], spoils=flaw.spoils))
                elif not flaw.column or unused[flaw.column] < len(takes):
                    self._warn(flaw.text, index, Remedy.CHECK_RIG)
        for key in (key for key, count in unused.items() if count == len(takes)):
            checked.warn(
                "feature", f"{key} is all zero in every episode", remedy=Remedy.LEAVE_OUT, column=shlex.quote(key)
            )
        for episode in checked.kept:
            for problem in episode.record.problems:
                self._warn(problem.rstrip("."), episode.index, remedy(counts[problem]))
        for stream, shares in self._stale.items():
            is_usual = len(takes) > 1 and takes.keys() <= shares.keys()  # a slow sensor, if nothing depends on it
            for index in (index for index in shares if index in takes):
                blocks_training = shares[index] >= _NEARLY_ALL and (stream in self._needed or not is_usual)
                advice = None if blocks_training else remedy(len(shares), spoils=stream in self._needed)
                self._warn(f"{stream} is stale in {shares[index]:.0%} of the rows", index, advice)
        self._find_copies()

    def _find_copies(self) -> None:
        checked, kept = self._checked, {episode.index: episode for episode in self._checked.kept}
        for numbers in self._same_rows.values():
            originals: list[Episode] = []
            for episode in (kept[number] for number in numbers if number in kept):
                with suppress(DatasetError):  # an unreadable image has its own finding
                    if first := next((e for e in originals[:_MOST_REPLAYS] if is_same_take(e, episode)), None):
                        message = f"is a copy of episode {first.index}, so training counts it twice"
                        checked.warn("copy", message, None, episode.index, remedy=Remedy.DISCARD_AS, reason="copy")
                    else:
                        originals.append(episode)

    def _warn(self, message: str, index: int, remedy: Remedy | None) -> None:
        """Without a remedy, the take blocks every trainer until it is discarded."""
        self._checked.warn(
            "take", message, None, index, remedy=remedy or Remedy.LOOK, blocks=() if remedy else TRAINERS
        )
