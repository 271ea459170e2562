"""`meta/info.json`, as any tool may have written it."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError

from recorder.errors import DatasetError
from recorder.meta.modality import Modality
from recorder.meta.schema import Feature

INFO = Path("meta/info.json")
MODALITY = Path("meta/modality.json")
STATS = Path("meta/stats.json")
DISCARDED = Path("discarded")

Version = Literal["v2.0", "v2.1", "v3.0"]


def _check_template(template: str) -> str:
    if re.search(r"[{}]", re.sub(r"\{\w+(:0?\d?d)?\}", "", template)):
        raise ValueError("only plain placeholders such as {episode_index:06d} are allowed")
    return template


def _check_picture(feature: Feature) -> Feature:
    if feature.is_picture and (len(feature.shape) != 3 or not isinstance(feature.video_info, dict)):
        raise ValueError("a camera needs a shape of three numbers, and its info must be an object")
    return feature


Template = Annotated[str, AfterValidator(_check_template)]


class Info(BaseModel):
    model_config = ConfigDict(extra="allow")

    codebase_version: Version
    robot_type: str | None = None
    fps: Annotated[int, Field(gt=0)] | Annotated[float, Field(gt=0, allow_inf_nan=False)]
    total_episodes: NonNegativeInt = 0
    total_frames: NonNegativeInt = 0
    total_tasks: NonNegativeInt = 0
    chunks_size: PositiveInt = 1000
    splits: dict[str, Any] = {}
    data_path: Template | None = None
    video_path: Template | None = None
    features: dict[str, Annotated[Feature, AfterValidator(_check_picture)]]
    # GR00T's extras. LeRobot erases them when it rewrites this file; the ledger brings them back.
    discarded_episode_indices: list[int] | None = None
    script_config: Any = None
    data_collection_info: Any = None

    @property
    def videos(self) -> dict[str, Feature]:
        return {key: feature for key, feature in self.features.items() if feature.is_video}

    @property
    def stills(self) -> dict[str, Feature]:
        """Cameras that are kept in the frame table."""
        return {key: feature for key, feature in self.features.items() if feature.dtype == "image"}

    @property
    def columns(self) -> dict[str, Feature]:
        """All but pictures."""
        return {key: feature for key, feature in self.features.items() if not feature.is_picture}


def json_bytes(content: Any) -> bytes:
    return json.dumps(content, indent=4).encode() + b"\n"


def inside(root: Path, relative: str | Path) -> Path:
    """A path that a dataset names, once it is known to stay under the root."""
    path = Path(relative)
    if path.is_absolute() or ".." in path.parts or not path.parts or "\0" in str(path):
        raise DatasetError(f"The dataset at {root} names {str(relative)!r}, which is outside it. Correct that path.")
    return path


def _read(path: Path, model: type[Info] | type[Modality], defaults: dict[str, Any]) -> Any:
    try:
        return model.model_validate(defaults | json.loads(path.read_bytes()))
    except ValidationError as invalid:
        error = invalid.errors()[0]
        problem = f"{'.'.join(map(str, error['loc']))}: {error['msg']}"
    except (ValueError, TypeError, RecursionError) as error:
        problem = f"not a JSON object: {error}"
    raise DatasetError(f"{path} is not valid ({problem}). Mend it, or choose another folder.")


def read_info(root: Path) -> Info:
    if not (root / INFO).is_file():
        why = f"it has no {INFO}" if root.is_dir() else "it is a file" if root.exists() else "it does not exist"
        raise DatasetError(f"{root} is not a LeRobot dataset: {why}. Name the folder that holds meta/ and data/.")
    info: Info = _read(root / INFO, Info, {})
    return info


def read_modality(root: Path) -> Modality | None:
    if not (root / MODALITY).is_file():
        return None
    modality: Modality = _read(root / MODALITY, Modality, {section: {} for section in Modality.model_fields})
    return modality
