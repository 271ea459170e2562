"""Makes small JPEGs of the cameras' latest images, only on request. All viewers share them."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import cv2
import simplejpeg
from numpy.typing import NDArray

from recorder.media.depth_colours import coloured
from recorder.meta.profile.rig import Camera
from recorder.sources.image_transforms import SharedImage, TransformedDepth, TransformedImage
from recorder.sources.images import DepthMap, WireImage

LONGEST_SIDE = 640
PERIOD_S = 0.1
CORE_SHARE = 0.15  # with many or large cameras, the preview rate drops to stay under this share of a core


class Previews:
    def __init__(self, cameras: Mapping[str, Camera], latest: Mapping[str, WireImage]) -> None:
        """The capture loop owns `latest`. This class only reads it."""
        self.cameras, self._latest = cameras, latest
        self._made: dict[str, tuple[WireImage | None, bytes]] = dict.fromkeys(cameras, (None, b""))
        self._due = 0.0
        self._round: asyncio.Task[list[bytes]] | None = None

    async def next(self) -> list[bytes]:
        """Waits for the next set of JPEGs. A camera without an image gives empty bytes."""
        if self._round is None or self._round.done():
            self._round = asyncio.create_task(self._when_due())
        return await asyncio.shield(self._round)

    async def _when_due(self) -> list[bytes]:
        await asyncio.sleep(self._due - time.monotonic())
        return await asyncio.to_thread(self._make)

    def _make(self) -> list[bytes]:
        began, cpu_before = time.monotonic(), time.thread_time()
        decoded: list[tuple[WireImage, SharedImage]] = []  # several cameras may be crops of one mosaic
        for name, camera in self.cameras.items():
            image, jpeg = self._latest.get(name), b""
            if image is None or image is self._made[name][0]:
                continue
            with suppress(ValueError):  # a damaged image, which the builder reports
                if isinstance(image, DepthMap) and camera.depth:
                    depths, unit_m = TransformedDepth(image, camera, camera.depth.unit_m).depths()
                    rgb = coloured(shrunk(depths, cv2.INTER_NEAREST), unit_m)
                else:
                    shared = next((pixels for other, pixels in decoded if other == image), None) or SharedImage(image)
                    decoded.append((image, shared))
                    rgb = shrunk(TransformedImage(shared, camera).rgb(), cv2.INTER_LINEAR)
                jpeg = preview_jpeg(rgb)
            self._made[name] = image, jpeg
        self._due = began + max(PERIOD_S, (time.thread_time() - cpu_before) / CORE_SHARE)
        return [jpeg for _, jpeg in self._made.values()]


def preview_jpeg(rgb: NDArray[Any]) -> bytes:
    return bytes(simplejpeg.encode_jpeg(rgb, quality=75, colorsubsampling="420"))


def shrunk(pixels: NDArray[Any], method: int) -> NDArray[Any]:
    height, width = pixels.shape[:2]
    if (scale := LONGEST_SIDE / max(width, height)) >= 1:
        return pixels
    return cv2.resize(pixels, (max(1, round(width * scale)), max(1, round(height * scale))), interpolation=method)
