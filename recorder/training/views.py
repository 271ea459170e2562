"""Which camera of a dataset fills which slot of `images`, and at what size."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from itertools import chain, product
from typing import NamedTuple

from recorder.dataset.read.dataset import Dataset
from recorder.errors import DatasetError, InputError, suggest
from recorder.meta.format.schema import IMAGE_PREFIX
from recorder.meta.profile.rig import Size
from recorder.training.config import MAX_VIEWS, Config
from recorder.training.images import size_in_patches

ViewMap = Mapping[str, str | None]


class CameraSlot(NamedTuple):
    name: str
    camera: str
    size: Size


def short_name(camera: str) -> str:
    return camera.removeprefix(IMAGE_PREFIX)


def colour_cameras(dataset: Dataset) -> list[str]:
    """Leaves out cameras that a GR00T dataset declares but neither uses nor stores. Other missing files raise later."""
    declared = [key for key in dataset.cameras if not dataset.features[key].is_depth]
    if dataset.modality is None or any(episode.record.has_own_id for episode in dataset):
        return declared
    used = {video.original_key or IMAGE_PREFIX + name for name, video in dataset.modality.video.items()}
    present = [key for key in declared if key in used or key in dataset.stored_cameras]
    if declared and not present:
        raise DatasetError(f"{dataset.root} has none of its videos. Run `recorder check` to see what to do.")
    return present


def assign_slots(typed: Sequence[ViewMap | None], shared: ViewMap) -> list[dict[str, int]]:
    """Returns each view's slot, for each dataset of one embodiment.

    A view name has the same slot in all of them. Without a view map, a camera gets the slot it has in the others.
    """
    maps = {number: view_map for number, view_map in enumerate(typed) if view_map is not None}
    names = {name.strip().lower() for view_map in (*maps.values(), shared) for name in view_map}
    first = 0 if "image_0" in names else 1
    by_name, by_camera, found = dict[str, int](), dict[str, int](), {}
    for number in sorted(maps, key=lambda number: -len(maps[number])):
        found[number] = slots = _slots(maps[number], by_name, first)
        by_name = slots | by_name
        by_camera = {short_name(camera): slots[name] for name, camera in maps[number].items() if camera} | by_camera
    rest = _slots(shared, by_camera, first)
    return [found.get(number, rest) for number in range(len(typed))]


def _slots(view_map: ViewMap, known: Mapping[str, int], first: int) -> dict[str, int]:
    """Evo-1's `image_2` always gets the second slot. New names take the free slots in order."""
    numbers = {name: re.fullmatch(r"image_(\d{1,6})", name.strip().lower()) for name in view_map}
    preferred = [(name, known[name]) for name in view_map if name in known]
    preferred += [(name, max(0, int(number[1]) - first)) for name, number in numbers.items() if number]
    slots = dict[str, int]()
    for name, slot in chain(preferred, product(view_map, range(MAX_VIEWS + 1))):
        if name not in slots and slot not in slots.values():
            slots[name] = slot
    if (need := max(slots.values(), default=0) + 1) > MAX_VIEWS:
        raise InputError(f"A view_map needs {max(need, len(view_map))} slots, and the limit is {MAX_VIEWS}. Use fewer.")
    return slots


def views_of(
    dataset: Dataset, view_map: ViewMap, slots: Mapping[str, int], config: Config, typed: bool
) -> dict[int, CameraSlot]:
    """Returns the camera of each slot. Masked slots are left out."""
    cameras, views = {short_name(key): key for key in colour_cameras(dataset)}, {}
    wanted = {name: short_name(camera) for name, camera in view_map.items() if camera}
    unused = [camera for camera in cameras if camera not in wanted.values()]
    for name, slot in slots.items():
        if (camera := wanted.get(name)) in cameras:
            key = cameras[wanted[name]]
            views[slot] = CameraSlot(name, key, _size(dataset, name, key, config))
        elif camera and typed:
            _allow_missing(dataset, camera, unused, others=bool(cameras.keys() & wanted.values()))
    return views


def _allow_missing(dataset: Dataset, camera: str, unused: list[str], others: bool) -> None:
    """Warns that a view is masked, or raises if the camera's name looks like a mistake."""
    declared = {short_name(key): dataset.features[key] for key in dataset.cameras}
    if camera in declared and declared[camera].is_depth:
        raise InputError(f"{camera!r} in {dataset.root} is depth, and views are colour. Take it out of view_map.")
    typo = camera not in declared and get_close_matches(camera.lower(), [name.lower() for name in unused])
    if typo or (unused and not others):
        advice = f"{suggest(camera, unused)} For an empty slot, write null."
        raise InputError(f"{dataset.root} has no images from {camera!r}. {advice}")
    warnings.warn(f"{dataset.root} has no images from {camera!r}, so that view is masked.", stacklevel=2)


def _size(dataset: Dataset, name: str, key: str, config: Config) -> Size:
    if (rule := config.keep_aspect) is None:
        return config.output_size
    limits = (rule.long_side[each] for each in (key, short_name(key), name, "default") if each in rule.long_side)
    return size_in_patches(dataset.features[key].size, next(limits, None), rule)
