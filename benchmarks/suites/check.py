"""`recorder info` and `recorder check` on many episodes, and what the verdict on each take costs a recording."""

import time
from collections.abc import Iterator
from pathlib import Path

import cv2

from benchmarks import footage
from benchmarks.datasets import ROWS, SMALL, one_take, repeated
from benchmarks.failures import FilmedTake, Room
from benchmarks.peers.features import TASK, video_keys
from benchmarks.processes import run_to_end
from benchmarks.rows import Row, limit, ratio
from benchmarks.suites import MOST_GROWTH, Options
from recorder import Dataset
from recorder.builder.scenes import SceneWatch
from recorder.dataset.check.sync.run import measure_sync
from recorder.dataset.quality.groups import groups_of
from recorder.dataset.quality.measure import measure
from recorder.dataset.quality.rules import PEERS, judge
from recorder.dataset.scene.pictures import TakePictures
from recorder.media.thumbnails import thumbnail
from tests.support.command import RECORDER

_SCENE_ROWS = 450  # the cost is the same for a take of any length


def at_scale(take: Dataset, episodes: int, scratch: Path) -> Iterator[Row]:
    roots = [repeated(take, scratch / str(count), count) for count in (episodes // 10, episodes)]
    kept = {"RECORDER_CACHE": str(scratch / "cache")}
    for command in ("info", "check"):
        few, many = (run_to_end(RECORDER, command, root, env=kept) for root in roots)
        yield Row(
            f"`{command}` on {episodes:,} episodes: CPU; memory",
            f"{many.cpu_s:.1f} s; {many.megabytes:.0f} MB",
            ratio(many.cpu_s / few.cpu_s, "≤", MOST_GROWTH),
            limit(max(few.megabytes, many.megabytes), "≤", 300, "{} MB"),
            beside=f"on {episodes // 10} {few.cpu_s:.1f} s",
        )
    again = run_to_end(RECORDER, "check", roots[1], env=kept)
    cheaper = ratio(many.cpu_s / again.cpu_s, "≥", 2, "less")
    yield Row("A second `check` of them: CPU", f"{again.cpu_s:.1f} s", cheaper, beside=f"the first {many.cpu_s:.1f} s")


def verdict(pictures: list[footage.Picture], scratch: Path) -> Iterator[Row]:
    began = time.process_time()
    take = one_take(scratch / "take", pictures, ROWS)
    writing_ms = (time.process_time() - began) * 1e3
    moving = Dataset(repeated(take, scratch / "moving", 1))[0]
    columns, repeats, began = moving.columns(), 20, time.process_time()
    for _ in range(repeats):
        small = {
            key: {row: thumbnail(pictures[row % len(pictures)]) for row in range(0, ROWS, 15)} for key in video_keys()
        }
        measures = measure(TASK, moving.seconds, columns, groups_of(take.features, None), small)
        judge(measures, [measures] * PEERS)
    ours = (time.process_time() - began) * 1e3 / repeats
    share = limit(ours / writing_ms, "≤", 0.05, "{:.0%}")._replace(ratio=f"{ours / writing_ms:.1%}")
    yield Row("Judging a take: CPU", f"{ours:.1f} ms", share, beside=f"writing it {writing_ms:.0f} ms")
    yield scenes(100, writing_ms, scratch)


def scenes(takes: int, writing_ms: float, scratch: Path) -> Row:
    """Includes each time that the usual scene is learnt. Every 20th take drops the object."""
    room, watch, seconds = Room(0, ("above",)), SceneWatch(scratch / "no dataset"), 0.0
    for number in range(takes):
        take = FilmedTake(room, number, "drop" if number % 20 == 19 else None)
        first, last = (cv2.resize(take.image("above", row), (640, 480)) for row in (0, len(take) - 1))
        began = time.process_time()
        watch.add(TASK, TakePictures.of_ends(str(number), {"above": (first, last)}, len(take)))
        seconds += time.process_time() - began
    ours, beside_ms = seconds * 1e3 / takes * len(video_keys()), writing_ms * _SCENE_ROWS / ROWS
    share = limit(ours / beside_ms, "≤", 0.02, "{:.0%}")._replace(ratio=f"{ours / beside_ms:.1%}")
    return Row("Comparing a take's images: CPU", f"{ours:.1f} ms", share, beside=f"writing it {beside_ms:.0f} ms")


def sync(take: Dataset, episodes: int, scratch: Path) -> Row:
    """Both datasets are larger than the sample."""
    seconds = []
    for count in (episodes // 4, episodes):
        dataset, began = Dataset(repeated(take, scratch / f"sync {count}", count)), time.process_time()
        measure_sync(dataset)
        seconds.append(time.process_time() - began)
    few, many = seconds
    label = f"What `--sync` adds on {episodes:,} episodes: CPU"
    return Row(label, f"{many:.1f} s", ratio(many / few, "≤", 1.5), beside=f"on {episodes // 4} {few:.1f} s")


def run(options: Options) -> Iterator[Row]:
    pictures = footage.load(options.video, ROWS)
    yield from verdict(pictures, options.scratch)
    small = one_take(options.scratch / "small", pictures, ROWS, SMALL)
    yield from at_scale(small, 200 if options.quick else 2000, options.scratch)
    yield sync(small, 200 if options.quick else 2000, options.scratch)
