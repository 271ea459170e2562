"""What a dataset's rows hold, and whether a rig fits a dataset that exists."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, model_validator

from recorder.errors import DatasetError
from recorder.meta.format.depth import DepthScale
from recorder.meta.format.modality import Modality
from recorder.meta.user_input import UserInput, explained

Format = Literal["v3.0", "v2.1"]
MAX_FPS = 1000
MAX_EPISODE_S = 900  # float32 timestamps fail LeRobot's checks from 1024 s
MAX_IMAGE_SIDE = 8192
IMAGE_PREFIX = "observation.images."
CAPTURE_PREFIX = "capture."
SUCCESS = "next.success"  # in an export, NaN there means that nobody marked the outcome


class Encoder(UserInput):
    """An FFmpeg encoder's name, or a codec's (`h264`, `hevc`, `av1`), and FFmpeg options for it."""

    codec: str = "h264"
    options: dict[str, str] = {}

    @model_validator(mode="before")
    @classmethod
    def _accept_a_name(cls, typed: Any) -> Any:
        return {"codec": typed} if isinstance(typed, str) else typed


class Feature(BaseModel):
    """An entry of `features` in `info.json`. Keys that other tools add are kept."""

    model_config = ConfigDict(extra="allow")

    dtype: str
    shape: tuple[NonNegativeInt, ...]
    names: Any = None
    info: dict[str, Any] | None = Field(default=None, exclude_if=lambda info: info is None)

    @property
    def is_video(self) -> bool:
        return self.dtype == "video"

    @property
    def is_picture(self) -> bool:
        return self.dtype in ("video", "image")

    @property
    def is_numeric(self) -> bool:
        return re.fullmatch(r"bool|float(16|32|64)|u?int(8|16|32|64)", self.dtype) is not None

    @property
    def size(self) -> tuple[int, int]:
        """A picture's width and height, whichever end its channels are declared at."""
        channels_first = self.shape[0] in (1, 3) and self.shape[2] not in (1, 3)
        height, width = self.shape[1:] if channels_first else self.shape[:2]
        return width, height

    @property
    def video_info(self) -> dict[str, Any]:
        return self.info or (self.model_extra or {}).get("video_info") or {}

    @property
    def is_depth(self) -> bool:
        """Some v2.1 sets flag three-channel pictures too, which every reader takes for colour."""
        if not self.is_picture or len(self.shape) != 3 or 1 not in self.shape[::2]:
            return False
        return bool(self.video_info.get("is_depth_map") or self.video_info.get("video.is_depth_map"))

    @property
    def depth_scale(self) -> DepthScale | None:
        with explained("A depth feature's info"):
            return DepthScale.of(self.video_info) if self.is_depth else None

    def flat_names(self) -> list[str] | None:
        """One name a value, from any of the forms found in the wild; None where they do not add up to that."""
        names = self.names
        if isinstance(names, dict):
            groups = list(names.values())
            names = groups if all(isinstance(group, list) for group in groups) else list(names)
        if not isinstance(names, list):
            return None
        flat = [str(name) for group in names for name in (group if isinstance(group, list) else [group])]
        return flat if (len(flat),) == self.shape else None


def scalar(dtype: str) -> Feature:
    return Feature(dtype=dtype, shape=(1,))


def video(
    size: tuple[int, int], axes: Sequence[str] = ("height", "width", "channels"), depth: DepthScale | None = None
) -> Feature:
    shape = (size[1], size[0], 1 if depth else 3)
    return Feature(dtype="video", shape=shape, names=list(axes), info=depth.info() if depth else None)


def even(size: tuple[int, int]) -> tuple[int, int]:
    """The size of a picture's video: 4:2:0 needs even sides, so an odd one gains a copy of its last line."""
    return size[0] + size[0] % 2, size[1] + size[1] % 2


STANDARD = {
    "timestamp": scalar("float32"),
    "frame_index": scalar("int64"),
    "episode_index": scalar("int64"),
    "index": scalar("int64"),
    "task_index": scalar("int64"),
}


def capture_columns(stream: str) -> tuple[str, str]:
    """The time and stale columns of a stream. LeRobot takes any name with `image` in it for a picture."""
    prefix = CAPTURE_PREFIX + stream.replace("image", "img")
    return f"{prefix}.time_ns", f"{prefix}.stale"


def stale_columns(keys: Iterable[str]) -> dict[str, str]:
    """Those among these, by stream."""
    found = (re.fullmatch(rf"{re.escape(CAPTURE_PREFIX)}(.+)\.stale", key) for key in keys)
    return {match[1]: match[0] for match in found if match}


def check_key(name: str) -> str:
    """Keys become folder names and parts of column names."""
    if not re.fullmatch(r"\w[\w. -]{0,199}", name):
        raise ValueError(f"{name!r} cannot name a feature. Use letters, digits, '_', '-' and '.'.")
    return name


def check_feature_name(name: str) -> str:
    """For features other than pictures."""
    if name in (*STANDARD, "task") or "_is_pad" in name or name.startswith(("language_", CAPTURE_PREFIX)):
        raise ValueError(f"the name {name!r} is reserved. Choose another.")
    if "image" in name:
        raise ValueError(f"LeRobot would take {name!r} for a picture. Write `img` for `image`.")
    return check_key(name)


class Schema(UserInput):
    """What a rig or a program wants to record."""

    fps: int = Field(ge=1, le=MAX_FPS)
    features: dict[str, Feature]
    format: Format | None = None  # an existing dataset's, or else v3.0
    robot_type: str | None = None
    modality: Modality | None = None
    encoder: Encoder | None = None
    invented_names: set[str] = set()  # stand-ins where the profile gave only a size

    def require_fit(self, where: object, fps: float, features: dict[str, Feature], modality: Modality | None) -> None:
        """Refuses a dataset with other rows than these, naming each difference."""
        differences = [f"fps is {fps:g} there and {self.fps} here"] if fps != self.fps else []
        for key in {**features, **self.features}:
            if key in STANDARD or key.startswith(CAPTURE_PREFIX):
                continue
            if key not in self.features:
                differences.append(f"{key} is there but not here")
            elif key not in features:
                differences.append(f"{key} is here but not there")
            elif difference := self._difference(features[key], self.features[key]):
                differences.append(f"{key} {difference}")
        if not differences and modality and self.modality:
            differences = modality.conflicts(self.modality)
        if differences:
            raise DatasetError(
                f"The dataset at {where} was recorded differently: {'; '.join(differences)}. "
                "Record as it was recorded, or into another folder."
            )

    def _difference(self, there: Feature, here: Feature) -> str | None:
        if there.is_picture and here.is_picture:
            if there.is_depth != here.is_depth:
                return "is depth there and colour here" if there.is_depth else "is colour there and depth here"
            if there.size == here.size or (there.is_video and there.size == even(here.size)):
                return None
            return "is {}x{} there and {}x{} here".format(*there.size, *here.size)
        if there.dtype.rstrip("0123456789") != here.dtype.rstrip("0123456789"):
            return f"is {there.dtype} there and {here.dtype} here"
        if there.shape != here.shape:
            return f"has shape {list(there.shape)} there and {list(here.shape)} here"
        stored = there.flat_names() or []
        for position, (old, new) in enumerate(zip(stored, here.flat_names() or [], strict=False)):
            if old != new and (new not in self.invented_names or new in stored):
                return f"names value {position} {old!r} there and {new!r} here"
        return None
