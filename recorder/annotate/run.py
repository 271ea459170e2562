"""One run of `recorder annotate`: compute the scores, then write them into the dataset."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from recorder.annotate.cluster.distribution import Distribution
from recorder.annotate.cluster.job import ScoringJob, split_evenly
from recorder.annotate.cluster.shards import ShardStore
from recorder.annotate.output import default_repo_id, write_results
from recorder.annotate.scorer import EpisodeScores
from recorder.annotate.scorers import make_scorer
from recorder.annotate.settings import AnnotationSettings
from recorder.annotate.summary import summary
from recorder.dataset.compose.features import Progress, Tell
from recorder.dataset.edit.editor import editing
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import InputError


@dataclass(frozen=True)
class AnnotationRun:
    folder: Path
    settings: AnnotationSettings
    distribution: Distribution
    tell: Tell

    def compute(self, progress: Progress) -> None:
        """Computes the missing shards, if this run uses shards. Does not lock the dataset."""
        if self.distribution.stage == "aggregate" or not self.distribution.uses_shards(self.settings):
            return
        with _require_episodes(Dataset(self.folder)) as dataset:
            shards = self._shards(dataset)
            outdated = self._outdated(dataset, shards)
            if outdated and self.distribution.workers > 1:
                from recorder.annotate.cluster.executors import run_locally

                run_locally(self._job(dataset, shards, outdated), progress)
                return
            for done, episode in enumerate(outdated, 1):
                shards.compute(episode)
                progress(done, len(outdated))

    def write(self, repo_id: str | None, progress: Progress) -> list[str]:
        """Merges the shards, or scores now if the run uses none. Returns the lines of the summary."""
        with editing(self.folder, self.tell) as editor:
            dataset, settings = _require_episodes(editor.dataset), self.settings
            repo_id, scorer = repo_id or default_repo_id(dataset), make_scorer(dataset, settings)
            scores_of: Callable[[Episode], EpisodeScores] = scorer.score
            if self.distribution.uses_shards(settings):
                scores_of = ShardStore(self.distribution.shard_folder(dataset, settings), dataset, scorer).merged()
            signals = scorer.describe()
            write_results(editor, scores_of, signals, settings, repo_id, self.tell, progress)
            return list(summary(editor.dataset, settings, list(signals), repo_id))

    def submit(self, sbatch: dict[str, object], merge_command: Callable[[ScoringJob], list[str]]) -> None:
        """Submits the compute stage and the merge stage to SLURM."""
        from recorder.annotate.cluster.executors import submit_array, submit_merge

        with _require_episodes(Dataset(self.folder)) as dataset:
            shards = self._shards(dataset)
            outdated = [] if self.distribution.stage == "aggregate" else self._outdated(dataset, shards)
            job = self._job(dataset, shards, outdated)
        array = None
        if job.shares:
            gpus = 1 if (self.settings.device or "").startswith("cuda") else None
            array = submit_array(job, sbatch | {"gpus": gpus})
            self.tell(f"Submitted job {array}, an array of {len(job.shares)}. Its logs are in {job.logs}")
        if self.distribution.stage != "compute":
            named, logs = sbatch | {"job-name": f"{sbatch['job-name']}-merge"}, job.logs / "merge"
            merge = submit_merge(merge_command(job), logs, named, array)
            self.tell(f"Submitted job {merge}, which merges. Its summary or error will be in {logs}")

    def _shards(self, dataset: Dataset) -> ShardStore:
        folder = self.distribution.shard_folder(dataset, self.settings)
        return ShardStore(folder, dataset, make_scorer(dataset, self.settings))

    def _outdated(self, dataset: Dataset, shards: ShardStore) -> list[Episode]:
        outdated = shards.outdated()
        self.tell(f"{len(outdated)} of {len(dataset)} episodes need scoring. Shards are in {shards.folder}")
        return outdated

    def _job(self, dataset: Dataset, shards: ShardStore, outdated: Sequence[Episode]) -> ScoringJob:
        return ScoringJob(
            root=dataset.root,
            settings=self.settings.with_absolute_paths(),
            shard_dir=shards.folder,
            logs=self.distribution.new_log_folder(dataset),
            shares=split_evenly(outdated, self.distribution.workers),
        )


def _require_episodes(dataset: Dataset) -> Dataset:
    if not len(dataset):
        raise InputError(f"{dataset.root} has no episodes to annotate. Record some first.")
    return dataset
