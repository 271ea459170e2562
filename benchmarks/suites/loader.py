"""Training samples at random, beside `LeRobotDataset`, and what 2,000 episodes cost in memory and files."""

import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks import footage
from benchmarks.peers.features import SHAPE, VIDEOS
from benchmarks.processes import Event, Program, peak, peer
from benchmarks.report import Table, at_least, at_most
from benchmarks.suites import Options, edit
from benchmarks.suites.check import ROWS, thinned
from recorder import Dataset

LEROBOT = "lerobot-0.7.1"
DECODERS = ("torchcodec", "pyav")
SIZES = ((448, 448), (224, 224), SHAPE[:2])
WARM_UP = 30
MOST_MB = 300
MOST_FILES = 64


def ask(program: Program, *request: object) -> Event:
    program.process.stdin.write(json.dumps(request, default=str).encode())
    program.proceed()
    return program.next("done")


def beside_lerobot(take: Dataset, options: Options) -> Table:
    episodes, count = (10, 20) if options.quick else (50, 80)
    old, new = (edit.repeated(take, options.scratch / name, episodes, name) for name in ("v2.1", "v3.0"))
    with peer("editing", "lerobot", component=LEROBOT) as converter:
        edit.measure(converter, edit.Case("convert", "", [old]), shared := options.scratch / "shared")
    table = Table(
        f"Samples per CPU second, over {count} at random from {episodes} episodes with {len(VIDEOS)} cameras of "
        "640x480: float32 tensors, bicubic resizing, 50 actions. Shared files are what LeRobot's converter makes "
        f"of ours. {footage.describe(options.video)}",
        ["Files", "Output", "Ours", *(f"LeRobot, {name}" for name in DECODERS), "Against the faster (≥ 2x)"],
    )
    with peer("loader", component=LEROBOT) as ours, peer("loader", component=LEROBOT) as theirs:
        for files, root in (("one per episode", new), ("shared", shared)):
            for height, width in SIZES:
                readers = [(ours, "ours"), *((theirs, name) for name in DECODERS)]
                rates = [ask(each, name, root, (height, width), WARM_UP, count)["rate"] for each, name in readers]
                ratio = at_least(rates[0] / max(rates[1:]), 2, "{:.1f}x")
                table.add(files, f"{width}x{height}", *(f"{rate:.0f}" for rate in rates), ratio)
    return table


def at_scale(take: Dataset, episodes: int, scratch: Path) -> Table:
    table = Table(
        f"Opening episodes of {ROWS} rows with {len(VIDEOS)} cameras of 160x120, then 2,000 samples, without torch.",
        ["Episodes", "CPU to open", "Samples per CPU second", f"Memory (≤ {MOST_MB} MB)", f"Files (≤ {MOST_FILES})"],
    )
    for count in (episodes // 10, episodes):
        root = edit.repeated(take, scratch / str(count), count, "v3.0")
        with peer("loader") as program, program.watched(0.1) as usage:
            done = ask(program, "ours without torch", root, (120, 160), 0, 2000)
        most = peak(usage)
        limits = at_most(most.megabytes, MOST_MB, "{:.0f} MB"), at_most(most.files, MOST_FILES, "{}")
        table.add(count, f"{done['opening_s']:.1f} s", f"{done['rate']:.0f}", *limits)
    return table


def run(options: Options) -> Iterator[Table]:
    take = edit.one_take(options.scratch / "take", footage.load(options.video, ROWS), ROWS)
    yield beside_lerobot(take, options)
    yield at_scale(thinned(take, options.scratch / "small"), 200 if options.quick else 2000, options.scratch)
