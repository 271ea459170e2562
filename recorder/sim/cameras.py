"""Draws and encodes the images that a profile's cameras expect: JPEGs, arrays or depth maps."""

import re
from collections import defaultdict
from collections.abc import Callable
from itertools import cycle
from typing import Any

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray

from recorder.meta.profile.rig import Camera
from recorder.sim.fields import Signal, Tick
from recorder.sim.world.scene import DEFAULT_SIZE, FIXED_VIEWS, View, draw

JPEG_QUALITY = 80
Painter = Callable[[Tick], NDArray[Any]]


def choose_views(cameras: dict[str, Camera]) -> dict[str, View]:
    fixed = cycle(FIXED_VIEWS)
    return {
        name: "wrist" if re.search("wrist|hand|grip", f"{name} {camera.key}".lower()) else next(fixed)
        for name, camera in cameras.items()
    }


def image_signals(cameras: dict[str, Camera], views: dict[str, View], protocol: str) -> dict[str, Signal]:
    """Returns an image generator for each camera key. Cameras that share a key are crops of one image."""
    sharing: dict[str, dict[str, Camera]] = defaultdict(dict)
    for name, camera in cameras.items():
        sharing["image" if protocol == "jpeg" else camera.key or name][name] = camera
    return {key: _encoded(key, each, _painter(each, views), protocol) for key, each in sharing.items()}


def _painter(cameras: dict[str, Camera], views: dict[str, View]) -> Painter:
    """Draws each camera's view into its crop, rotated so that the camera's `rotate` turns it upright."""
    crops = [camera.crop for camera in cameras.values() if camera.crop]
    needed = [DEFAULT_SIZE, *((left + width, top + height) for left, top, width, height in crops)]
    stated = (camera.size for camera in cameras.values() if camera.size)
    size = next(stated, (max(width for width, _ in needed), max(height for _, height in needed)))
    largest_first = sorted(cameras.items(), key=lambda entry: -np.prod((entry[1].crop or size)[-2:]))

    def paint(tick: Tick) -> NDArray[Any]:
        whole = np.zeros((size[1], size[0], 3), np.uint8)
        for name, camera in largest_first:
            left, top, width, height = camera.crop or (0, 0, *size)
            upright = np.rot90(whole[top : top + height, left : left + width], -camera.rotate // 90)
            if upright.size:
                upright[:] = draw(tick.world, views[name], (upright.shape[1], upright.shape[0]), tick.stamp)
        return whole

    return paint


def _encoded(key: str, cameras: dict[str, Camera], paint: Painter, protocol: str) -> Signal:
    """A profile does not say if a camera sends arrays. `colors: rgb` or `bgr`, or a name with "grey", implies it."""
    camera = next(iter(cameras.values()))
    swapped = protocol == "lerobot-camera" if camera.swapped is None else camera.swapped
    if camera.depth:
        as_png = protocol in ("json", "lerobot-camera", "multipart")
        units = 1 / camera.depth.unit_m
        near, far = (camera.depth.min_m + share * (camera.depth.max_m - camera.depth.min_m) for share in (0.05, 0.2))
        levels = np.linspace(far * units, near * units, 256).clip(1, 65535).astype(np.uint16)  # bright is near

        def depth(tick: Tick) -> NDArray[np.uint16]:
            return np.asarray(levels[np.asarray(cv2.cvtColor(paint(tick), cv2.COLOR_RGB2GRAY), np.uint8)], np.uint16)

        return (lambda tick: cv2.imencode(".png", depth(tick))[1].tobytes()) if as_png else depth
    if protocol in ("msgpack", "gr00t-camera", "described"):
        if re.search("gr[ae]y|mono", key.lower()):
            return lambda tick: cv2.cvtColor(paint(tick), cv2.COLOR_RGB2GRAY)
        if camera.colors in ("rgb", "bgr") or protocol == "described":
            return (lambda tick: cv2.cvtColor(paint(tick), cv2.COLOR_RGB2BGR)) if swapped else paint
    if protocol == "sonic-packed":
        return paint
    return lambda tick: simplejpeg.encode_jpeg(paint(tick), JPEG_QUALITY, "BGR" if swapped else "RGB", "420")
