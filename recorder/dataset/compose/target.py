"""The features of the dataset that an edit, export, merge or repair writes."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from recorder.dataset.compose.features import common_features, in_format
from recorder.dataset.read.dataset import Dataset
from recorder.meta.format.arrays import Array
from recorder.meta.format.info import Info, Version
from recorder.meta.format.layouts.versions import layout_type
from recorder.meta.format.modality import DEFAULT_COLUMN, TASK_ANNOTATION, Modality, ModalityEntry, Slice, section_of
from recorder.meta.format.schema import IMAGE_PREFIX, Feature, scalar
from recorder.text import Tell

NUMBERING = frozenset({"frame_index", "index", "episode_index"})
_FORMAT_SPECIFIC = ("total_videos", "total_chunks", "data_files_size_in_mb", "video_files_size_in_mb")

Value = TypeVar("Value")


@dataclass(frozen=True)
class TargetFeatures:
    """The Composer writes exactly these features. To rename or drop one, change this value and nothing else."""

    version: Version
    fps: float
    features: dict[str, Feature]  # as `info.json` will declare them
    origins: dict[str, str]  # each feature's key in the sources. A feature with none is computed from row numbers
    modality: Modality | None
    known_columns: frozenset[str]  # a source episode with any other column stops the command, so that no data is lost

    @classmethod
    def for_edit(cls, datasets: Sequence[Dataset], tell: Tell) -> TargetFeatures:
        """Keeps the first dataset's format and modality, and each episode's timestamps."""
        first, sources = datasets[0], [dataset for dataset in datasets if len(dataset)] or datasets
        target = cls._of(sources, common_features(sources, tell), first.info.codebase_version, first.fps, tell)
        return replace(target, modality=first.modality)

    @classmethod
    def for_export(cls, datasets: Sequence[Dataset], version: Version, tell: Tell, plain: bool) -> TargetFeatures:
        """Computes new timestamps. `plain` leaves out the `capture.*` columns."""
        features = common_features(datasets, tell, plain) | {"timestamp": scalar(layout_type(version).TIME_DTYPE)}
        target = cls._of(datasets, features, version, datasets[0].fps, tell)
        origins = {key: origin for key, origin in target.origins.items() if key != "timestamp"}
        return replace(target, origins=origins, modality=_export_modality(datasets, target.features, version))

    @classmethod
    def _of(
        cls, datasets: Sequence[Dataset], features: dict[str, Feature], version: Version, fps: float, tell: Tell
    ) -> TargetFeatures:
        fps = int(fps) if fps == int(fps) else fps
        stored = in_format(features, version, fps, tell)
        language = {key for each in datasets for key, feature in each.features.items() if feature.dtype == "language"}
        origins = {key: key for key in stored if key not in NUMBERING}
        return cls(version, fps, stored, origins, None, frozenset({*features, *language}))

    def with_columns(self, added: Mapping[str, Feature]) -> TargetFeatures:
        """Adds or replaces columns. Their values come from `EpisodeCopy.columns`, or else from the source."""
        features, origins = self.features | dict(added), self.origins | {key: key for key in added}
        return replace(self, features=features, origins=origins, known_columns=self.known_columns.union(added))

    @property
    def source_features(self) -> dict[str, Feature]:
        """The same features, under the keys that they have in the sources."""
        return {self.origins.get(key, key): feature for key, feature in self.features.items()}

    def rekeyed(self, by_source_key: Mapping[str, Value]) -> dict[str, Value]:
        """Replaces the sources' keys with the target's, and leaves out what the target lacks."""
        keys = dict(zip(self.source_features, self.features, strict=True))
        return {keys[origin]: value for origin, value in by_source_key.items() if origin in keys}

    def timestamps(self, rows: int) -> Array:
        return (np.arange(rows).reshape(-1, 1) / self.fps).astype(self.features["timestamp"].dtype)

    def empty_info(self, like: Info) -> Info:
        """The `info.json` before the first episode. `like` gives the robot type, collection info and unknown keys."""
        layout = layout_type(self.version)
        return Info(
            codebase_version=self.version,
            robot_type=like.robot_type,
            fps=self.fps,
            data_path=layout.DATA_PATH,
            video_path=layout.VIDEO_PATH if any(feature.is_video for feature in self.features.values()) else None,
            features=self.features,
            script_config=like.script_config,
            data_collection_info=like.data_collection_info,
            **{name: value for name, value in (like.model_extra or {}).items() if name not in _FORMAT_SPECIFIC},
        )


def _export_modality(sources: Sequence[Dataset], features: dict[str, Feature], version: str) -> Modality | None:
    if modality := next((source.modality for source in sources if source.modality), None):
        return _without(modality, {key for source in sources for key in source.features} - features.keys())
    return _whole_columns(features) if layout_type(version).NEEDS_MODALITY else None


def _without(modality: Modality, gone: Collection[str]) -> Modality:
    """GR00T fails on an entry whose feature is gone. Camera keys are spelled out, as its versions guess differently."""
    modality = modality.model_copy(deep=True)
    for name, entry in modality.video.items():
        entry.original_key = entry.original_key or (name if name.startswith(IMAGE_PREFIX) else IMAGE_PREFIX + name)
    for entries in (modality.state, modality.action, modality.video, modality.annotation):
        for name in [name for name, entry in entries.items() if entry.original_key in gone]:
            del entries[name]
    return modality


def _whole_columns(features: dict[str, Feature]) -> Modality:
    """One slice for each vector, for a dataset with no `modality.json`. GR00T cannot slice a column of several axes."""
    sections: dict[str, dict[str, Slice]] = {"state": {}, "action": {}}
    for key, feature in features.items():
        if feature.is_numeric and len(feature.shape) == 1 and (section := section_of(key)):
            original_key = None if key == DEFAULT_COLUMN[section] else key
            name = key.partition(".")[2] or key
            sections[section][name] = Slice(start=0, end=feature.shape[0], original_key=original_key)
    cameras = (key for key, feature in features.items() if feature.is_video)
    videos = {key.removeprefix(IMAGE_PREFIX): ModalityEntry(original_key=key) for key in cameras}
    return Modality(**sections, video=videos, annotation=TASK_ANNOTATION)
