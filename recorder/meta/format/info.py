"""`meta/info.json`, as any tool may have written it."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError

from recorder.errors import DatasetError
from recorder.meta.format.modality import Modality
from recorder.meta.format.schema import Feature

INFO = Path("meta/info.json")
MODALITY = Path("meta/modality.json")
STATS = Path("meta/stats.json")
DISCARDED = Path("discarded")

Version = Literal["v2.0", "v2.1", "v3.0"]


class SettingError(DatasetError):
    """A key of `info.json` is wrong, and the files show what it should be."""

    def __init__(self, root: Path, problem: str, key: str, value: object) -> None:
        super().__init__(f"{root / INFO} {problem}. Set {json.dumps(key)} to {json.dumps(value)}.")
        self.root, self.problem, self.key, self.value = root, problem, key, value

    def __reduce__(self) -> tuple[type[SettingError], tuple[Path, str, str, object]]:
        return SettingError, (self.root, self.problem, self.key, self.value)


class FormatError(DatasetError):
    """The folder is a dataset, in a format that cannot be read here."""


def _check_template(template: str) -> str:
    if re.search(r"[{}]", re.sub(r"\{\w+(:0?\d?d)?\}", "", template)):
        raise ValueError("only plain placeholders such as {episode_index:06d} are allowed")
    return template


def _check_camera(feature: Feature) -> Feature:
    if feature.is_camera and (len(feature.shape) != 3 or not isinstance(feature.video_info, dict)):
        raise ValueError("a camera needs a shape of three numbers, and its info must be an object")
    return feature


PathTemplate = Annotated[str, AfterValidator(_check_template)]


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
    data_path: PathTemplate | None = None
    video_path: PathTemplate | None = None
    features: dict[str, Annotated[Feature, AfterValidator(_check_camera)]]
    # GR00T's extras. LeRobot erases them when it rewrites this file; the ledger restores them.
    discarded_episode_indices: list[int] | None = None
    script_config: Any = None
    data_collection_info: Any = None

    @property
    def videos(self) -> dict[str, Feature]:
        return {key: feature for key, feature in self.features.items() if feature.is_video}

    @property
    def stills(self) -> dict[str, Feature]:
        """Cameras whose images are stored in the frame table, not in videos."""
        return {key: feature for key, feature in self.features.items() if feature.dtype == "image"}

    @property
    def columns(self) -> dict[str, Feature]:
        """The features that are not cameras."""
        return {key: feature for key, feature in self.features.items() if not feature.is_camera}


def has_lerobot_stats(key: str, feature: Feature) -> bool:
    """If a name contains `image`, LeRobot accepts only statistics in the shape of a camera's."""
    return feature.is_camera or "image" not in key


def json_bytes(content: Any) -> bytes:
    return json.dumps(content, indent=4).encode() + b"\n"


def inside(root: Path, relative: str | Path) -> Path:
    """Returns a path that the dataset names. Raises if that path leaves the root."""
    path = Path(relative)
    if (text := str(path)) == "." or path.anchor or "\0" in text or (".." in text and ".." in path.parts):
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
    raise DatasetError(f"{path} is not valid ({problem}). Correct it, or put back a good copy.")


def read_info(root: Path) -> Info:
    if not (root / INFO).is_file():
        raise _without_info(root)
    try:
        info: Info = _read(root / INFO, Info, {})
    except DatasetError:
        _require_known_version(root, root / INFO)
        raise
    if (storage := getattr(info, "storage_format", None)) not in (None, "lerobot"):
        raise FormatError(f"{root} is stored as {storage}, not as Parquet and mp4 files. Use a copy in that form.")
    by_episode = "{episode_" in (info.data_path or "")
    if info.data_path and by_episode == (info.codebase_version == "v3.0"):  # the version or the path is wrong
        version = _version_of_files(root)
        if version and by_episode != (version == "v3.0"):
            raise _wrong_version(root, info.codebase_version, version)
    return info


def _without_info(root: Path) -> DatasetError:
    _require_known_version(root, root / "meta_data/info.json", "v1.x")
    if _version_of_files(root):
        return DatasetError(f"{root} has lost its {INFO}. Put back a copy of that file.")
    why = f"it has no {INFO}" if root.is_dir() else "it is a file" if root.exists() else "it does not exist"
    near = [*(above for above in root.parents[:2] if root.exists()), *sorted(root.glob("[!.]*/"))[:100]]
    hint = next((f"Did you mean {folder}?" for folder in near if os.access(folder / INFO, os.R_OK)), None)
    return DatasetError(
        f"{root} is not a LeRobot dataset: {why}. {hint or 'Name the folder that holds meta/ and data/.'}"
    )


def _require_known_version(root: Path, path: Path, unstated: str | None = None) -> None:
    stated = None
    with suppress(OSError, ValueError, AttributeError, RecursionError):
        stated = str(json.loads(path.read_bytes()).get("codebase_version", unstated))[:20]
    if stated is None or stated in get_args(Version):
        return
    if re.match(r"v?1\.", stated):
        raise FormatError(
            f"{root} is a LeRobot {stated} dataset, and the oldest that can be read is v2.0. "
            "Convert it with `lerobot.datasets.v2.convert_dataset_v1_to_v2` of LeRobot 0.3.3."
        )
    if re.fullmatch(r"v(3\.[1-9]|[4-9]\.\d)\d*", stated):
        raise FormatError(f"{root} is a LeRobot {stated} dataset, and the newest known is v3.0. Upgrade the recorder.")
    if version := _version_of_files(root):
        raise _wrong_version(root, stated, version)


def _version_of_files(root: Path) -> Version | None:
    signs: dict[Version, str] = {"v3.0": "episodes", "v2.1": "episodes_stats.jsonl", "v2.0": "episodes.jsonl"}
    return next((version for version, name in signs.items() if (root / "meta" / name).exists()), None)


def _wrong_version(root: Path, stated: str, version: Version) -> SettingError:
    return SettingError(
        root, f"gives the version as {stated}, but the files are {version}", "codebase_version", version
    )


def read_modality(root: Path) -> Modality | None:
    if not (root / MODALITY).is_file():
        return None
    modality: Modality = _read(root / MODALITY, Modality, {section: {} for section in Modality.model_fields})
    return modality
