"""GR00T's `meta/modality.json`: named slices of the columns, and named cameras."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import Protocol

from pydantic import BaseModel, ConfigDict, NonNegativeInt

from recorder.errors import suggest

DEFAULT_COLUMN = {"state": "observation.state", "action": "action"}


def section_of(key: str) -> str | None:
    """The section for a column's slices. Like LeRobot, this goes by the column's name."""
    return "state" if key.startswith("observation") else "action" if key.startswith("action") else None


def contrast(subject: str, old: object, new: object) -> str:
    return f"{subject} {old} in the dataset, but {new} in the new episodes"


class Sliceable(Protocol):
    """What an entry needs to know about the feature that it names."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def is_numeric(self) -> bool: ...
    @property
    def is_video(self) -> bool: ...


class ModalityEntry(BaseModel):
    model_config = ConfigDict(extra="allow")

    original_key: str | None = None


TASK_ANNOTATION = {"human.task_description": ModalityEntry(original_key="task_index")}


class Slice(BaseModel):
    model_config = ConfigDict(extra="allow")

    start: NonNegativeInt
    end: NonNegativeInt
    original_key: str | None = None


class Modality(BaseModel):
    """Entries keep their order: GR00T N1.7 may pair cameras by it."""

    model_config = ConfigDict(extra="allow")

    state: dict[str, Slice]
    action: dict[str, Slice]
    video: dict[str, ModalityEntry]
    annotation: dict[str, ModalityEntry]

    def slices(self) -> dict[str, tuple[str, int, int]]:
        """Column, start and end, by `state.<name>` or `action.<name>`."""
        return {
            f"{section}.{name}": (entry.original_key or DEFAULT_COLUMN[section], entry.start, entry.end)
            for section, entries in (("state", self.state), ("action", self.action))
            for name, entry in entries.items()
        }

    def video_key(self, name: str) -> str:
        return self.video[name].original_key or f"observation.images.{name.removeprefix('observation.images.')}"

    def annotation_columns(self) -> list[str]:
        return [entry.original_key or f"annotation.{name}" for name, entry in self.annotation.items()]

    def problems(self, features: Mapping[str, Sliceable]) -> list[str]:
        """A message for each entry that names a missing feature, or a range outside it."""
        columns = {key: prod(feature.shape) for key, feature in features.items() if feature.is_numeric}
        videos = [key for key, feature in features.items() if feature.is_video]
        problems = []
        for name, (key, start, end) in self.slices().items():
            if key not in columns:
                problems.append(f"{name} reads {key!r}, which is not a numeric feature. {suggest(key, columns)}")
            elif not start < end <= columns[key]:
                problems.append(f"{name} takes {start}:{end} of {key}, which has {columns[key]} values.")
        for name, entry in self.video.items():
            if (key := entry.original_key or f"observation.images.{name}") not in videos:
                problems.append(f"video.{name} reads {key!r}, which is not a video feature. {suggest(key, videos)}")
        for name, entry in self.annotation.items():
            if (key := entry.original_key or f"annotation.{name}") not in columns:
                problems.append(f"annotation.{name} reads {key!r}, which is not a column. {suggest(key, columns)}")
        return problems

    def conflicts(self, newer: Modality) -> list[str]:
        """A message for each slice name that the two use for different values."""
        old, new = ({name: "{}[{}:{}]".format(*at) for name, at in each.slices().items()} for each in (self, newer))
        return [contrast(f"{name} is", at, new[name]) for name, at in old.items() if new.get(name, at) != at]
