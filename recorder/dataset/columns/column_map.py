"""One step of a reshape: where each feature of the result comes from."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import InputError
from recorder.meta.format.schema import (
    IMAGE_PREFIX,
    STANDARD,
    Feature,
    capture_columns,
    check_feature_name,
    check_key,
    window_times_column,
)


class ValuePlace(NamedTuple):
    key: str
    place: int  # along the last axis


@dataclass
class ColumnMap:
    """Each key of `features` is in one of `origins`, `values` and `functions`."""

    before: dict[str, Feature]
    features: dict[str, Feature]
    origins: dict[str, str]  # the earlier key of each feature whose values do not change
    values: dict[str, list[ValuePlace]] = field(default_factory=dict)
    functions: dict[str, Callable[[Episode], pa.Array]] = field(default_factory=dict)
    streams: dict[str, str | None] = field(default_factory=dict)  # new names. None for a camera that is dropped
    slices: dict[str, str] = field(default_factory=dict)  # new names, by `state.<name>` or `action.<name>`
    tasks: dict[str, str] = field(default_factory=dict)  # new texts
    robot_type: str | None = None
    used: set[str] = field(default_factory=set)  # the user's names that this dataset has

    @classmethod
    def unchanged(cls, features: dict[str, Feature]) -> ColumnMap:
        return cls(features, dict(features), {key: key for key in features})

    def new_key(self, old: str) -> str | None:
        """What the feature is called now, or the vector that has taken its values. None if it is gone."""
        kept = (key for key, origin in self.origins.items() if origin == old)
        made = (key for key in (*self.values, *self.functions) if key == old)
        joined = (key for key, values in self.values.items() if any(value.key == old for value in values))
        return next(kept, None) or next(made, None) or next(joined, None)

    def set_values(self, key: str, feature: Feature, values: list[ValuePlace]) -> None:
        self.origins.pop(key, None)
        self.features[key], self.values[key] = feature, values

    def remove(self, key: str) -> None:
        """Also removes the `capture.*` columns that describe the feature."""
        for name in (key, *companions(key, self.before[key])):
            self.features.pop(name, None)
            self.origins.pop(name, None)
        if self.before[key].is_camera:
            self.streams[stream_of(key)] = None


def stream_of(camera: str) -> str:
    return camera.removeprefix(IMAGE_PREFIX)


def companions(key: str, feature: Feature) -> tuple[str, ...]:
    """The `capture.*` columns that are named after a feature. A dataset need not have them."""
    if feature.is_camera:
        return capture_columns(stream_of(key))
    return (window_times_column(key),) if feature.is_window else ()


def feature_key(name: str, keys: Iterable[str]) -> str | None:
    """A camera may be named without its prefix."""
    return next((key for key in (name, IMAGE_PREFIX + name) if key in keys), None)


def require_changeable(key: str) -> None:
    if key in STANDARD:
        raise InputError(f"Every LeRobot dataset needs {key} as it is. Leave it out of the options.")


def require_no_tasks(dataset: Dataset, key: str) -> None:
    """GR00T's annotation columns hold task numbers, which an export renumbers only where it expects them."""
    if key.startswith("annotation.") and "int" in dataset.features[key].dtype:
        raise InputError(f"{key} holds the numbers of tasks, so it must stay a column named `annotation.*`.")


def checked_name(key: str, *, is_camera: bool = False) -> str:
    try:
        if is_camera:
            check_feature_name(check_key(key).replace("image", "img")[:200])
            return key
        return check_feature_name(key)
    except ValueError as error:
        raise InputError(f"Cannot name a feature {key!r}: {error}") from None
