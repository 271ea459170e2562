"""Makes `modality.json` follow a step of a reshape."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from recorder.dataset.columns.column_map import ColumnMap, ValuePlace, stream_of
from recorder.errors import InputError
from recorder.meta.format.modality import DEFAULT_COLUMN, Modality, ModalityEntry, Slice, section_of
from recorder.meta.format.schema import IMAGE_PREFIX

_OF_THE_WHOLE = {"rotation_type"}  # true only of all of a slice's values, in their order

Sections = dict[str, dict[str, Slice]]


def mapped_modality(old: Modality, step: ColumnMap) -> Modality:
    """An entry that named no feature before stays as it is, for `check` to report."""
    sections: Sections = {section: {} for section in DEFAULT_COLUMN}
    places = {key: {value: n for n, value in enumerate(values)} for key, values in step.values.items()}
    for full, (column, start, end) in old.slices().items():
        section, _, name = full.partition(".")
        entry = getattr(old, section)[name]
        name = step.slices.get(full, name)
        if full in step.slices and name in getattr(old, section) and f"{section}.{name}" not in step.slices:
            raise InputError(f"modality.json would have two slices named {section}.{name}. Choose another name.")
        if column not in step.before:
            sections[section].setdefault(name, entry)
            continue
        runs = list(_runs(step, places, column, range(start, end)))
        for number, (key, run, is_intact) in enumerate(runs):
            kept = Slice.model_validate(entry.model_dump(exclude=set() if is_intact else _OF_THE_WHOLE))
            if "dtype" in (kept.model_extra or {}) and step.features[key].dtype != step.before[column].dtype:
                kept = kept.model_copy(update={"dtype": step.features[key].dtype})
            moved = section_of(key) if section_of(column) == section else None
            is_split = sum(other == key for other, _, _ in runs) > 1
            _put(sections, moved or section, f"{name}_{number}" if is_split else name, key, run, kept, column)
    _add_unsliced(sections, step)
    return old.model_copy(update={**sections, "video": _videos(old, step), "annotation": _annotations(old, step)})


def _runs(
    step: ColumnMap, places: dict[str, dict[ValuePlace, int]], column: str, old: range
) -> Iterator[tuple[str, range, bool]]:
    """Where the slice's values are now, and whether they are all there, in their old order."""
    for key in (key for key, origin in step.origins.items() if origin == column):
        yield key, old, True
    if column in step.functions and step.features[column].shape == step.before[column].shape:
        yield column, old, True
    for key, new in places.items():
        found = [new[ValuePlace(column, place)] for place in old if ValuePlace(column, place) in new]
        for _, numbered in groupby(enumerate(sorted(found)), lambda pair: pair[1] - pair[0]):
            run = [place for _, place in numbered]
            yield key, range(run[0], run[-1] + 1), run == found and len(run) == len(old)


def _add_unsliced(sections: Sections, step: ColumnMap) -> None:
    """A new state or action gets a slice, and so does each joined column that had none."""
    for key in (*step.functions, *step.values):
        feature, section = step.features[key], section_of(key)
        if section is None or not feature.is_numeric or len(feature.shape) > 1:
            continue
        own = [e for name, each in sections.items() for e in each.values() if _column(name, e) == key]
        start = 0
        for column, run in groupby([value.key for value in step.values.get(key, ())] or [key] * feature.shape[0]):
            places = range(start, start := start + len(list(run)))
            is_sliced = any(entry.start < places.stop and places.start < entry.end for entry in own)
            if not is_sliced and (column != key or key in step.functions):
                _put(sections, section, column.rpartition(".")[2], key, places, Slice(start=0, end=0), None)


def _column(section: str, entry: Slice) -> str:
    return entry.original_key or DEFAULT_COLUMN[section]


def _put(sections: Sections, section: str, name: str, key: str, run: range, like: Slice, was: str | None) -> None:
    is_implied = key == DEFAULT_COLUMN[section] and not (like.original_key and key == was)
    while name in sections[section]:
        name = f"{key.partition('.')[2] or key}_{name}"
    changes = {"start": run.start, "end": run.stop, "original_key": None if is_implied else key}
    sections[section][name] = like.model_copy(update=changes)


def _videos(old: Modality, step: ColumnMap) -> dict[str, ModalityEntry]:
    """An entry that is named after its camera takes the new name, unless another entry has that."""
    keys = {name: old.video_key(name) for name in old.video}
    keys_now = {name: step.new_key(key) if key in step.before else key for name, key in keys.items()}
    kept = {name: key for name, key in keys_now.items() if key}
    follows = {name: key for name, key in kept.items() if name.removeprefix(IMAGE_PREFIX) == stream_of(keys[name])}
    names = {name: stream_of(follows[name]) if kept[name] != keys[name] and name in follows else name for name in kept}
    if len({*names.values()}) < len(names):
        names = {name: name for name in kept}
    return {
        names[name]: old.video[name] if key == keys[name] else old.video[name].model_copy(update={"original_key": key})
        for name, key in kept.items()
    }


def _annotations(old: Modality, step: ColumnMap) -> dict[str, ModalityEntry]:
    entries = {}
    for (name, entry), column in zip(old.annotation.items(), old.annotation_columns(), strict=True):
        if key := step.new_key(column) if column in step.before else column:
            entries[name] = entry if key == column else entry.model_copy(update={"original_key": key})
    return entries
