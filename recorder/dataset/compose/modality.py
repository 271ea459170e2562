"""The `modality.json` of an export."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from recorder.dataset.quality.groups import limbs_of
from recorder.dataset.read.dataset import Dataset
from recorder.meta.format.layouts.versions import layout_type
from recorder.meta.format.modality import DEFAULT_COLUMN, TASK_ANNOTATION, Modality, ModalityEntry, Slice, section_of
from recorder.meta.format.schema import IMAGE_PREFIX, Feature


def export_modality(sources: Sequence[Dataset], features: dict[str, Feature], version: str) -> Modality | None:
    if modality := next((source.modality for source in sources if source.modality), None):
        return _without(modality, {key for source in sources for key in source.features} - features.keys())
    return _from_names(features) if layout_type(version).NEEDS_MODALITY else None


def _without(modality: Modality, gone: Collection[str]) -> Modality:
    """GR00T fails on an entry whose feature is gone. Camera keys are spelled out, as its versions guess differently."""
    modality = modality.model_copy(deep=True)
    for name, entry in modality.video.items():
        entry.original_key = modality.video_key(name)
    for entries in (modality.state, modality.action, modality.video, modality.annotation):
        for name in [name for name, entry in entries.items() if entry.original_key in gone]:
            del entries[name]
    return modality


def _from_names(features: dict[str, Feature]) -> Modality:
    """For a dataset with no `modality.json`. GR00T cannot slice a column of several axes."""
    sections: dict[str, dict[str, Slice]] = {"state": {}, "action": {}}
    for key in sorted(features, key=lambda key: key not in DEFAULT_COLUMN.values()):
        if features[key].is_numeric and len(features[key].shape) == 1 and (section := section_of(key)):
            original_key = None if key == DEFAULT_COLUMN[section] else key
            whole = key.partition(".")[2] or key
            limbs = {f"{whole}_{limb}" if original_key else limb: at for limb, at in _limb_slices(features[key])}
            for name, places in (limbs or {whole: range(features[key].shape[0])}).items():
                unique = key.replace(".", "_") if name in sections[section] else name
                sections[section][unique] = Slice(start=places.start, end=places.stop, original_key=original_key)
    cameras = (key for key, feature in features.items() if feature.is_video)
    videos = {key.removeprefix(IMAGE_PREFIX): ModalityEntry(original_key=key) for key in cameras}
    return Modality(**sections, video=videos, annotation=TASK_ANNOTATION)


def _limb_slices(feature: Feature) -> Iterator[tuple[str, range]]:
    """None, unless there are several limbs and each one's values lie together."""
    limbs = limbs_of(feature.flat_names() or ())
    if len(limbs) > 1 and all(places[-1] - places[0] + 1 == len(places) for places in limbs.values()):
        rest = "arm" if limbs.keys() <= {"", "gripper", "hand"} else "other"
        yield from ((limb or rest, range(places[0], places[-1] + 1)) for limb, places in limbs.items())
