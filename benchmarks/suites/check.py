"""`recorder info` and `recorder check` on many episodes, and what the verdict on each take costs a recording."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks import footage
from benchmarks.peers.features import FPS, TASK, VIDEOS
from benchmarks.processes import BenchmarkError
from benchmarks.report import Table, at_most
from benchmarks.suites import Options
from benchmarks.suites.edit import one_take, repeated
from recorder import Dataset, DatasetWriter
from recorder.dataset.groups import groups_of
from recorder.dataset.measure import measure
from recorder.dataset.quality import PEERS, judge
from recorder.writers.thumbnails import thumbnail

ROWS = 150
MOST_MB = 300
MOST_GROWTH = 1.3  # of the time for each episode


def cost(*arguments: object) -> tuple[float, float]:
    """CPU seconds, and the peak of resident megabytes."""
    command = [Path(sys.executable).with_name("recorder"), *map(str, arguments)]
    before, megabytes = os.times(), 0.0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                megabytes = max(megabytes, psutil.Process(process.pid).memory_info().rss / 1e6)
            time.sleep(0.02)
    if process.returncode:
        raise BenchmarkError(f"`recorder {arguments[0]}` finds fault with {arguments[1]}.")
    return sum(os.times()[2:4]) - sum(before[2:4]), megabytes


def thinned(take: Dataset, root: Path) -> Dataset:
    """With pictures of 160x120, so that thousands of episodes are checked in a minute."""
    features = {key: feature.model_dump(exclude={"info"}) for key, feature in take.features.items()}
    features |= {key: features[key] | {"shape": (120, 160, 3)} for key in VIDEOS}
    columns = take[0].columns(["observation.state", "action"])
    with DatasetWriter.create(root, FPS, features, TASK) as writer:
        for row, picture in enumerate(take[0].frames(VIDEOS[0])):
            writer.add_frame(dict.fromkeys(VIDEOS, picture[::4, ::4]) | {key: v[row] for key, v in columns.items()})
        writer.save_episode()
    return Dataset(root)


def at_scale(take: Dataset, episodes: int, scratch: Path) -> Table:
    table = Table(
        f"Episodes of {ROWS} rows with {len(VIDEOS)} cameras of 160x120, in v3.0. CPU time includes starting.",
        [
            "Command",
            "Episodes",
            "CPU",
            f"Memory (≤ {MOST_MB} MB)",
            f"CPU an episode, against the first (≤ {MOST_GROWTH}x)",
        ],
    )
    roots = {count: repeated(take, scratch / str(count), count, "v3.0") for count in (episodes // 10, episodes)}
    for command in ("info", "check"):
        first = None
        for count, root in roots.items():
            seconds, megabytes = cost(command, root)
            first = first or seconds / count
            memory, growth = at_most(megabytes, MOST_MB, "{:.0f} MB"), at_most(seconds / count / first, MOST_GROWTH)
            table.add(command, count, f"{seconds:.1f} s", memory, growth)
    return table


def live(take: Dataset, pictures: list[footage.Picture], writing_s: float, scratch: Path) -> Table:
    moving = Dataset(repeated(take, scratch / "moving", 1, "v3.0"))[0]
    columns, repeats, began = moving.columns(), 20, time.process_time()
    for _ in range(repeats):
        small = {key: {row: thumbnail(pictures[row]) for row in range(0, ROWS, 15)} for key in VIDEOS}
        measures = measure(TASK, moving.seconds, columns, groups_of(take.features, None), small)
        judge(measures, [measures] * PEERS)
    seconds = (time.process_time() - began) / repeats
    table = Table(
        f"The verdict on a take of {ROWS} rows with {len(VIDEOS)} cameras of 640x480, against the CPU of writing it "
        "from RGB arrays, which is the cheapest way to record.",
        ["Writing", "Verdict", "Share (≤ 5%)"],
    )
    table.add(f"{writing_s * 1e3:.0f} ms", f"{seconds * 1e3:.1f} ms", at_most(seconds / writing_s, 0.05, "{:.1%}"))
    return table


def run(options: Options) -> Iterator[Table]:
    pictures, began = footage.load(options.video, ROWS), time.process_time()
    take = one_take(options.scratch / "take", pictures, ROWS)
    yield live(take, pictures, time.process_time() - began, options.scratch)
    yield at_scale(thinned(take, options.scratch / "small"), 200 if options.quick else 2000, options.scratch)
