"""Which camera of a dataset fills which slot of `images`, and at what size."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from recorder.dataset.reader import Dataset
from recorder.errors import DatasetError, InputError, suggest
from recorder.meta.schema import IMAGE_PREFIX
from recorder.training.config import MAX_VIEWS, Config
from recorder.training.pictures import Size, fitted
from recorder.training.split import has_own_id

ViewMap = Mapping[str, str | None]


class View(NamedTuple):
    name: str
    camera: str
    size: Size


def short(camera: str) -> str:
    return camera.removeprefix(IMAGE_PREFIX)


def colour_cameras(dataset: Dataset) -> list[str]:
    """Without those that another tool declared and never wrote. Any other missing file raises when it is read."""
    declared = [key for key in dataset.cameras if not dataset.features[key].is_depth]
    if any(map(has_own_id, dataset)):
        return declared
    present = [
        key
        for key in declared
        if any(key not in e.entry.videos or dataset.file(e.entry.videos[key].path).exists() for e in dataset)
    ]
    if declared and not present:
        raise DatasetError(f"{dataset.root} has none of its videos. `recorder check` tells what to do.")
    return present


def shared_view_map(datasets: Sequence[Dataset]) -> ViewMap:
    """For those of one embodiment that have none: a slot for each camera that any of them has."""
    return {short(key): key for dataset in datasets for key in colour_cameras(dataset)}


def slots_of(view_map: ViewMap) -> list[int]:
    """Evo-1's `image_2` is the second slot wherever it stands. Other names go by their order."""
    numbers = [re.fullmatch(r"image_([1-9]\d{0,5})", name.strip().lower()) for name in view_map]
    slots = [int(number[1]) - 1 for number in numbers if number]
    if len(set(slots)) != len(view_map):
        slots = list(range(len(view_map)))
    if slots and max(slots) >= MAX_VIEWS:
        raise InputError(f"A view_map needs {max(slots) + 1} slots, and the limit is {MAX_VIEWS}. Use fewer.")
    return slots


def views_of(dataset: Dataset, view_map: ViewMap, config: Config, typed: bool) -> dict[int, View]:
    """By slot, without those that are masked."""
    cameras, views = {short(key): key for key in colour_cameras(dataset)}, {}
    wanted = {name: short(camera) for name, camera in view_map.items() if camera}
    unused = [camera for camera in cameras if camera not in wanted.values()]
    for slot, name in zip(slots_of(view_map), view_map, strict=True):
        if (camera := wanted.get(name)) in cameras:
            key = cameras[wanted[name]]
            views[slot] = View(name, key, _size(dataset, name, key, config))
        elif camera and typed:
            _allow_missing(dataset, camera, unused, others=bool(cameras.keys() & wanted.values()))
    return views


def _allow_missing(dataset: Dataset, camera: str, unused: list[str], others: bool) -> None:
    """Unless it looks like a slip."""
    declared = {short(key): dataset.features[key] for key in dataset.cameras}
    if camera in declared and declared[camera].is_depth:
        raise InputError(f"{camera!r} in {dataset.root} is depth, and views are colour. Take it out of view_map.")
    slip = camera not in declared and get_close_matches(camera.lower(), [name.lower() for name in unused])
    if slip or (unused and not others):
        advice = f"{suggest(camera, unused)} For an empty slot, write null."
        raise InputError(f"{dataset.root} has no pictures from {camera!r}. {advice}")
    warnings.warn(f"{dataset.root} has no pictures from {camera!r}, so that view is masked.", stacklevel=2)


def _size(dataset: Dataset, name: str, key: str, config: Config) -> Size:
    if (rule := config.keep_aspect) is None:
        return config.image_size
    limit = next((rule.long_side[each] for each in (key, short(key), name, "default") if each in rule.long_side), None)
    width, height = dataset.features[key].size
    return fitted((height, width), limit, rule)
