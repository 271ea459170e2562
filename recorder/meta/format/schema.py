"""The features of a dataset's rows, and whether new episodes match an existing dataset."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, model_validator

from recorder.meta.format.depth import DepthScale
from recorder.meta.format.modality import Modality, contrast
from recorder.meta.user_input import UserInput, explained

Format = Literal["v3.0", "v2.1"]
MAX_FPS = 1000
MAX_EPISODE_S = 900  # float32 timestamps fail LeRobot's checks from 1024 s
MAX_IMAGE_SIDE = 8192
IMAGE_PREFIX = "observation.images."
CAPTURE_PREFIX = "capture."
WINDOW_TIMES_SUFFIX = ".window_ns"
SUCCESS = "next.success"  # in an export, NaN in this column means that nobody marked the outcome
_NUMERIC = {"bool", "float16", "float32", "float64", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))}


class Encoder(UserInput):
    """The name of an FFmpeg encoder or of a codec (`h264`, `hevc`, `av1`), with FFmpeg options."""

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
    def is_camera(self) -> bool:
        return self.dtype in ("video", "image")

    @property
    def is_numeric(self) -> bool:
        return self.dtype in _NUMERIC

    @property
    def is_window(self) -> bool:
        """Whether its first axis holds a stream's latest samples, so that neighbouring rows overlap."""
        return len(self.shape) > 1 and not self.is_camera and bool(self.info and self.info.get("is_window"))

    @property
    def size(self) -> tuple[int, int]:
        """An image's (width, height), whether its shape has the channels first or last."""
        channels_first = self.shape[0] in (1, 3) and self.shape[2] not in (1, 3)
        height, width = self.shape[1:] if channels_first else self.shape[:2]
        return width, height

    @property
    def video_info(self) -> dict[str, Any]:
        return self.info or (self.model_extra or {}).get("video_info") or {}

    @property
    def is_depth(self) -> bool:
        """Depth has one channel. Some v2.1 datasets flag three-channel images too, but all readers see colour."""
        if not self.is_camera or len(self.shape) != 3 or 1 not in self.shape[::2]:
            return False
        return bool(self.video_info.get("is_depth_map") or self.video_info.get("video.is_depth_map"))

    @property
    def depth_scale(self) -> DepthScale | None:
        with explained("A depth feature's info"):
            return DepthScale.of(self.video_info) if self.is_depth else None

    def flat_names(self) -> list[str] | None:
        """One name for each value, from a list, nested lists or a dict. None if the count does not match the shape."""
        names = self.names
        if isinstance(names, dict):
            groups = list(names.values())
            names = groups if all(isinstance(group, list) for group in groups) else list(names)
        if not isinstance(names, list):
            return None
        flat = [str(name) for group in names for name in (group if isinstance(group, list) else [group])]
        return flat if (len(flat),) == self.shape else None

    @property
    def sample(self) -> Feature:
        """One sample of a window, which is what its names are for. Any other feature is its own sample."""
        return self.model_copy(update={"shape": self.shape[1:], "info": None}) if self.is_window else self


def scalar(dtype: str) -> Feature:
    return Feature(dtype=dtype, shape=(1,))


def window(dtype: str, shape: tuple[int, ...], names: Any = None) -> Feature:
    return Feature(dtype=dtype, shape=shape, names=names, info={"is_window": True})


def video(
    size: tuple[int, int], axes: Sequence[str] = ("height", "width", "channels"), depth: DepthScale | None = None
) -> Feature:
    shape = (size[1], size[0], 1 if depth else 3)
    return Feature(dtype="video", shape=shape, names=list(axes), info=depth.info() if depth else None)


def even(size: tuple[int, int]) -> tuple[int, int]:
    """The video size for an image size. 4:2:0 needs even sides, so an odd side repeats its last line."""
    return size[0] + size[0] % 2, size[1] + size[1] % 2


