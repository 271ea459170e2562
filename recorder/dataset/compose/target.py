"""The features of the dataset that an edit, export, merge or repair writes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from recorder.dataset.compose.features import Conversion, common_features, in_format
from recorder.dataset.compose.modality import export_modality
from recorder.dataset.read.dataset import Dataset
from recorder.errors import DatasetError, NeedsOptionsError
from recorder.meta.format.arrays import Array
from recorder.meta.format.info import Info, Version
from recorder.meta.format.layouts.versions import layout_type
from recorder.meta.format.mends import mending_command
from recorder.meta.format.modality import Modality
from recorder.meta.format.schema import Feature, scalar
from recorder.text import Tell

NUMBERING = frozenset({"frame_index", "index", "episode_index"})
_FORMAT_SPECIFIC = ("total_videos", "total_chunks", "data_files_size_in_mb", "video_files_size_in_mb")

Value = TypeVar("Value")


@dataclass(frozen=True)
class TargetFeatures:
    """The Composer writes exactly these features."""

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
        try:
            target = cls._of(sources, common_features(sources, tell), first.info.codebase_version, first.fps, tell)
        except NeedsOptionsError as error:  # an edit has no such options
            root = first.root.parent if first.holds_discards else first.root
            raise DatasetError(f"{error.lead}{mending_command(root, error.options)}") from None
        return replace(target, modality=first.modality)

    @classmethod
    def for_export(
        cls,
        datasets: Sequence[Dataset],
        version: Version,
        tell: Tell,
        plain: bool,
        conversion: Conversion | None = None,
    ) -> TargetFeatures:
        """Computes new timestamps. `plain` leaves out the `capture.*` columns."""
        features = common_features(datasets, tell, plain, conversion)
        features |= {"timestamp": scalar(layout_type(version).TIME_DTYPE)}
        target = cls._of(datasets, features, version, (conversion.fps if conversion else None) or datasets[0].fps, tell)
        origins = {key: origin for key, origin in target.origins.items() if key != "timestamp"}
        return replace(target, origins=origins, modality=export_modality(datasets, target.features, version))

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
