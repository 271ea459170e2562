"""`recorder record` beside LeRobot's streaming recorder on the same pictures: CPU, memory, quality and size."""

from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import pyarrow.parquet as pq

from benchmarks import footage
from benchmarks.peers.features import FPS, camera_names, video_keys
from benchmarks.processes import LEROBOT, peak, peer
from benchmarks.rows import Row, limit, ratio
from benchmarks.scenes import Numbers, Scene, Stage
from benchmarks.suites import Options

SWAPPED = Scene("Swapped base64 JPEGs", swapped=True)
NORMAL = Scene("Normal JPEGs")
NOISY = Scene("Noisy JPEGs", noise=5)


class Result(NamedTuple):
    cpu_ms: float  # for each image
    megabytes: float
    start_s: float
    save_s: float
    kilobytes: float  # for each image
    psnr: float


def size_and_quality(stage: Stage, root: Path, numbers: Numbers) -> tuple[float, float]:
    videos = [next((root / "videos" / key).rglob("*.mp4")) for key in video_keys()]
    scores = [
        footage.psnr(video, (stage.clip.picture(number, camera) for number in numbers[camera]))
        for camera, video in enumerate(videos)
    ]
    return sum(video.stat().st_size for video in videos) / 1e3 / sum(map(len, numbers)), mean(scores)


def measure_recorder(stage: Stage, seconds: float) -> tuple[Result, Numbers]:
    root = stage.new_root()
    with stage.rig() as rig, rig.record(root) as program:
        start_s = program.next("ready")["at"] - program.launched_at
        before = program.cpu_seconds()
        with program.watched() as samples:
            saved_at, committed = rig.take(program, seconds)
            cpu_s = program.cpu_seconds() - before
    rows = pq.read_table(next(root.glob("data/*/*.parquet"))).to_pydict()
    numbers = [list(map(rig.cameras.number_at, rows[f"capture.{name}.time_ns"])) for name in camera_names()]
    costs = cpu_s * 1e3 / sum(map(len, numbers)), peak(samples).megabytes, start_s, committed["at"] - saved_at
    return Result(*costs, *size_and_quality(stage, root, numbers)), numbers


def measure_lerobot(setting: str, stage: Stage, numbers: Numbers) -> Result:
    root = stage.new_root()
    with peer("loop", setting, component=LEROBOT) as program, program.watched() as samples:
        done = stage.feed(program, root, numbers)
    megabytes = peak(samples).megabytes - sum(map(len, stage.clip.jpegs)) / 1e6  # the loop holds the clip
    times = done["began"] - program.launched_at, done["readable"] - done["stopped"]
    return Result(
        done["cpu_s"] * 1e3 / sum(map(len, numbers)), megabytes, *times, *size_and_quality(stage, root, numbers)
    )


def rows_of(scene: Scene, ours: Result, default: Result, fastest: Result) -> Iterator[Row]:
    """`fastest` is of SWAPPED. The `matrix` suite holds the other scenes' CPU against that setting."""
    less = ratio(default.cpu_ms / ours.cpu_ms, "≥", 8 if scene == NORMAL else 5, "less")
    checks, beside = [less.without_target() if scene.noise else less], f"LeRobot's default {default.cpu_ms:.2f} ms"
    if scene == SWAPPED:
        checks.append(ratio(fastest.cpu_ms / ours.cpu_ms, "≥", 2, "less"))
        beside += f"; its fastest {fastest.cpu_ms:.2f} ms"
    yield Row(f"{scene.name}: CPU per image", f"{ours.cpu_ms:.2f} ms", *checks, beside=beside)
    if not scene.noise:
        least = min(default.megabytes, fastest.megabytes)
        less = ratio(least / ours.megabytes, "≥", 3, "less")
        yield Row(f"{scene.name}: memory", f"{ours.megabytes:.0f} MB", less, beside=f"LeRobot {least:.0f} MB")
    gain = ours.psnr - default.psnr
    yield Row(
        f"{scene.name}: PSNR; size per image",
        f"{ours.psnr:.2f} dB; {ours.kilobytes:.1f} kB",
        limit(gain, "≥", -0.5, "{:g} dB")._replace(ratio=f"{gain:+.2f} dB"),
        ratio(ours.kilobytes / default.kilobytes, "≤", 2 if scene.noise else 1.5),
        beside=f"LeRobot's default {default.psnr:.2f} dB; {default.kilobytes:.1f} kB",
    )
    if scene == SWAPPED:
        times = [f"{each.start_s:.1f} s; {each.save_s:.2f} s" for each in (ours, default)]
        yield Row("Launch until ready; stop until readable", times[0], beside=f"LeRobot's default {times[1]}")


def run(options: Options) -> Iterator[Row]:
    pictures, fastest = footage.load(options.video, options.take_s * FPS), None
    for scene in (SWAPPED, NORMAL, NOISY):
        stage = Stage.of(scene, pictures, options.scratch)
        ours, numbers = measure_recorder(stage, options.take_s)
        fastest = fastest or measure_lerobot("fastest", stage, numbers)
        yield from rows_of(scene, ours, measure_lerobot("default", stage, numbers), fastest)
