"""Proof that a dataset trains: the results of one seeded step of a LeRobot policy. See docs/how-to/train.md."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from recorder.errors import InputError
from recorder.meta.format.info import json_bytes
from recorder.training.snapshot.data import Request, Results, Rows, fingerprint, readable_batch, require_finite_columns

PARTS = ("output_dict", "grad_stats", "param_stats", "actions")
FACTS = "snapshot.json"


class Facts(BaseModel):
    """The settings, versions and data that produced the results."""

    settings: dict[str, Any]
    versions: dict[str, str]
    batch: Rows
    dataset: dict[str, str]


@dataclass(frozen=True)
class Snapshot:
    results: Results
    facts: Facts

    @classmethod
    def load(cls, folder: Path) -> Snapshot:
        from safetensors import SafetensorError
        from safetensors.numpy import load

        name = FACTS
        try:
            facts, results = Facts.model_validate_json((folder / name).read_bytes()), {}
            for part in PARTS:
                name = f"{part}.safetensors"
                results[part] = load((folder / name).read_bytes())
        except (OSError, ValueError, SafetensorError):
            raise InputError(
                f"{folder / name} is missing or damaged. Give --against a folder that `recorder snapshot` wrote."
            ) from None
        return cls(results, facts)

    def save(self, folder: Path) -> None:
        """The folder appears complete or not at all."""
        from safetensors.numpy import save

        partial = folder.with_name(f".{folder.name}.{os.getpid()}.partial")
        partial.mkdir(parents=True)
        try:
            for part in PARTS:
                (partial / f"{part}.safetensors").write_bytes(save(self.results[part]))
            (partial / FACTS).write_bytes(json_bytes(self.facts.model_dump()))
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def take_snapshot(request: Request, progress: Callable[[int, int], None]) -> Snapshot:
    """Call this before anything imports huggingface_hub, which reads HF_HUB_OFFLINE only on import."""
    os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    from recorder.training.snapshot import step
    from recorder.training.snapshot.settings import policy_config

    config, rows = policy_config(request.policy, request.overrides), request.rows()
    require_finite_columns(request)
    digests = fingerprint(request, progress)
    with tempfile.TemporaryDirectory(prefix="recorder-snapshot-") as scratch:
        root, batch = readable_batch(request, rows, Path(scratch, "excerpt"))
        results, settings = step.run(request, config, root, batch, Path(scratch, "cache"))
    request.dataset.require_unedited()
    return Snapshot(results, Facts(settings=settings, versions=step.versions(request), batch=rows, dataset=digests))
