"""The `modality.json` of an export or merge."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from math import prod

from recorder.dataset.read.dataset import Dataset
from recorder.meta.format.modality import DEFAULT_COLUMN, TASK_ANNOTATION, Modality, ModalityEntry, Slice, section_of
from recorder.meta.format.schema import IMAGE_PREFIX, Feature
from recorder.meta.format.versions import layout_type


def modality_for(sources: Sequence[Dataset], features: dict[str, Feature], version: str) -> Modality | None:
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
            sections[section][name] = Slice(start=0, end=prod(feature.shape), original_key=original_key)
    videos = {
        key.removeprefix(IMAGE_PREFIX): ModalityEntry(original_key=key) for key, f in features.items() if f.is_video
    }
    return Modality(**sections, video=videos, annotation=TASK_ANNOTATION)
