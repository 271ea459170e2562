"""Recording in many shapes, beside LeRobot's fastest setting and the bare codec; capacity, idling and start-up."""

import math
import os
import subprocess
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from statistics import mean, median

from benchmarks import footage
from benchmarks.footage import Picture
from benchmarks.peers.features import FPS
from benchmarks.processes import LEROBOT, Program, peer
from benchmarks.rows import Row, attempt, limit, ratio
from benchmarks.scenes import WARM_UP_S, Cost, Scene, Stage
from benchmarks.suites import Options
from tests.support.command import RECORDER

PLAIN = Scene("Plain")
H264 = Scene("H.264 cameras", kind="h264")
SCENES = (
    PLAIN,
    Scene("v2.1", version="v2.1"),
    Scene("Sensor noise", noise=5),
    Scene("1 camera", cameras=1),
    Scene("6 cameras", cameras=6),
    Scene("320x240", size=(320, 240)),
    Scene("1920x1080", size=(1920, 1080)),
    Scene("15 fps", fps=15),
    Scene("60 fps", fps=60),
    Scene("Python writer", kind="writer"),
    Scene("Raw arrays", kind="raw"),
    Scene("1 depth camera", cameras=1, kind="depth"),
)
RIGS = (
    Scene("SONIC, cameras at 50 Hz", fps=50, swapped=True, version="v2.1", robot="sonic"),
    Scene("SONIC, cameras at 30 Hz", swapped=True, version="v2.1", robot="sonic"),
    Scene("A 1 kHz stream as well", robot="arm and torques"),
)
BARE_S = 3
BARE_LIMIT_FROM = 180  # images a second. With fewer, the fixed costs of a take outweigh the codec
OVERLOAD_PER_CORE = 12, 28  # cameras, for LeRobot and for this recorder


def input_of(scene: Scene) -> Scene:
    """All that LeRobot and the bare codec get of a scene. Scenes with the same input share their figures."""
    return replace(scene, name="", version="", kind="raw" if scene.kind == "writer" else scene.kind)


def row_of(scene: Scene, ours: float, lerobot: float | None, bare: float | None) -> Row:
    checks, beside = [], []
    if lerobot:
        checks.append(ratio(lerobot / ours, "≥", {PLAIN: 3, H264: 10}.get(scene, 2), "less"))
        beside.append(f"LeRobot's fastest {lerobot:.2f} ms")
    if bare:
        over_bare = ratio(ours / bare, "≤", 1.3)
        checks.append(over_bare if scene.cameras * scene.fps >= BARE_LIMIT_FROM else over_bare.without_target())
        beside.append(f"bare codec {bare:.2f} ms")
    return Row(f"{scene.name}: CPU per image", f"{ours:.2f} ms", *checks, beside="; ".join(beside))


def shapes(pictures: list[Picture], options: Options, lerobot: Program, writer: Program) -> Iterator[Row]:
    seconds = options.take_s

    @cache
    def baselines(scene: Scene) -> tuple[float | None, float]:
        stage = Stage.of(scene, pictures, options.scratch)
        theirs = None if scene.kind == "depth" else stage.fed_to(lerobot, seconds).cpu_ms
        return theirs, stage.bare(min(seconds, BARE_S)).cpu_ms

    def measure(scene: Scene) -> Row:
        stage = Stage.of(scene, pictures, options.scratch)
        ours = stage.fed_to(writer, seconds) if scene.kind == "writer" else stage.recorded(seconds)
        theirs, bare = baselines(input_of(PLAIN if scene == H264 else scene))
        return row_of(scene, ours.cpu_ms, theirs, None if scene == H264 else bare)

    for scene in (PLAIN, H264, *SCENES[1:]):
        yield attempt(scene.name, measure, scene)


def rigs_and_idling(pictures: list[Picture], options: Options) -> Iterator[Row]:
    """A plain take before the other rigs and one after them, so that drift cancels."""
    seconds, stage = options.take_s, Stage.of(PLAIN, pictures, options.scratch)
    first = stage.recorded(seconds)
    costs = [Stage.of(scene, pictures, options.scratch).recorded(seconds).cpu_ms for scene in RIGS]
    with stage.recorder() as (rig, program, root):
        before = program.cpu_seconds()
        time.sleep(seconds / 2)
        idle = (program.cpu_seconds() - before) / (seconds / 2)
        last = stage.cost_of_take(rig, program, root, seconds)
    plain, busy = mean([first.cpu_ms, last.cpu_ms]), last.cpu_s / seconds
    for scene, ours in zip(RIGS, costs, strict=True):
        check = ratio(ours / plain, "≤", 1.5)
        yield Row(f"{scene.name}: CPU per image", f"{ours:.2f} ms", check, beside=f"plain {plain:.2f} ms")
    yield Row("Idle: CPU", f"{idle:.3f} cores", ratio(idle / busy, "<", 0.25), beside=f"recording {busy:.3f} cores")


def capacity(stage: Stage, seconds: float, lerobot: Program) -> Iterator[Row]:
    def sustained(cost: Cost) -> float:
        return (cost.images - cost.stale) / cost.wall_s / FPS

    def described(cost: Cost) -> str:
        return f"{sustained(cost):.1f}, on {cost.cpu_s / cost.wall_s:.2f} cores"

    few, many = (stage.with_cameras(cameras * len(os.sched_getaffinity(0))) for cameras in OVERLOAD_PER_CORE)
    theirs, ours = few.fed_to(lerobot, seconds), many.recorded(seconds)
    more = ratio(sustained(ours) / sustained(theirs), "≥", 2, "more")
    yield Row("640x480 cameras in real time", described(ours), more, beside=f"LeRobot's fastest {described(theirs)}")
    twice = math.ceil(2 * sustained(theirs))
    trial = stage.with_cameras(twice).recorded(seconds)
    outcome = f"{trial.stale} stale images, readable {trial.wall_s - seconds:.1f} s after the stop"
    yield Row(f"A take with {twice} cameras, twice LeRobot's", outcome)


def start_up() -> Row:
    def milliseconds() -> float:
        began = time.monotonic()
        subprocess.run([RECORDER, "--help"], check=True, capture_output=True)
        return (time.monotonic() - began) * 1e3

    ours = median(milliseconds() for _ in range(7))
    return Row("`recorder --help`", f"{ours:.0f} ms", limit(ours, "≤", 150, "{} ms"))


def run(options: Options) -> Iterator[Row]:
    pictures = footage.load(options.video, 60)
    plain = Stage.of(PLAIN, pictures, options.scratch)
    with peer("loop", "fastest", component=LEROBOT) as lerobot, peer("loop", "ours") as writer:
        for program in (lerobot, writer):
            plain.fed_to(program, WARM_UP_S)
        yield from shapes(pictures, options, lerobot, writer)
        yield start_up()
        yield from rigs_and_idling(pictures, options)
        yield from capacity(plain, options.take_s, lerobot)
