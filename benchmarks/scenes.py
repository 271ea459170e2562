"""One shape of recording, and what a take of it costs this recorder, a peer and the bare codec."""

import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Literal, NamedTuple

import av
import cv2
import msgpack
import pyarrow.parquet as pq

from benchmarks.footage import Clip, Picture, depth_maps
from benchmarks.peers.features import FPS, SIZE, played
from benchmarks.processes import BenchmarkError, Event, Program
from benchmarks.rig import Rig
from recorder.media.encode import VideoSpec, VideoWriter
from recorder.meta.format.depth import DEFAULT_SCALE
from recorder.meta.format.schema import Encoder
from recorder.sources.images import Jpeg

Numbers = Sequence[Sequence[int]]  # for each camera, which of the clip's pictures each row holds
WARM_UP_S = 0.3
_RUN_S = 0.5  # of one camera's frames, which the bare codec takes together as the recorder does


@dataclass(frozen=True)
class Scene:
    name: str
    cameras: int = 3
    size: tuple[int, int] = SIZE
    fps: int = FPS
    noise: float = 0
    swapped: bool = False
    kind: Literal["jpeg", "raw", "writer", "depth", "h264"] = "jpeg"
    version: str = "v3.0"
    robot: Literal["arm", "arm and torques", "sonic"] = "arm"


class Cost(NamedTuple):
    images: int
    cpu_s: float
    wall_s: float  # from the start of the take until it is readable
    stale: int = 0

    @property
    def cpu_ms(self) -> float:
        return self.cpu_s * 1e3 / self.images


@dataclass(frozen=True)
class Stage:
    scene: Scene
    pictures: list[Picture]
    clip: Clip
    folder: Path

    @classmethod
    def of(cls, scene: Scene, pictures: list[Picture], folder: Path) -> "Stage":
        method = cv2.INTER_AREA if scene.size < SIZE else cv2.INTER_CUBIC
        pictures = [cv2.resize(picture, scene.size, interpolation=method) for picture in pictures]
        return cls(scene, pictures, Clip.of(pictures, scene.swapped, scene.noise), folder)

    def with_cameras(self, cameras: int) -> "Stage":
        return replace(self, scene=replace(self.scene, cameras=cameras))

    def new_root(self) -> Path:
        """The last one is deleted."""
        shutil.rmtree(root := self.folder / "recorded", ignore_errors=True)
        return root

    @contextmanager
    def rig(self) -> Iterator[Rig]:
        scene = self.scene
        with Rig(self.clip, self.folder, scene.fps, scene.cameras) as rig:
            if scene.kind == "raw":
                rig.send_arrays(self.pictures)
            elif scene.kind == "depth":
                rig.send_arrays(depth_maps(self.pictures), depth=True)
            elif scene.kind == "h264":
                rig.send_h264([self._h264(camera) for camera in range(scene.cameras)])
            if scene.robot == "arm and torques":
                rig.send_torques()
            elif scene.robot == "sonic":
                rig.send_sonic()
            yield rig

    def _h264(self, camera: int) -> list[bytes]:
        """Four seconds as a camera would send them: 2 Mbit/s, and a keyframe every second."""
        fps, encoder = self.scene.fps, av.CodecContext.create("libx264", "w")
        (encoder.width, encoder.height), encoder.pix_fmt = self.scene.size, "yuv420p"
        encoder.time_base, encoder.framerate, encoder.thread_count = Fraction(1, fps), Fraction(fps), 1
        encoder.options = {"preset": "veryfast", "tune": "zerolatency", "b": "2M", "g": str(fps), "sc_threshold": "0"}
        frames = (av.VideoFrame.from_ndarray(played(self.pictures, n, camera), "rgb24") for n in range(4 * fps))
        return [bytes(packet) for frame in frames for packet in encoder.encode(frame)]

    @contextmanager
    def recorder(self) -> Iterator[tuple[Rig, Program, Path]]:
        """Ready, and past a first take, which loads what later ones need."""
        with self.rig() as rig, rig.record(root := self.new_root(), "--format", self.scene.version) as program:
            program.next("ready")
            rig.take(program, WARM_UP_S)
            yield rig, program, root

    def cost_of_take(self, rig: Rig, program: Program, root: Path, seconds: float) -> Cost:
        began, before = time.monotonic(), program.cpu_seconds()
        _, committed = rig.take(program, seconds)
        cpu_s = program.cpu_seconds() - before
        if committed["verdict"] != "kept":
            raise BenchmarkError(f"{self.scene.name!r} was set aside: {committed['reason']}. Is the machine busy?")
        rows = pq.read_table(max(root.glob("data/*/*.parquet"))).to_pydict()
        flags = (rows[f"capture.{name}.stale"][-committed["frames"] :] for name in rig.settings["cameras"])
        return Cost(committed["frames"] * self.scene.cameras, cpu_s, committed["at"] - began, sum(map(sum, flags)))

    def recorded(self, seconds: float) -> Cost:
        with self.recorder() as running:
            return self.cost_of_take(*running, seconds)

    def feed(self, loop: Program, root: Path, numbers: Numbers) -> Event:
        """`loop` runs peers/loop.py."""
        scene, file = self.scene, self.folder / "pictures.msgpack"
        kind = "arrays" if scene.kind != "jpeg" else "swapped" if scene.swapped else "normal"
        file.write_bytes(msgpack.packb([p.tobytes() for p in self.pictures] if kind == "arrays" else self.clip.jpegs))
        return loop.ask(root=root, file=file, kind=kind, size=scene.size, fps=scene.fps, numbers=numbers)

    def fed_to(self, loop: Program, seconds: float) -> Cost:
        rows = round(seconds * self.scene.fps)
        done = self.feed(loop, self.new_root(), [list(range(rows))] * self.scene.cameras)
        return Cost(rows * self.scene.cameras, done["cpu_s"], done["readable"] - done["began"])

    def bare(self, seconds: float) -> Cost:
        """Only the decoding, conversion and encoding, with the recorder's settings. The first run is a warm-up."""
        scene, scale = self.scene, DEFAULT_SCALE
        spec = VideoSpec.of(scene.size, scene.fps, Encoder())
        sent, decode = self.pictures, lambda picture: picture
        if scene.kind == "jpeg":
            sent, decode = self.clip.jpegs, lambda data: Jpeg(data, swapped=scene.swapped).rgb()
        elif scene.kind == "depth":
            spec = VideoSpec.of_depth(scene.size, scene.fps, scale)
            sent, decode = depth_maps(self.pictures), lambda depths: scale.codes(depths, 0.001)
        run = round(_RUN_S * scene.fps)
        rows, began = round(seconds / _RUN_S) * run, time.monotonic()
        videos = [VideoWriter(self.folder / f"bare_{camera}.mp4", spec, holds=True) for camera in range(scene.cameras)]
        ends = []
        for first in range(0, run + rows, run):
            time.sleep(max(0, began + first / scene.fps - time.monotonic()))
            for camera, video in enumerate(videos):
                for number in range(first, first + run):
                    video.write(decode(played(sent, number, camera)))
                video.encode_held()
            ends.append(time.process_time())
        for video in videos:
            video.close()
        return Cost(rows * scene.cameras, time.process_time() - ends[0], time.monotonic() - began)
