"""`recorder record` and the Python writer, beside LeRobot's streaming recorder on the same pictures."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import msgpack
import pyarrow.parquet as pq

from benchmarks import footage
from benchmarks.footage import Clip
from benchmarks.peers.features import CAMERAS, FPS, VIDEOS
from benchmarks.processes import peak, peer
from benchmarks.report import Table, at_least, at_most
from benchmarks.rig import Rig
from benchmarks.suites import Options

LEROBOT = "lerobot-0.7.1"
NAMES = {"ours": "this recorder", "default": "LeRobot, default (AV1)", "fastest": "LeRobot, fastest H.264"}

Numbers = Sequence[Sequence[int]]  # for each camera, which of the clip's pictures each row holds


@dataclass(frozen=True)
class Case:
    name: str
    kind: str  # one of the control loop's DECODERS
    noise: float = 0


CASES = (
    Case("Swapped base64 JPEGs", "swapped"),
    Case("Normal raw JPEGs", "normal"),
    Case("Noisy JPEGs", "normal", noise=5),
    Case("Python writer, RGB arrays", "arrays"),
)


@dataclass(frozen=True)
class Result:
    cpu_ms: float  # for each image
    megabytes: float
    start_s: float
    save_s: float
    kilobytes: float  # for each image
    psnr: float


def size_and_quality(root: Path, clip: Clip, numbers: Numbers) -> tuple[float, float]:
    videos = [next((root / "videos" / key).rglob("*.mp4")) for key in VIDEOS]
    scores = [
        footage.psnr(video, (clip.picture(number, camera) for number in numbers[camera]))
        for camera, video in enumerate(videos)
    ]
    return sum(video.stat().st_size for video in videos) / 1e3 / sum(map(len, numbers)), mean(scores)


def measure_recorder(clip: Clip, seconds: float, folder: Path) -> tuple[Result, Numbers]:
    root = folder / "recorded"
    with Rig(clip, folder) as rig, rig.record(root) as program:
        start_s = program.next("ready")["at"] - program.launched_at
        before = program.cpu_seconds()
        with program.watched() as samples:
            saved_at, committed = rig.take(program, seconds)
            cpu_s = program.cpu_seconds() - before
    rows = pq.read_table(next(root.glob("data/*/*.parquet")))
    numbers = [list(map(rig.cameras.number_at, rows[f"capture.{name}.time_ns"].to_pylist())) for name in CAMERAS]
    costs = cpu_s * 1e3 / sum(map(len, numbers)), peak(samples).megabytes, start_s, committed["at"] - saved_at
    return Result(*costs, *size_and_quality(root, clip, numbers)), numbers


def measure_loop(writer: str, clip: Clip, numbers: Numbers, kind: str, folder: Path) -> Result:
    root, file = folder / writer, folder / "pictures.msgpack"
    if not file.exists():
        with file.open("wb") as stream:
            for row in zip(*numbers, strict=True):
                places = [(number, camera) for camera, number in enumerate(row)]
                msgpack.pack(
                    [clip.picture(*p).tobytes() if kind == "arrays" else clip.jpeg(*p) for p in places], stream
                )
    with peer("control_loop", writer, root, file, kind, component=None if writer == "ours" else LEROBOT) as program:
        start_s = program.next("ready")["at"] - program.launched_at
        before = program.cpu_seconds()
        with program.watched() as samples:
            program.proceed()
            stopped, committed = program.next("stopped"), program.next("committed")
            cpu_s = program.cpu_seconds() - before - committed["reading_s"]
    costs = cpu_s * 1e3 / sum(map(len, numbers)), peak(samples).megabytes, start_s, committed["at"] - stopped["at"]
    return Result(*costs, *size_and_quality(root, clip, numbers))


def ratios(case: Case, ours: Result, default: Result, fastest: Result) -> list[object]:
    """Cells are plain where the case has no target."""
    checks = [
        at_least(default.cpu_ms / ours.cpu_ms, 5),
        at_least(fastest.cpu_ms / ours.cpu_ms, 2),
        at_least(min(default.megabytes, fastest.megabytes) / ours.megabytes, 3),
        at_least(ours.psnr - default.psnr, -0.5, "{:+.2f} dB"),
        at_most(ours.kilobytes / default.kilobytes, 2 if case.noise else 1.5),
    ]
    free = range(len(checks)) if case.kind == "arrays" else (0, 2) if case.noise else ()
    return [f"({check.text})" if n in free else check for n, check in enumerate(checks)]


def run(options: Options) -> Iterator[Table]:
    seconds = 3 if options.quick else 15
    pictures = footage.load(options.video, min(300, seconds * FPS))
    figures = Table(
        f"Three 640x480 cameras at {FPS} fps, one take of {seconds} s. {footage.describe(options.video)}",
        ["Case", "Recorder", "CPU per image", "Memory", "Size per image", "PSNR", "Start", "Save"],
    )
    targets = Table(
        "Against LeRobot. A figure in brackets has no target.",
        [
            "Case",
            "Less CPU than default (≥ 5x)",
            "Less CPU than fastest (≥ 2x)",
            "Less memory (≥ 3x)",
            "PSNR against default (≥ -0.5 dB)",
            "Size against default (≤ 1.5x; noisy ≤ 2x)",
        ],
    )
    for case in CASES:
        folder = options.scratch / "case"
        folder.mkdir()
        clip = Clip.of(pictures, case.kind == "swapped", case.noise)
        if case.kind == "arrays":
            numbers: Numbers = [range(seconds * FPS)] * len(CAMERAS)
            ours = measure_loop("ours", clip, numbers, case.kind, folder)
        else:
            ours, numbers = measure_recorder(clip, seconds, folder)
        results = {"ours": ours} | {
            writer: measure_loop(writer, clip, numbers, case.kind, folder) for writer in ("default", "fastest")
        }
        for writer, r in results.items():
            costs = f"{r.cpu_ms:.2f} ms", f"{r.megabytes:.0f} MB", f"{r.kilobytes:.1f} kB", f"{r.psnr:.2f} dB"
            name = case.name if writer == "ours" else ""
            figures.add(name, NAMES[writer], *costs, f"{r.start_s:.1f} s", f"{r.save_s:.2f} s")
        targets.add(case.name, *ratios(case, **results))
        shutil.rmtree(folder)
    yield figures
    yield targets
