"""Other rigs, beside the plain case of the `record` suite in the same run."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import cv2
import msgpack
import numpy as np

from benchmarks import footage
from benchmarks.footage import Clip, Picture
from benchmarks.peers.features import CAMERAS, FPS, JOINTS
from benchmarks.processes import BenchmarkError, peak
from benchmarks.report import Table, at_most
from benchmarks.rig import Publisher, Rig
from benchmarks.suites import Options
from recorder.meta.profile import load_profile
from recorder.streams.sim.packers import PACKERS
from recorder.streams.sim.publisher import Simulator

TARGET = 1.5
# What the real `g1_debug` holds besides the fields that are recorded. It must be unpacked all the same.
UNUSED_DEBUG_FIELDS = {"body_dq": 29, "hand_dq": 14, "motor_temperature": 58, "imu": 10, "display": 110}


class Varied(Rig):
    """The plain rig, whose publishers and profile a case may add to or replace."""

    def __init__(self, clip: Clip, folder: Path, fps: int = FPS, names: Sequence[str] = CAMERAS) -> None:
        super().__init__(clip, folder, fps, names)
        self.settings: dict[str, Any] = json.loads(self.profile.read_text())
        self.held = ExitStack()

    def __exit__(self, *_: object) -> None:
        self.held.close()
        super().__exit__()

    def publish(self, rate_hz: int, compose: Callable[[int, float], bytes]) -> str:
        publisher = Publisher(self._context, rate_hz, compose)
        self.held.callback(publisher.stop)
        return publisher.endpoint

    def send_arrays(self, arrays: list[Any], cameras: Sequence[str], **settings: object) -> None:
        """In place of the JPEGs. They play forwards and backwards, with each camera at another place."""
        played = arrays + arrays[-2:0:-1]

        def compose(number: int, stamp: float) -> bytes:
            shown = {name: played[(number + n * len(arrays) // 2) % len(played)] for n, name in enumerate(cameras)}
            return PACKERS["msgpack"]({"t": stamp} | shown)

        self.cameras.stop()
        source = {"endpoint": self.publish(FPS, compose), "protocol": "msgpack", "time_field": "t"}
        self.settings["sources"]["cams"] = source
        self.settings["cameras"] = {name: {"source": "cams", **settings} for name in cameras}


def plain(rig: Varied, pictures: list[Picture]) -> None:
    """As it comes."""


def fast_state(rig: Varied, pictures: list[Picture]) -> None:
    values = np.random.default_rng(0).normal(size=(1000, JOINTS)).tolist()
    endpoint = rig.publish(1000, lambda n, stamp: msgpack.packb({"t": stamp, "torque": values[n % len(values)]}))
    rig.settings["sources"]["fast"] = {"endpoint": endpoint, "protocol": "msgpack", "time_field": "t"}
    part = {"source": "fast", "field": "torque", "size": JOINTS}
    rig.settings["features"]["observation.effort"] = {"parts": {"torque": part}}


def sonic(rig: Varied, pictures: list[Picture]) -> None:
    """The simulator plays everything but the cameras."""
    rig._arm.stop()
    profile = load_profile("g1_sonic")
    debug = dict(profile.sources["g1_debug"]) | {"expect": profile.sources["g1_debug"].expect | UNUSED_DEBUG_FIELDS}
    played = {name: source for name, source in profile.sources.items() if name != "cameras"} | {"g1_debug": debug}
    simulator = rig.held.enter_context(Simulator(profile.changed(sources=played, cameras={}), free_ports=True))
    places = {name: source.endpoint for name, source in simulator.profile.sources.items()}
    moved = profile.moved(
        places=places | {"cameras": rig.cameras.endpoint, "keys": rig.settings["controls"]["zmq_keys"]}
    )
    rig.settings = moved.model_dump(mode="json", exclude_none=True)
    names = ("ego_view", "left_wrist", "right_wrist")
    rig.settings["cameras"] = {
        name: {"source": "cameras", "key": key} for name, key in zip(names, CAMERAS, strict=True)
    }


def raw(rig: Varied, pictures: list[Picture]) -> None:
    rig.send_arrays(pictures, CAMERAS)


def depth_maps(pictures: list[Picture]) -> list[Any]:
    """Brightness stands for distance, from 0.5 to 2.5 m, with 2 mm of noise."""
    random = np.random.default_rng(0)
    greys = (cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in pictures[:30])
    return [(500 + 8.0 * cv2.blur(g, (5, 5)) + random.normal(0, 2, g.shape)).astype(np.uint16) for g in greys]


def depth(rig: Varied, pictures: list[Picture]) -> None:
    rig.send_arrays(depth_maps(pictures), ["depth"], depth=True)


class Case(NamedTuple):
    name: str
    arrange: Callable[[Varied, list[Picture]], None]
    has_target: bool = False
    camera_hz: int = FPS


CASES = (
    Case("Plain: three cameras, state at 200 Hz", plain),
    Case("SONIC: 50 rows a second, three cameras at 50 Hz", sonic, has_target=True, camera_hz=50),
    Case("SONIC: 50 rows a second, three cameras at 30 Hz", sonic, has_target=True),
    Case("Plain, and a state stream at 1 kHz", fast_state, has_target=True),
    Case("Three cameras of raw RGB arrays", raw),
    Case("One camera of raw depth", depth),
)


class Result(NamedTuple):
    cpu_ms: float  # for each image that is stored
    cores: float
    megabytes: float


def measure(case: Case, clip: Clip, pictures: list[Picture], seconds: float, folder: Path) -> Result:
    root = folder / "recorded"
    with Varied(clip, folder, case.camera_hz) as rig:
        case.arrange(rig, pictures)
        rig.profile.write_text(json.dumps(rig.settings))
        with rig.record(root, rig.settings.get("format", "v3.0")) as program:
            program.next("ready")
            before = program.cpu_seconds()
            with program.watched() as samples:
                _, committed = rig.take(program, seconds)
                cpu_s = program.cpu_seconds() - before
    if committed["verdict"] != "kept":
        raise BenchmarkError(f"The take of {case.name!r} was set aside as {committed['reason']}. Is the machine busy?")
    shutil.rmtree(root)
    images = committed["frames"] * len(rig.settings["cameras"])
    return Result(cpu_s * 1e3 / images, cpu_s / seconds, peak(samples).megabytes)


def run(options: Options) -> Iterator[Table]:
    seconds = 3 if options.quick else 10
    pictures = footage.load(options.video, 90)
    take = partial(measure, clip=Clip.of(pictures, swapped=True), pictures=pictures, seconds=seconds)
    results = [take(case, folder=options.scratch) for case in (*CASES, CASES[0])]
    results[0] = Result._make(map(mean, zip(results[0], results.pop(), strict=True)))
    table = Table(
        f"640x480 pictures, one take of {seconds} s; the plain case is the mean of one before the others and one "
        f"after. An image is one that is stored. A figure in brackets has no target. {footage.describe(options.video)}",
        ["Case", "CPU per image", f"Against plain (≤ {TARGET}x)", "Cores", "Memory"],
    )
    for case, result in zip(CASES, results, strict=True):
        ratio = at_most(result.cpu_ms / results[0].cpu_ms, TARGET)
        against = ratio if case.has_target else f"({ratio.text})"
        table.add(case.name, f"{result.cpu_ms:.2f} ms", against, f"{result.cores:.2f}", f"{result.megabytes:.0f} MB")
    yield table
