"""The episodes that each worker must score."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from recorder.annotate.cluster.shards import ShardStore
from recorder.annotate.motion.scorer import MotionScorer
from recorder.annotate.sarm.scorer import SarmScorer
from recorder.annotate.scorer import AnnotationSettings, Scorer
from recorder.cluster.job import Job
from recorder.dataset.read.dataset import Dataset


class ScoringJob(Job):
    root: Path
    settings: AnnotationSettings
    shard_dir: Path

    def work(self, names: Sequence[str]) -> Iterator[str]:
        with Dataset(self.root) as dataset:
            shards = ShardStore(self.shard_dir, dataset, make_scorer(dataset, self.settings))
            present = {episode.id: episode for episode in dataset}  # episodes may be discarded while queued
            for name in filter(present.__contains__, names):
                shards.compute(present[name])
                yield name


def make_scorer(dataset: Dataset, settings: AnnotationSettings) -> Scorer:
    return (MotionScorer if settings.reward_model_path is None else SarmScorer)(dataset, settings)
