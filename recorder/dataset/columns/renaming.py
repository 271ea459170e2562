"""The step that gives new names to features, cameras, values, slices and tasks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from recorder.dataset.columns.changes import ColumnChanges, listed
from recorder.dataset.columns.column_map import (
    ColumnMap,
    checked_name,
    companions,
    feature_key,
    require_changeable,
    require_no_tasks,
    stream_of,
)
from recorder.dataset.columns.selection import slices_of, value_names
from recorder.dataset.read.dataset import Dataset
from recorder.errors import InputError
from recorder.meta.format.relative_stats import RelativeStats, with_relative_stats
from recorder.meta.format.schema import CAPTURE_PREFIX, IMAGE_PREFIX, capture_columns, stale_columns
from recorder.meta.text_checks import check_task
from recorder.text import canonical


def renaming(dataset: Dataset, changes: ColumnChanges) -> ColumnMap:
    """All names change at once, so two can be exchanged."""
    step, keys = ColumnMap.unchanged(dataset.features), dict[str, str]()
    for old, new in changes.rename.items():
        if not isinstance(new, str) or not new.strip() or not new.isprintable():
            raise InputError(f"{old} cannot be renamed to {new!r}. Give it a name in plain text.")
        if key := feature_key(old, dataset.features):
            if key in keys:
                raise InputError(f"{key} is given two new names. Give it one.")
            keys[key] = _new_key(
                dataset, key, new if key == old or new.startswith("observation.") else IMAGE_PREFIX + new
            )
            step.used.add(old)
    others = {old: new for old, new in changes.rename.items() if old not in step.used}
    for key in dataset.features:
        _rename_values(step, dataset, key, keys.get(key, key), others)
    for key, new in list(keys.items()):
        feature = dataset.features[key]
        keys |= zip(companions(key, feature), companions(new, feature), strict=True)
        step.streams |= {stream_of(key): stream_of(new)} if feature.is_camera else {}
    for old, new in others.items():
        if old not in step.used and capture_columns(old)[1] in stale_columns(dataset.features).values():
            keys |= zip(capture_columns(old), capture_columns(checked_name(new, is_camera=True)), strict=True)
            step.streams[old] = new
            step.used.add(old)
    _rename_keys(step, dataset, {old: new for old, new in keys.items() if old in dataset.features}, changes)
    renamed = {text: named for text in dataset.tasks.values() if (named := changes.new_task(text)) is not None}
    staying = {canonical(text): text for text in reversed(dataset.tasks.values()) if text not in renamed}
    step.tasks = {old: staying.get(task := check_task(new), task) for old, new in renamed.items()}
    step.robot_type = changes.robot_type
    return step


def _new_key(dataset: Dataset, key: str, new: str) -> str:
    require_changeable(key)
    if key.startswith((CAPTURE_PREFIX, "language_")):
        raise InputError(f"{key} is found by its name, so it cannot be renamed. Rename its camera or source, if any.")
    is_listed = dataset.modality and key in dataset.modality.annotation_columns()
    if not is_listed and not new.startswith("annotation."):
        require_no_tasks(dataset, key)
    return checked_name(new, is_camera=dataset.features[key].is_camera)


def _rename_keys(step: ColumnMap, dataset: Dataset, keys: Mapping[str, str], changes: ColumnChanges) -> None:
    for name in listed(changes.drop):  # makes room for a feature that takes the name
        if (key := feature_key(name, step.features)) and key in keys.values() and key not in keys:
            step.remove(key)
            step.used.add(f"--drop {name}")
    names = Counter(keys.get(key, key) for key in step.features)
    if twice := [name for name, count in names.items() if count > 1]:
        raise InputError(f"{dataset.root} would have two features named {twice[0]}. Rename or drop the other one too.")
    step.origins = {keys.get(key, key): key for key in step.features}
    step.features = {new: step.features[old] for new, old in step.origins.items()}


def _rename_values(step: ColumnMap, dataset: Dataset, key: str, new_key: str, asked: Mapping[str, str]) -> None:
    feature, names = dataset.features[key], value_names(dataset.features[key])
    slices = {name: name.partition(".")[2] for name in slices_of(dataset, key)} if feature.shape else {}
    new_names = {}
    for name in (*names, *slices.values()):
        if given := [each for each in (f"{key}:{name}", f"{new_key}:{name}", name) if each in asked]:
            new_names[name] = asked[given[0]]
            step.used.update(given)
    step.slices |= {full: new_names[name] for full, name in slices.items() if name in new_names}
    after = Counter(new_names.get(name, name) for name in dict.fromkeys(names))
    if twice := [name for name, count in after.items() if count > 1]:
        raise InputError(f"{key} of {dataset.root} would have two values named {twice[0]!r}. Choose another name.")
    if new_names.keys() & set(names):
        step.features[key] = feature.model_copy(update={"names": _with_names(feature.names, new_names)})
        if relative := RelativeStats.declared(feature):
            relative.absolute = _with_names(relative.absolute, new_names)
            step.features[key] = with_relative_stats(step.features[key], relative)


def _with_names(names: Any, new: Mapping[str, str]) -> Any:
    """Keeps the form of `names`, which may be nested lists, lists by group, or a dict of positions."""
    if isinstance(names, list):
        return [_with_names(each, new) for each in names]
    if isinstance(names, dict):
        if all(isinstance(group, list) for group in names.values()):
            return {name: _with_names(group, new) for name, group in names.items()}
        return {new.get(name, name): value for name, value in names.items()}
    return new.get(str(names), names)
