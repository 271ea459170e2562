"""Recording in many shapes, beside LeRobot's fastest setting and the bare codec; capacity, idling and start-up."""

import math
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks import footage
from benchmarks.peers.features import FPS
from benchmarks.processes import Program, peer
from benchmarks.report import Check, Table, at_least, at_most
from benchmarks.scenes import WARM_UP_S, Cost, Scene, Stage
from benchmarks.suites import Options
from benchmarks.suites.record import LEROBOT

PLAIN = Scene("Plain")
SCENES = (
    PLAIN,
    Scene("Sensor noise", noise=5),
    Scene("1 camera", cameras=1),
    Scene("6 cameras", cameras=6),
    Scene("320x240", size=(320, 240)),
    Scene("1920x1080", size=(1920, 1080)),
    Scene("15 fps", fps=15),
    Scene("60 fps", fps=60),
    Scene("v2.1", version="v2.1"),
    Scene("Python writer", kind="writer"),
    Scene("Raw arrays", kind="raw"),
    Scene("1 depth camera", cameras=1, kind="depth"),
)
OVERLOAD_PER_CORE = {"LeRobot, fastest H.264": 12, "this recorder": 28}  # cameras


def compare(stage: Stage, seconds: float, lerobot: Program, writer: Program) -> list[object]:
    scene = stage.scene
    ours = (stage.fed_to(writer, seconds) if scene.kind == "writer" else stage.recorded(seconds)).cpu_ms
    bare = stage.bare(seconds).cpu_ms
    over_bare = at_most(ours / bare, 1.3)
    beside: list[object] = ["", ""]
    if scene.kind != "depth":
        theirs = stage.fed_to(lerobot, seconds).cpu_ms
        beside = [f"{theirs:.2f} ms", at_least(theirs / ours, 2)]
    against = over_bare if scene.size >= footage.SIZE else f"({over_bare.text})"
    return [scene.name, f"{ours:.2f} ms", *beside, f"{bare:.2f} ms", against]


def cameras_sustained(cost: Cost) -> float:
    return (cost.images - cost.stale) / cost.wall_s / FPS


def capacity(stage: Stage, seconds: float, lerobot: Program) -> Table:
    cores = len(os.sched_getaffinity(0))
    sent = [cameras * cores for cameras in OVERLOAD_PER_CORE.values()]
    theirs, ours = stage.with_cameras(sent[0]).fed_to(lerobot, seconds), stage.with_cameras(sent[1]).recorded(seconds)
    table = Table(
        f"640x480 cameras on {cores} cores, derived from the throughput when each is sent more than it keeps up with.",
        ["Recorder", "Cameras sent", "Cores busy", "Cameras in real time", "Ratio (≥ 2x)"],
    )
    ratios = "", at_least(cameras_sustained(ours) / cameras_sustained(theirs), 2)
    for name, cameras, cost, ratio in zip(OVERLOAD_PER_CORE, sent, (theirs, ours), ratios, strict=True):
        table.add(name, cameras, f"{cost.cpu_s / cost.wall_s:.2f}", f"{cameras_sustained(cost):.1f}", ratio)
    twice = math.ceil(2 * cameras_sustained(theirs))
    trial = stage.with_cameras(twice).recorded(seconds)
    outcome = f"{trial.stale} stale images, readable {trial.wall_s - seconds:.1f} s after the stop"
    table.add("this recorder, at twice LeRobot's", twice, f"{trial.cpu_s / trial.wall_s:.2f}", outcome, "")
    return table


def idling(stage: Stage, seconds: float) -> list[object]:
    with stage.recorder() as (rig, program):
        before = program.cpu_seconds()
        time.sleep(seconds)
        between = program.cpu_seconds()
        rig.take(program, seconds)
        idle, busy = (between - before) / seconds, (program.cpu_seconds() - between) / seconds
    ratio = Check(f"{idle / busy:.2f}x", idle < busy / 4)
    return ["Idle, against recording (< 0.25x)", f"{idle:.3f} cores", f"{busy:.3f} cores", ratio]


def start_up() -> list[object]:
    def seconds(*command: object) -> float:
        began = time.monotonic()
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        return time.monotonic() - began

    commands = (Path(sys.executable).with_name("recorder"), "--help"), (sys.executable, "-c", "import rich.console")
    ours, bare = map(median, zip(*([seconds(*command) for command in commands] for _ in range(7)), strict=True))
    name = "`recorder --help`, against importing `rich.console` (≤ 3x)"
    return [name, f"{ours * 1e3:.0f} ms", f"{bare * 1e3:.0f} ms", at_most(ours / bare, 3)]


def run(options: Options) -> Iterator[Table]:
    seconds = 1 if options.quick else 4
    pictures = footage.load(options.video, 60)
    plain = Stage.of(PLAIN, pictures, options.scratch)
    table = Table(
        f"CPU per image, in one take of {seconds} s. Plain is three 640x480 JPEG cameras at {FPS} fps into v3.0, and "
        f"each case changes what it names. A figure in brackets has no target. {footage.describe(options.video)}",
        ["Case", "This recorder", "LeRobot, fastest", "Less CPU (≥ 2x)", "Bare codec", "Against bare (≤ 1.3x)"],
    )
    with peer("takes", "fastest", component=LEROBOT) as lerobot, peer("takes", "ours") as writer:
        for program in (lerobot, writer):
            plain.fed_to(program, WARM_UP_S)
        for scene in SCENES:
            table.add(*compare(Stage.of(scene, pictures, options.scratch), seconds, lerobot, writer))
        yield table
        yield capacity(plain, seconds, lerobot)
    yield Table("At rest.", ["What", "Measured", "Beside", "Ratio"], [idling(plain, seconds), start_up()])
