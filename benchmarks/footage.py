"""Pictures to record, and how faithfully a video holds them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray

from benchmarks.peers.features import SIZE, played
from benchmarks.processes import BenchmarkError
from recorder.sim.world.motion import PickAndPlace
from recorder.sim.world.scene import draw

Picture = NDArray[np.uint8]
JPEG_QUALITY = 80


def frames_of(video: Path) -> Iterator[Picture]:
    with av.open(str(video)) as container:
        for frame in container.decode(video=0):
            yield frame.to_ndarray(format="rgb24")


def load(video: Path | None, count: int) -> list[Picture]:
    """Up to `count` RGB pictures of SIZE, from the video or else from the simulator."""
    if video is None:
        motion = PickAndPlace()
        return [draw(motion.at(n / 60), size=SIZE, clock_s=n / 30) for n in range(count)]
    try:
        pictures = [cv2.resize(frame, SIZE, interpolation=cv2.INTER_AREA) for frame in islice(frames_of(video), count)]
    except (av.FFmpegError, IndexError):
        pictures = []
    if len(pictures) < 2:
        raise BenchmarkError(f"{video} is not a video that FFmpeg can read. Give another, or leave --video out.")
    return pictures


def depth_maps(pictures: list[Picture]) -> list[NDArray[np.uint16]]:
    """Brightness stands for distance, from 0.5 to 2.5 m, with 2 mm of noise."""
    random = np.random.default_rng(0)
    greys = (cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in pictures[:30])
    return [(500 + 8.0 * cv2.blur(g, (5, 5)) + random.normal(0, 2, g.shape)).astype(np.uint16) for g in greys]


@dataclass(frozen=True)
class Clip:
    """JPEGs that play forwards and backwards for ever, with each camera at another place."""

    jpegs: list[bytes]
    swapped: bool  # red and blue, as GR00T's base64 pictures are

    @classmethod
    def of(cls, pictures: Iterable[Picture], swapped: bool = False, noise: float = 0) -> "Clip":
        random, jpegs = np.random.default_rng(0), []
        for picture in pictures:
            if noise:
                noisy = picture + noise * random.standard_normal(picture.shape, np.float32)
                picture = noisy.round().clip(0, 255).astype(np.uint8)
            jpegs.append(simplejpeg.encode_jpeg(picture, JPEG_QUALITY, "BGR" if swapped else "RGB", "420"))
        return cls(jpegs, swapped)

    def jpeg(self, number: int, camera: int) -> bytes:
        return played(self.jpegs, number, camera)

    def picture(self, number: int, camera: int) -> Picture:
        return simplejpeg.decode_jpeg(self.jpeg(number, camera), "BGR" if self.swapped else "RGB")


def psnr(video: Path, originals: Iterable[Picture]) -> float:
    """The mean over frames, in RGB. A video with a frame too few or too many is an error."""
    return float(np.mean([cv2.PSNR(*pair) for pair in zip(frames_of(video), originals, strict=True)]))
