"""How many workers score a dataset, and where their shards and logs go."""

from __future__ import annotations

import hashlib
import os
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from recorder.annotate.settings import AnnotationSettings
from recorder.dataset.read.dataset import Dataset
from recorder.errors import InputError


@dataclass(frozen=True)
class Distribution:
    workers: int
    stage: Literal["compute", "aggregate"] | None
    shard_dir: Path | None
    logs_dir: Path | None
    sbatch: dict[str, object] | None  # sbatch options; None if the run does not use SLURM

    def uses_shards(self, settings: AnnotationSettings) -> bool:
        """A reward model is slow, so its results are always cached as shards."""
        return any((settings.reward_model_path, self.workers > 1, self.stage, self.shard_dir, self.sbatch))

    def shard_folder(self, dataset: Dataset, settings: AnnotationSettings) -> Path:
        return _output_folder(self.shard_dir, dataset, f"shards/{settings.score_name}")

    def new_log_folder(self, dataset: Dataset) -> Path:
        (logs := _output_folder(self.logs_dir, dataset, "logs")).mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=logs))


def _output_folder(chosen: Path | None, dataset: Dataset, default: str) -> Path:
    folder = chosen.expanduser().resolve() if chosen else _work_folder(dataset) / default
    if any(folder.is_relative_to(dataset.root / name) for name in ("data", "videos", "meta", ".recorder")):
        raise InputError(f"The folder {folder} is among the dataset's own files. Choose a folder outside the dataset.")
    return folder


def _work_folder(dataset: Dataset) -> Path:
    """A hidden folder beside the dataset: every node can reach it, and no scan or push of the dataset includes it."""
    top = dataset.root.parent if dataset.holds_discards else dataset.root
    beside = top.parent / f".{top.name}.annotate" / dataset.root.relative_to(top)
    if beside.exists() or os.access(top.parent, os.W_OK):
        return beside
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "teleop-recorder/annotate" / hashlib.sha256(bytes(dataset.root)).hexdigest()[:16]
