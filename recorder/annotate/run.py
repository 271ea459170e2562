"""One run of the annotation, in its two stages."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from recorder.annotate.cluster.distribution import Distribution
from recorder.annotate.cluster.job import Job, share_out
from recorder.annotate.cluster.shards import Shards
from recorder.annotate.output import usual_repo_id, write_results
from recorder.annotate.scorer import Result
from recorder.annotate.scorers import make_scorer
from recorder.annotate.settings import Settings
from recorder.annotate.summary import summary
from recorder.dataset.compose.features import Progress, Tell
from recorder.dataset.edit.editor import editing
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import InputError


@dataclass(frozen=True)
class AnnotationRun:
    folder: Path
    settings: Settings
    spread: Distribution
    tell: Tell

    def compute(self, progress: Progress) -> None:
        """Makes the shards, if this run has any, without holding the dataset."""
        if self.spread.stage == "aggregate" or not self.spread.uses_shards(self.settings):
            return
        with _with_episodes(Dataset(self.folder)) as dataset:
            shards = self._shards(dataset)
            to_do = self._to_do(dataset, shards)
            if to_do and self.spread.workers > 1:
                from recorder.annotate.cluster.executors import run_here

                run_here(self._job(dataset, shards, to_do), progress)
                return
            for done, episode in enumerate(to_do, 1):
                shards.compute(episode)
                progress(done, len(to_do))

    def write(self, repo_id: str | None, progress: Progress) -> list[str]:
        """Merges the shards, or scores if this run has none. Returns the summary."""
        with editing(self.folder, self.tell) as editor:
            dataset, settings = _with_episodes(editor.dataset), self.settings
            repo_id, scorer = repo_id or usual_repo_id(dataset), make_scorer(dataset, settings)
            result_of: Callable[[Episode], Result] = scorer.score
            if self.spread.uses_shards(settings):
                result_of = Shards(self.spread.shard_folder(dataset, settings), dataset, scorer).merged()
            signals = scorer.describe()
            write_results(editor, result_of, signals, settings, repo_id, self.tell, progress)
            return list(summary(editor.dataset, settings, list(signals), repo_id))

    def submit(self, sbatch: dict[str, object], merge_command: Callable[[Job], list[str]]) -> None:
        """Leaves the stages to SLURM."""
        from recorder.annotate.cluster.executors import submit_array, submit_merge

        with _with_episodes(Dataset(self.folder)) as dataset:
            shards = self._shards(dataset)
            job = self._job(dataset, shards, [] if self.spread.stage == "aggregate" else self._to_do(dataset, shards))
        array = None
        if job.shares:
            gpus = 1 if (self.settings.device or "").startswith("cuda") else None
            array = submit_array(job, sbatch | {"gpus": gpus})
            self.tell(f"Submitted job {array}, an array of {len(job.shares)}. Its logs are in {job.logs}")
        if self.spread.stage != "compute":
            named, logs = sbatch | {"job-name": f"{sbatch['job-name']}-merge"}, job.logs / "merge"
            merge = submit_merge(merge_command(job), logs, named, array)
            self.tell(f"Submitted job {merge}, which merges. Its summary or error will be in {logs}")

    def _shards(self, dataset: Dataset) -> Shards:
        return Shards(self.spread.shard_folder(dataset, self.settings), dataset, make_scorer(dataset, self.settings))

    def _to_do(self, dataset: Dataset, shards: Shards) -> list[Episode]:
        to_do = shards.to_do()
        self.tell(f"{len(to_do)} of {len(dataset)} episodes need scoring. Shards are in {shards.folder}")
        return to_do

    def _job(self, dataset: Dataset, shards: Shards, to_do: Sequence[Episode]) -> Job:
        return Job(
            root=dataset.root,
            settings=self.settings.for_any_folder(),
            shard_dir=shards.folder,
            logs=self.spread.new_log_folder(dataset),
            shares=share_out(to_do, self.spread.workers),
        )


def _with_episodes(dataset: Dataset) -> Dataset:
    if not len(dataset):
        raise InputError(f"{dataset.root} has no episodes to annotate. Record some first.")
    return dataset