STANDARD = {
    "timestamp": scalar("float32"),
    "frame_index": scalar("int64"),
    "episode_index": scalar("int64"),
    "index": scalar("int64"),
    "task_index": scalar("int64"),
}


def capture_columns(stream: str) -> tuple[str, str]:
    """The time and stale columns of a stream. LeRobot treats any name that contains `image` as a camera."""
    prefix = CAPTURE_PREFIX + stream.replace("image", "img")
    return f"{prefix}.time_ns", f"{prefix}.stale"


def window_times_column(key: str) -> str:
    """The column with the capture time of each sample in a feature's window."""
    return f"{CAPTURE_PREFIX}{key}{WINDOW_TIMES_SUFFIX}"


def stale_columns(keys: Iterable[str]) -> dict[str, str]:
    """The `capture.<stream>.stale` keys, by stream."""
    found = (re.fullmatch(rf"{re.escape(CAPTURE_PREFIX)}(.+)\.stale", key) for key in keys)
    return {match[1]: match[0] for match in found if match}


def check_key(name: str) -> str:
    """Keys become folder names and parts of column names."""
    if not re.fullmatch(r"\w[\w. -]{0,199}", name):
        raise ValueError(f"{name!r} cannot name a feature. Use letters, digits, '_', '-' and '.'.")
    return name


def check_feature_name(name: str) -> str:
    """Checks the name of a feature that is not a camera."""
    if name in (*STANDARD, "task") or "_is_pad" in name or name.startswith(("language_", CAPTURE_PREFIX)):
        raise ValueError(f"the name {name!r} is reserved. Choose another.")
    if "image" in name:
        raise ValueError(f"LeRobot would treat {name!r} as a camera. Write `img` for `image`.")
    return check_key(name)


class Schema(UserInput):
    """What a rig or a program wants to record."""

    fps: int = Field(ge=1, le=MAX_FPS)
    features: dict[str, Feature]
    format: Format | None = None  # None: the existing dataset's format, or v3.0 for a new one
    robot_type: str | None = None
    modality: Modality | None = None
    encoder: Encoder | None = None
    codecs: dict[str, str] = {}  # videos that get another codec than the encoder's, in a new dataset
    invented_names: set[str] = set()  # generated value names, where the profile gave only a size

    def differences(self, fps: float, features: dict[str, Feature], modality: Modality | None) -> list[str]:
        """Names each way in which an existing dataset does not fit."""
        differences = [contrast("fps is", f"{fps:g}", self.fps)] if fps != self.fps else []
        for key in {**features, **self.features}:
            if key in STANDARD or key.startswith(CAPTURE_PREFIX):
                continue
            if key not in self.features:
                differences.append(f"the dataset has {key}, but the new episodes do not")
            elif key not in features:
                differences.append(f"the new episodes have {key}, but the dataset does not")
            elif difference := self._difference(features[key], self.features[key]):
                differences.append(f"{key} {difference}")
        if not differences and modality and self.modality:
            differences = modality.conflicts(self.modality)
        return differences

    def _difference(self, old: Feature, new: Feature) -> str | None:
        if old.is_camera and new.is_camera:
            if old.is_depth != new.is_depth:
                return contrast("is", *("depth" if camera.is_depth else "colour" for camera in (old, new)))
            if old.size == new.size or (old.is_video and old.size == even(new.size)):
                return None
            return contrast("is", "{}x{}".format(*old.size), "{}x{}".format(*new.size))
        if old.dtype.rstrip("0123456789") != new.dtype.rstrip("0123456789"):
            return contrast("is", old.dtype, new.dtype)
        if old.shape != new.shape:
            return contrast("has shape", list(old.shape), list(new.shape))
        stored = old.sample.flat_names() or []
        for position, (old_name, name) in enumerate(zip(stored, new.sample.flat_names() or [], strict=False)):
            if old_name != name and (name not in self.invented_names or name in stored):
                return contrast(f"value {position} is named", repr(old_name), repr(name))
        return None
