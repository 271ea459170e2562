"""The episodes that each worker must score. Workers read the job from a JSON file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from recorder.annotate.cluster.shards import ShardStore
from recorder.annotate.motion.scorer import MotionScorer
from recorder.annotate.sarm.scorer import SarmScorer
from recorder.annotate.scorer import AnnotationSettings, Scorer
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import RecorderError


class ScoringJob(BaseModel):
    root: Path
    settings: AnnotationSettings
    shard_dir: Path
    logs: Path  # a new folder for each run
    shares: list[list[str]]  # the episode ids for each rank

    def save(self) -> Path:
        (path := self.logs / "job.json").write_text(self.model_dump_json(indent=1), "utf-8")
        return path

    def file(self, rank: int, kind: str) -> Path:
        """The `done` file has one line per scored episode. The `error` file says why the worker stopped."""
        return self.logs / f"worker-{rank}.{kind}"

    def step(self, _data: object, rank: int, _world_size: int) -> None:
        """The only step of the datatrove pipeline."""
        try:
            with Dataset(self.root) as dataset, self.file(rank, "done").open("a", 1, "utf-8") as done:
                shards = ShardStore(self.shard_dir, dataset, make_scorer(dataset, self.settings))
                present = {episode.id: episode for episode in dataset}  # episodes may be discarded while queued
                for name in filter(present.__contains__, self.shares[rank]):
                    shards.compute(present[name])
                    print(name, file=done)
        except (RecorderError, OSError) as error:
            self.file(rank, "error").write_text(str(error), "utf-8", "replace")
            raise SystemExit(f"Error: {error}") from None


def make_scorer(dataset: Dataset, settings: AnnotationSettings) -> Scorer:
    return (MotionScorer if settings.reward_model_path is None else SarmScorer)(dataset, settings)


def split_evenly(episodes: Sequence[Episode], workers: int) -> list[list[str]]:
    """Gives each worker about the same number of frames. No share is empty."""
    shares = [list[Episode]() for _ in range(min(workers, len(episodes)))]
    loads = [0] * len(shares)
    for episode in sorted(episodes, key=len, reverse=True):
        lightest = loads.index(min(loads))
        shares[lightest].append(episode)
        loads[lightest] += len(episode) + 1
    return [[episode.id for episode in sorted(share, key=lambda episode: episode.index)] for share in shares]
