"""Scores episodes in this process."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from recorder.annotate.scorer import Result, Scorer
from recorder.dataset.reader import Dataset
from recorder.dataset.shape import Progress


class ScoredHere(Mapping[str, Result]):
    """Results by episode id, each made when it is asked for, so that memory holds one at a time."""

    def __init__(self, dataset: Dataset, scorer: Scorer, progress: Progress = lambda *_: None) -> None:
        self._episodes = {episode.id: episode for episode in dataset}
        self._scorer, self._progress, self._done = scorer, progress, 0

    def __getitem__(self, name: str) -> Result:
        result = self._scorer.score(self._episodes[name])
        self._done += 1
        self._progress(self._done, len(self))
        return result

    def __iter__(self) -> Iterator[str]:
        return iter(self._episodes)

    def __len__(self) -> int:
        return len(self._episodes)
