"""`recorder info` and `recorder check` on many episodes, and what the verdict on each take costs a recording."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import footage
from benchmarks.datasets import ROWS, SMALL, one_take, repeated
from benchmarks.peers.features import TASK, video_keys
from benchmarks.processes import run_to_end
from benchmarks.rows import Row, limit, ratio
from benchmarks.suites import MOST_GROWTH, Options
from recorder import Dataset
from recorder.dataset.check.sync.run import measure_sync
from recorder.dataset.quality.groups import groups_of
from recorder.dataset.quality.measure import measure
from recorder.dataset.quality.rules import PEERS, judge
from recorder.media.thumbnails import thumbnail
from tests.support.command import RECORDER


def at_scale(take: Dataset, episodes: int, scratch: Path) -> Iterator[Row]:
    roots = [repeated(take, scratch / str(count), count) for count in (episodes // 10, episodes)]
    for command in ("info", "check"):
        few, many = (run_to_end(RECORDER, command, root) for root in roots)
        yield Row(
            f"`{command}` on {episodes:,} episodes: CPU; memory",
            f"{many.cpu_s:.1f} s; {many.megabytes:.0f} MB",
            ratio(many.cpu_s / few.cpu_s, "≤", MOST_GROWTH),
            limit(max(few.megabytes, many.megabytes), "≤", 300, "{} MB"),
            beside=f"on {episodes // 10} {few.cpu_s:.1f} s",
        )


def verdict(pictures: list[footage.Picture], scratch: Path) -> Row:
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
    return Row("Judging a take: CPU", f"{ours:.1f} ms", share, beside=f"writing it {writing_ms:.0f} ms")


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
    yield verdict(pictures, options.scratch)
    small = one_take(options.scratch / "small", pictures, ROWS, SMALL)
    yield from at_scale(small, 200 if options.quick else 2000, options.scratch)
    yield sync(small, 200 if options.quick else 2000, options.scratch)
