"""`recorder import` by the clock, beside `rosbags` feeding LeRobot, and on a backlog that is ten times as large."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks import footage
from benchmarks.peers.features import FPS, JOINTS, TASK, VECTORS, camera_names, video_keys
from benchmarks.processes import LEROBOT, BenchmarkError, peer, run_to_end
from benchmarks.rows import Row, ratio
from benchmarks.suites import MOST_GROWTH, Options
from recorder import Dataset
from tests.support.bags import START_NS, BagRig, Logged, write_rosbag2
from tests.support.command import RECORDER

JOINT_TOPICS = ("/joint_states", "/leader/joint_states")
RIG = BagRig(cameras=tuple(camera_names()))
TOPICS = dict(zip([*JOINT_TOPICS, *map(RIG.camera_topic, RIG.cameras)], [*VECTORS, *video_keys()], strict=True))


@dataclass
class Bags:
    clip: footage.Clip
    seconds: int

    def write(self, folder: Path, count: int) -> list[Path]:
        folder.mkdir()
        return [
            write_rosbag2(folder / f"take_{n}", sorted(self._messages(n), key=lambda m: m.log_ns)) for n in range(count)
        ]

    def _messages(self, bag: int) -> Iterator[Logged]:
        rig, random = replace(RIG, start_ns=START_NS + bag * 10**12), np.random.default_rng(bag)
        names = [f"joint_{number}" for number in range(JOINTS)]
        for topic in JOINT_TOPICS:
            for n, position in enumerate(random.normal(0, 0.002, (100 * self.seconds, JOINTS)).cumsum(axis=0)):
                values = {"header": rig.header(n / 100), "name": names, "position": position.tolist()}
                yield Logged(rig.ns(n / 100 + 0.002), topic, "sensor_msgs/JointState", values)
        for camera, name in enumerate(rig.cameras):
            for n in range(FPS * self.seconds):
                values = {"header": rig.header(n / FPS), "format": "jpeg", "data": self.clip.jpeg(n + bag, camera)}
                arrival_ns = rig.ns(n / FPS + 0.03 + camera / 1000)
                yield Logged(arrival_ns, rig.camera_topic(name), "sensor_msgs/CompressedImage", values)


def timed_import(folder: Path, frames: int) -> float:
    """With no profile, from the command's launch to its exit."""
    began, output = time.perf_counter(), folder.with_suffix(".dataset")
    run_to_end(RECORDER, "import", folder, "--output", output, "--task", TASK)
    seconds = time.perf_counter() - began
    if (stored := Dataset(output).info.total_frames) != frames:
        raise BenchmarkError(f"{output} has {stored} frames, not {frames}.")
    return seconds


def run(options: Options) -> Iterator[Row]:
    clip = footage.Clip.of(footage.load(options.video, options.take_s * FPS))
    for count in (2,) if options.quick else (4, 12):
        bags = Bags(clip, options.take_s).write(folder := options.scratch / str(count), count)
        ours, theirs = timed_import(folder, count * options.take_s * FPS), {}
        for setting in ("fastest", "default"):
            with peer("bags", setting, component=LEROBOT) as script:
                theirs[setting] = script.ask(bags=bags, root=f"{folder}.{setting}", topics=TOPICS)["seconds"]
        yield Row(
            f"Importing {count} bags of {options.take_s} s",
            f"{ours:.1f} s",
            ratio(theirs["fastest"] / ours, "≥", 3, "faster"),
            ratio(theirs["default"] / ours, "≥", 7, "faster"),
            beside=f"LeRobot's fastest {theirs['fastest']:.1f} s; its default {theirs['default']:.1f} s",
        )
    seconds = {}
    for count in (1, 10) if options.quick else (20, 200):
        Bags(clip, 1).write(folder := options.scratch / f"short-{count}", count)
        seconds[count] = timed_import(folder, count * FPS)
    (few, short), (many, long) = seconds.items()
    growth = ratio(long / short, "≤", MOST_GROWTH)
    yield Row(f"Importing {many} bags of 1 s", f"{long:.1f} s", growth, beside=f"{few} bags {short:.1f} s")
