"""Recording in many shapes, beside LeRobot's fastest setting and the bare codec; capacity, idling and start-up."""

import math
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from statistics import mean, median

from benchmarks import footage
from benchmarks.footage import Picture
from benchmarks.peers.features import FPS, SIZE
from benchmarks.processes import LEROBOT, Program, peer
from benchmarks.rows import Row, ratio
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
OVERLOAD_PER_CORE = 12, 28  # cameras, for LeRobot and for this recorder


def input_of(scene: Scene) -> Scene:
    """All that LeRobot and the bare codec get of a scene. Scenes with the same input share their figures."""
    return replace(scene, name="", version="", kind="raw" if scene.kind == "writer" else scene.kind)


def shapes(pictures: list[Picture], options: Options, lerobot: Program, writer: Program) -> Iterator[Row]:
    seconds, baselines = options.take_s, {}
    for scene in SCENES:
        stage = Stage.of(scene, pictures, options.scratch)
        ours = (stage.fed_to(writer, seconds) if scene.kind == "writer" else stage.recorded(seconds)).cpu_ms
        if input_of(scene) not in baselines:
            bare = stage.bare(seconds).cpu_ms
            baselines[input_of(scene)] = bare, None if scene.kind == "depth" else stage.fed_to(lerobot, seconds).cpu_ms
        bare, theirs = baselines[input_of(scene)]
        over_bare = ratio(ours / bare, "≤", 1.3)
        checks, beside = [over_bare if scene.size >= SIZE else over_bare.without_target()], f"bare codec {bare:.2f} ms"
        if theirs:
            checks.insert(0, ratio(theirs / ours, "≥", 2, "less"))
            beside = f"LeRobot's fastest {theirs:.2f} ms; {beside}"
        yield Row(f"{scene.name}: CPU per image", f"{ours:.2f} ms", *checks, beside=beside)


def video_cameras(plain: Stage, seconds: float, lerobot: Program) -> Row:
    """LeRobot gets the same pictures as JPEGs."""
    ours = replace(plain, scene=H264).recorded(seconds).cpu_ms
    theirs = plain.fed_to(lerobot, seconds).cpu_ms
    less, beside = ratio(theirs / ours, "≥", 10, "less"), f"LeRobot's fastest {theirs:.2f} ms"
    return Row(f"{H264.name}: CPU per image", f"{ours:.2f} ms", less, beside=beside)


def rigs_and_idling(pictures: list[Picture], options: Options) -> Iterator[Row]:
    """A plain take before the other rigs and one after them, so that drift cancels."""
    seconds, stage = options.take_s, Stage.of(PLAIN, pictures, options.scratch)
    first = stage.recorded(seconds)
    costs = [Stage.of(scene, pictures, options.scratch).recorded(seconds).cpu_ms for scene in RIGS]
    with stage.recorder() as (rig, program, root):
        before = program.cpu_seconds()
        time.sleep(seconds)
        idle = (program.cpu_seconds() - before) / seconds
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
    def milliseconds(command: list[str]) -> float:
        began = time.monotonic()
        subprocess.run(command, check=True, capture_output=True)
        return (time.monotonic() - began) * 1e3

    commands = [RECORDER, "--help"], [sys.executable, "-c", "import rich.console"]
    ours, bare = map(median, zip(*(map(milliseconds, commands) for _ in range(7)), strict=True))
    beside = f"importing `rich.console` {bare:.0f} ms"
    return Row("`recorder --help`", f"{ours:.0f} ms", ratio(ours / bare, "≤", 3), beside=beside)


def run(options: Options) -> Iterator[Row]:
    pictures = footage.load(options.video, 60)
    plain = Stage.of(PLAIN, pictures, options.scratch)
    with peer("loop", "fastest", component=LEROBOT) as lerobot, peer("loop", "ours") as writer:
        for program in (lerobot, writer):
            plain.fed_to(program, WARM_UP_S)
        yield from shapes(pictures, options, lerobot, writer)
        yield video_cameras(plain, options.take_s, lerobot)
        yield from capacity(plain, options.take_s, lerobot)
    yield from rigs_and_idling(pictures, options)
    yield start_up()
