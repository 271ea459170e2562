"""The episodes that each worker must score."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from recorder.annotate.cluster.shards import ShardStore
from recorder.annotate.images.store import PictureStore
from recorder.annotate.motion.scorer import MotionScorer
from recorder.annotate.sarm.scorer import SarmScorer
from recorder.annotate.scorer import AnnotationSettings, Scorer
from recorder.cluster.job import Job
from recorder.dataset.read.dataset import Dataset, Episode


class ScoringJob(Job):
    root: Path
    settings: AnnotationSettings
    shard_dir: Path

    def work(self, names: Sequence[str]) -> Iterator[str]:
        with Dataset(self.root) as dataset:
            shards = ShardStore(self.shard_dir, dataset, make_scorer(dataset, self.settings))
            present = {episode.id: episode for episode in dataset}  # episodes may be discarded while queued
            episodes = [present[name] for name in names if name in present]
            yield from compute_shards(episodes, dataset, shards, self.settings)


def compute_shards(
    episodes: Sequence[Episode], dataset: Dataset, shards: ShardStore, settings: AnnotationSettings
) -> Iterator[str]:
    """Yields each episode's id when it is done. Decodes the pictures too, so that the merge only compares them."""
    with closing(PictureStore(shards.folder, dataset)) as store:
        for episode in episodes:
            if settings.reward_model_path is None:
                store.pictures(episode)
            shards.compute(episode)
            yield episode.id


def make_scorer(dataset: Dataset, settings: AnnotationSettings) -> Scorer:
    return (MotionScorer if settings.reward_model_path is None else SarmScorer)(dataset, settings)
