"""Reads a SARM checkpoint's configuration, without torch."""

from __future__ import annotations

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from recorder.errors import InputError

CONFIG, WEIGHTS, PREPROCESSOR = "config.json", "model.safetensors", "policy_preprocessor.json"
_FILES = (CONFIG, WEIGHTS, PREPROCESSOR, "policy_preprocessor*.safetensors")
_HINT = "Give the folder that LeRobot saved, such as checkpoints/last/pretrained_model, or a Hub id."


class _SarmConfig(BaseModel):
    type: Literal["sarm"]
    annotation_mode: Literal["single_stage", "dense_only", "dual"] = "single_stage"
    image_key: str = "observation.images.top"
    state_key: str = "observation.state"
    sparse_subtask_names: list[str] | None = None
    dense_subtask_names: list[str] | None = None


class Checkpoint:
    def __init__(self, folder_or_id: str) -> None:
        self.name, folder = folder_or_id, Path(folder_or_id).expanduser()
        self.folder = folder if folder.exists() else _download(folder_or_id)
        for name in (CONFIG, WEIGHTS, PREPROCESSOR):
            if not (self.folder / name).is_file():
                raise InputError(f"{self.name} has no {name}. {_HINT}")
        try:
            self.config = _SarmConfig.model_validate_json((self.folder / CONFIG).read_text("utf-8-sig", "replace"))
        except ValidationError as error:
            first = error.errors()[0]
            why = ": ".join([*map(str, first["loc"]), first["msg"]])
            raise InputError(f"The {CONFIG} of {self.name} does not describe a SARM model ({why}). {_HINT}") from None

    def heads(self, mode: str) -> dict[str, list[str]]:
        """Returns {head: stage names} for the heads that `mode` selects. A head with one stage has no names."""
        config = self.config
        stages = {"sparse": config.sparse_subtask_names if config.annotation_mode == "dual" else None}
        if config.annotation_mode != "single_stage":
            stages["dense"] = config.dense_subtask_names
        elif mode == "dense":
            raise InputError(f"{self.name} was trained without a dense head. Use --head-mode sparse.")
        return {head: names if names and names[1:] else [] for head, names in stages.items() if mode in (head, "both")}

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for path in (path for pattern in _FILES for path in sorted(self.folder.glob(pattern))):
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    digest.update(block)
        return digest.hexdigest()


def _download(repo_id: str) -> Path:
    """Downloads only JSON and safetensors files. Offline, it uses the Hub's cache."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import httpx  # type: ignore[attr-defined]

    try:
        return Path(snapshot_download(repo_id, allow_patterns=list(_FILES)))
    except (httpx.HTTPError, OSError, ValueError) as error:
        why = str(error).strip().partition("\n")[0][:200].rstrip(".")
        raise InputError(f"{repo_id} is not a folder, and the Hub download failed ({why}). {_HINT}") from None
