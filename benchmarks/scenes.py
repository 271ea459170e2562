"""One shape of recording, and what a take of it costs this recorder, a peer and the bare codec."""

import json
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import msgpack
import pyarrow.parquet as pq

from benchmarks.footage import SIZE, Clip, Picture
from benchmarks.peers.features import FPS, played
from benchmarks.processes import BenchmarkError, Program
from benchmarks.suites.rigs import Varied, depth_maps
from recorder.meta.depth import USUAL_SCALE
from recorder.meta.schema import Encoder
from recorder.streams.pictures import Jpeg
from recorder.writers.video import VideoSpec, VideoWriter

WARM_UP_S = 0.3
_RUN_S = 0.5  # of one camera's frames, which the bare codec takes together as the recorder does


@dataclass(frozen=True)
class Scene:
    name: str
    cameras: int = 3
    size: tuple[int, int] = SIZE
    fps: int = FPS
    noise: float = 0
    kind: Literal["jpeg", "raw", "writer", "depth"] = "jpeg"
    version: str = "v3.0"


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
        return cls(scene, pictures, Clip.of(pictures, noise=scene.noise), folder)

    def with_cameras(self, cameras: int) -> "Stage":
        return replace(self, scene=replace(self.scene, cameras=cameras))

    @contextmanager
    def recorder(self) -> Iterator[tuple[Varied, Program]]:
        """Ready, and past a first take, which loads what later ones need."""
        scene, root = self.scene, self.folder / "recorded"
        names = [f"camera_{n}" for n in range(scene.cameras)]
        with Varied(self.clip, self.folder, scene.fps, names) as rig:
            if scene.kind == "raw":
                rig.send_arrays(self.pictures, names)
            elif scene.kind == "depth":
                rig.send_arrays(depth_maps(self.pictures), names, depth=True)
            rig.profile.write_text(json.dumps(rig.settings))
            with rig.record(root, scene.version) as program:
                program.next("ready")
                rig.take(program, WARM_UP_S)
                yield rig, program
        shutil.rmtree(root)

    def recorded(self, seconds: float) -> Cost:
        with self.recorder() as (rig, program):
            began, before = time.monotonic(), program.cpu_seconds()
            _, committed = rig.take(program, seconds)
            cpu_s = program.cpu_seconds() - before
            if committed["verdict"] != "kept":
                raise BenchmarkError(f"{self.scene.name!r} was set aside: {committed['reason']}. Is the machine busy?")
            rows = pq.read_table(max(self.folder.glob("recorded/data/*/*.parquet"))).to_pydict()
        flags = (rows[f"capture.{name}.stale"][-committed["frames"] :] for name in rig.settings["cameras"])
        return Cost(committed["frames"] * self.scene.cameras, cpu_s, committed["at"] - began, sum(map(sum, flags)))

    def fed_to(self, writer: Program, seconds: float) -> Cost:
        """`writer` runs peers/takes.py."""
        scene, file = self.scene, self.folder / "pictures.msgpack"
        raw, rows = scene.kind != "jpeg", round(seconds * scene.fps)
        file.write_bytes(msgpack.packb([picture.tobytes() for picture in self.pictures] if raw else self.clip.jpegs))
        shape = {"size": scene.size, "cameras": scene.cameras, "fps": scene.fps, "rows": rows}
        writer.proceed(json.dumps({"file": str(file), "raw": raw} | shape))
        done = writer.next("committed")
        return Cost(rows * scene.cameras, done["cpu_s"], done["wall_s"])

    def bare(self, seconds: float) -> Cost:
        """Only the decoding, conversion and encoding, with the recorder's settings."""
        scene, scale = self.scene, USUAL_SCALE
        spec = VideoSpec.of(scene.size, scene.fps, Encoder())
        sent, decode = self.pictures, lambda picture: picture
        if scene.kind == "jpeg":
            sent, decode = self.clip.jpegs, lambda data: Jpeg(data, swapped=False).rgb()
        elif scene.kind == "depth":
            spec = VideoSpec.of_depth(scene.size, scene.fps, scale)
            sent, decode = depth_maps(self.pictures), lambda depths: scale.codes(depths, 0.001)
        rows, run = round(seconds * scene.fps), round(_RUN_S * scene.fps)
        began, before = time.monotonic(), time.process_time()
        videos = [VideoWriter(self.folder / f"bare_{camera}.mp4", spec) for camera in range(scene.cameras)]
        for first in range(0, rows, run):
            time.sleep(max(0, began + first / scene.fps - time.monotonic()))
            for camera, video in enumerate(videos):
                for number in range(first, min(rows, first + run)):
                    video.write(decode(played(sent, number, camera)))
        for video in videos:
            video.close()
        return Cost(rows * scene.cameras, time.process_time() - before, time.monotonic() - began)
