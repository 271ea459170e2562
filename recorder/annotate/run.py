"""One run of `recorder annotate`: compute the scores, then write them into the dataset."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from recorder.annotate.cluster.job import ScoringJob, compute_shards, make_scorer
from recorder.annotate.cluster.shards import ShardStore
from recorder.annotate.images.scorer import ImageScorer
from recorder.annotate.images.store import PictureStore
from recorder.annotate.output import write_results
from recorder.annotate.scorer import AnnotationSettings, Scorer
from recorder.annotate.summary import summary
from recorder.cluster.job import new_logs, split_evenly, work_folder
from recorder.dataset.edit.editor import editing
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.dataset.read.scores import default_repo_id
from recorder.errors import InputError
from recorder.text import Progress, Tell


@dataclass(frozen=True)
class AnnotationRun:
    folder: Path
    settings: AnnotationSettings
    tell: Tell
    workers: int
    stage: Literal["compute", "aggregate"] | None
    shard_dir: Path | None
    logs_dir: Path | None

    @property
    def uses_shards(self) -> bool:
        """A reward model is slow, so its results are always cached as shards."""
        return any(
            (self.settings.reward_model_path, self.workers > 1, self.stage, self.shard_dir, self.settings.is_update)
        )

    def compute(self, progress: Progress) -> None:
        """Computes the missing shards, if this run uses shards. Does not lock the dataset."""
        if self.stage == "aggregate" or not self.uses_shards:
            return
        with _require_episodes(Dataset(self.folder)) as dataset:
            shards = self._shards(dataset)
            outdated = self._outdated(dataset, shards)
            if outdated and self.workers > 1:
                from recorder.cluster.executors import run_locally

                run_locally(self._job(dataset, shards, outdated), progress)
                return
            for done, _ in enumerate(compute_shards(outdated, dataset, shards, self.settings), 1):
                progress(done, len(outdated))

    def write(self, repo_id: str | None, progress: Progress) -> list[str]:
        """Merges the shards, or scores now if the run uses none. Returns the lines of the summary."""
        with editing(self.folder, self.tell) as editor:
            dataset, settings = _require_episodes(editor.dataset), self.settings
            repo_id, scorer = repo_id or default_repo_id(dataset), make_scorer(dataset, settings)
            scores_of = self._shards(dataset, scorer).merged() if self.uses_shards else scorer.score
            signals, notes = scorer.describe(), list[str]()
            if settings.reward_model_path is None:
                with closing(PictureStore(self._shard_folder(dataset), dataset)) as store:
                    images = ImageScorer(dataset, store, scores_of)
                    scores_of, notes = images.score(dataset.episodes, progress), list(images.notes())
            write_results(editor, scores_of, signals, settings, repo_id, self.tell, progress)
            return list(summary(editor.dataset, settings, list(signals), repo_id, notes))

    def submit(self, sbatch: dict[str, object], merge_command: Callable[[ScoringJob], list[str]]) -> None:
        """Submits the compute stage and the merge stage to SLURM."""
        from recorder.cluster.executors import submit

        with _require_episodes(Dataset(self.folder)) as dataset:
            shards = self._shards(dataset)
            outdated = [] if self.stage == "aggregate" else self._outdated(dataset, shards)
            job = self._job(dataset, shards, outdated)
        gpus = 1 if (self.settings.device or "").startswith("cuda") else None
        submit(job, sbatch, None if self.stage == "compute" else merge_command(job), self.tell, gpus=gpus)

    def _shards(self, dataset: Dataset, scorer: Scorer | None = None) -> ShardStore:
        return ShardStore(self._shard_folder(dataset), dataset, scorer or make_scorer(dataset, self.settings))

    def _shard_folder(self, dataset: Dataset) -> Path:
        return shard_folder(dataset, self.settings, self.shard_dir)

    def _outdated(self, dataset: Dataset, shards: ShardStore) -> list[Episode]:
        outdated = shards.outdated()
        self.tell(f"{len(outdated)} of {len(dataset)} episodes need scoring. Shards are in {shards.folder}")
        return outdated

    def _job(self, dataset: Dataset, shards: ShardStore, outdated: Sequence[Episode]) -> ScoringJob:
        return ScoringJob(
            root=dataset.root,
            settings=self.settings.with_absolute_paths(),
            shard_dir=shards.folder,
            logs=new_logs(_output_folder(self.logs_dir, dataset, "logs")),
            shares=split_evenly({episode.id: len(episode) for episode in outdated}, self.workers),
        )


def shard_folder(dataset: Dataset, settings: AnnotationSettings, chosen: Path | None = None) -> Path:
    return _output_folder(chosen, dataset, f"shards/{settings.score_name}")


def _require_episodes(dataset: Dataset) -> Dataset:
    if not len(dataset):
        raise InputError(f"{dataset.root} has no episodes to annotate. Record some first.")
    return dataset


def _output_folder(chosen: Path | None, dataset: Dataset, default: str) -> Path:
    folder = chosen.expanduser().resolve() if chosen else _work_folder(dataset) / default
    if any(folder.is_relative_to(dataset.root / name) for name in ("data", "videos", "meta", ".recorder")):
        raise InputError(f"The folder {folder} is among the dataset's own files. Choose a folder outside the dataset.")
    return folder


def _work_folder(dataset: Dataset) -> Path:
    top = dataset.root.parent if dataset.holds_discards else dataset.root
    return work_folder(top, "annotate") / dataset.root.relative_to(top)
