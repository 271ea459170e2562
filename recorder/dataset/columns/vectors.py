"""The steps that join columns, choose a vector's values, change a type, and drop features."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

import numpy as np

from recorder.dataset.columns.changes import ColumnChanges, listed
from recorder.dataset.columns.column_map import (
    ColumnMap,
    ValuePlace,
    checked_name,
    feature_key,
    require_changeable,
    require_no_tasks,
)
from recorder.dataset.columns.selection import find_places, is_vector, require_places, split_value, value_names
from recorder.dataset.read.dataset import Dataset
from recorder.errors import InputError, suggest
from recorder.meta.format.relative_stats import RelativeStats, with_relative_stats
from recorder.meta.format.schema import CAPTURE_PREFIX, STANDARD, Feature, scalar


def joining(dataset: Dataset, changes: ColumnChanges) -> ColumnMap:
    """A column that is joined whole is removed. A dataset that has only the joined column is left as it is."""
    step, whole = ColumnMap.unchanged(dataset.features), set[str]()
    for key, given in changes.join.items():
        parts = listed(given)
        known = [part for part in parts if part in dataset.features or split_value(part, dataset)]
        if key in dataset.features and len(known) < len(parts) and set(known) <= {key}:
            continue
        values = [value for part in parts for value in _values_of_part(dataset, part)]
        _require_each_once(key, values)
        if key in dataset.features and all(value.key != key for value in values) and key not in listed(changes.drop):
            raise InputError(f"{dataset.root} has {key} already. Join it too, or rename it and then drop it.")
        feature = with_relative_stats(
            _joined_feature(dataset, values), RelativeStats.declared(dataset.features.get(key))
        )
        step.set_values(checked_name(key), feature, values)
        step.used.add(key)
        whole |= dataset.features.keys() & parts
    for key in whole - step.values.keys():
        step.remove(key)
    return step


def choosing(dataset: Dataset, changes: ColumnChanges) -> ColumnMap:
    step = ColumnMap.unchanged(dataset.features)
    for key in (key for key in changes.choose if key in dataset.features):
        _require_vector(dataset, key)
        _keep_places(step, key, [n for name in listed(changes.choose[key]) for n in require_places(dataset, key, name)])
        step.used.add(key)
    return step


def casting(dataset: Dataset, changes: ColumnChanges) -> ColumnMap:
    step = ColumnMap.unchanged(dataset.features)
    for key, dtype in ((key, dtype) for key, dtype in changes.dtype.items() if key in dataset.features):
        require_changeable(key)
        feature = dataset.features[key]
        if not scalar(str(dtype)).is_numeric:
            raise InputError(f"{dtype!r} is not a type of numbers. Use one such as float32, float64, int64 or bool.")
        if not feature.is_numeric or key.startswith(CAPTURE_PREFIX):
            raise InputError(f"The type of {key} cannot change. Only a feature of numbers can have another.")
        if "int" not in dtype:
            require_no_tasks(dataset, key)
        values = [ValuePlace(key, place) for place in range(feature.shape[-1])]
        step.set_values(key, feature.model_copy(update={"dtype": dtype}), values)
        step.used.add(key)
    return step


def dropping(dataset: Dataset, names: Collection[str]) -> ColumnMap:
    step, features = ColumnMap.unchanged(dataset.features), dataset.features
    gone = {key: set[int]() for key, feature in features.items() if is_vector(key, feature)}
    for name in names:
        keys = [key] if (key := feature_key(name, features)) else _matching(name, features)
        for key in keys:
            require_changeable(key)
            step.remove(key)
        scope, value = split_value(name, dataset) or (None, name)
        if not keys and scope in gone:
            found = {str(scope): find_places(dataset, str(scope), value)}
        else:  # a position means nothing without its vector
            found = {} if keys or name[:1].isdecimal() else {key: find_places(dataset, key, name) for key in gone}
        for key, places in found.items():
            gone[key].update(places)
        if keys or any(found.values()):
            step.used.add(name)
    for key, dropped in ((key, dropped) for key, dropped in gone.items() if dropped and key in step.features):
        kept = [place for place in range(features[key].shape[-1]) if place not in dropped]
        _keep_places(step, key, kept) if kept else step.remove(key)
    return step


def _matching(pattern: str, features: Collection[str]) -> list[str]:
    return [key for key in features if key not in STANDARD and fnmatchcase(key, pattern)]


def _keep_places(step: ColumnMap, key: str, places: Sequence[int]) -> None:
    feature, values = step.before[key], [ValuePlace(key, place) for place in places]
    _require_each_once(key, values)
    names = [value_names(feature)[place] for place in places] if value_names(feature) else None
    step.set_values(
        key, feature.model_copy(update={"shape": (*feature.shape[:-1], len(places)), "names": names}), values
    )


def _require_each_once(key: str, values: Sequence[ValuePlace]) -> None:
    if not values:
        raise InputError(f"{key} would have no values. Name at least one, or drop it.")
    if twice := [value for value, count in Counter(values).items() if count > 1]:
        raise InputError(f"{key} would hold value {twice[0].place} of {twice[0].key} twice. Name it once.")


def _require_vector(dataset: Dataset, key: str) -> None:
    require_changeable(key)
    require_no_tasks(dataset, key)
    if not is_vector(key, feature := dataset.features[key]):
        raise InputError(
            f"{key} is {feature.dtype} of shape {list(feature.shape)}, and not one of the robot's vectors."
        )


def _values_of_part(dataset: Dataset, part: str) -> list[ValuePlace]:
    key, value = (part, None) if part in dataset.features else split_value(part, dataset) or (part, None)
    if key not in dataset.features:
        raise InputError(f"{dataset.root} has no column {part!r} to join. {suggest(part, dataset.info.columns)}")
    _require_vector(dataset, key)
    if dataset.features[key].is_window:
        raise InputError(f"{key} is a window, whose samples have times of their own. It cannot be joined.")
    places = range(dataset.features[key].shape[-1]) if value is None else require_places(dataset, key, value)
    return [ValuePlace(key, place) for place in places]


def _joined_feature(dataset: Dataset, values: Sequence[ValuePlace]) -> Feature:
    """Names that are missing, or that two columns share, are made from the column's name."""
    features = {value.key: dataset.features[value.key] for value in values}
    types = [feature.dtype for feature in features.values()]
    dtype = np.result_type(*([each for each in types if "float" in each] or types)).name
    own = {key: value_names(feature) for key, feature in features.items()}
    counts = Counter(own[key][place] for key, place in values if own[key])
    ends = Counter(key.rpartition(".")[2] for key in features)
    names = []
    for key, place in values:
        column = end if ends[end := key.rpartition(".")[2]] == 1 else key
        if own[key]:
            is_shared = any(counts[name] > 1 for name in own[key])
            names.append(f"{column}.{own[key][place]}" if is_shared else own[key][place])
        else:
            names.append(column if features[key].shape == (1,) else f"{column}_{place}")
    return Feature(dtype=dtype, shape=(len(values),), names=names)
