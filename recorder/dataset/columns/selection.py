"""Finds the values of a vector that a user names."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from recorder.dataset.quality.groups import limbs_of
from recorder.dataset.read.dataset import Dataset
from recorder.errors import InputError, suggest
from recorder.meta.format.schema import CAPTURE_PREFIX, STANDARD, Feature


def is_vector(key: str, feature: Feature) -> bool:
    """A window of vectors counts: its values are those of one sample."""
    is_ours = key in STANDARD or key.startswith(CAPTURE_PREFIX)
    return feature.is_numeric and len(feature.sample.shape) == 1 and not is_ours


def value_names(feature: Feature) -> list[str]:
    return [] if feature.is_camera else feature.sample.flat_names() or []


def split_value(name: str, dataset: Dataset) -> tuple[str, str] | None:
    """Reads `FEATURE:VALUE`. None if the dataset has no such feature."""
    key = max((key for key in dataset.features if name.startswith(f"{key}:")), key=len, default=None)
    return None if key is None else (key, name[len(key) + 1 :])


def slices_of(dataset: Dataset, key: str) -> dict[str, range]:
    """The column's slices in `modality.json`, by `state.<name>` or `action.<name>`."""
    slices = dataset.modality.slices() if dataset.modality else {}
    width = dataset.features[key].shape[-1]
    return {name: range(a, b) for name, (column, a, b) in slices.items() if column == key and a < b <= width}


def find_places(dataset: Dataset, key: str, name: str) -> list[int]:
    """`name` is a value's name, a slice's, a limb's, a position, a range of them, or a pattern. Empty if it is none."""
    feature = dataset.features[key]
    names, groups = value_names(feature), _groups(dataset, key)
    if names.count(name) > 1:
        raise InputError(f"{key} has several values named {name!r}. Give the position of the one that you mean.")
    if name in names:
        return [names.index(name)]
    if name in groups:
        return groups[name]
    if ends := re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", name):
        first, last = int(ends[1]), int(ends[2] or ends[1])
        return list(range(first, last + 1)) if last < feature.shape[-1] else []
    return [place for place, each in enumerate(names) if fnmatchcase(each, name)]


def require_places(dataset: Dataset, key: str, name: str) -> list[int]:
    if places := find_places(dataset, key, name):
        return places
    known = [*value_names(dataset.features[key]), *_groups(dataset, key)]
    hint = f" {suggest(name, known)}" if known and not name[:1].isdecimal() else ""
    last = dataset.features[key].shape[-1] - 1
    raise InputError(f"{key} of {dataset.root} has no value {name!r}. Its positions are 0 to {last}.{hint}")


def _groups(dataset: Dataset, key: str) -> dict[str, list[int]]:
    limbs = {limb: places for limb, places in limbs_of(value_names(dataset.features[key])).items() if limb}
    return limbs | {name.partition(".")[2]: list(places) for name, places in slices_of(dataset, key).items()}
