"""`recorder import` by the clock, beside `rosbags` feeding LeRobot."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks import footage
from benchmarks.peers.features import FPS, JOINTS, TASK, VECTORS, camera_names, video_keys
from benchmarks.processes import LEROBOT, BenchmarkError, peer, run_to_end
from benchmarks.rows import Row, ratio
from benchmarks.suites import Options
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


def timed_import(bags: list[Path], frames: int, output: Path) -> float:
    """With no profile, from the command's launch to its exit."""
    began = time.perf_counter()
    run_to_end(RECORDER, "import", *bags, "--output", output, "--task", TASK)
    seconds = time.perf_counter() - began
    if (stored := Dataset(output).info.total_frames) != frames:
        raise BenchmarkError(f"{output} has {stored} frames, not {frames}.")
    return seconds


def run(options: Options) -> Iterator[Row]:
    scratch, seconds, counts = options.scratch, options.take_s, (2,) if options.quick else (4, 12)
    clip = footage.Clip.of(footage.load(options.video, seconds * FPS))
    bags, warm_up = Bags(clip, seconds).write(scratch / "bags", max(counts)), Bags(clip, 1).write(scratch / "short", 1)
    per_bag = []  # the script converts one bag after another, so its time per bag does not depend on their number
    for setting, sample in (("fastest", bags[:4]), ("default", bags[:1])):
        with peer("bags", setting, component=LEROBOT) as script:
            script.ask(bags=warm_up, root=scratch / f"{setting}-warm", topics=TOPICS)
            per_bag.append(script.ask(bags=sample, root=scratch / setting, topics=TOPICS)["seconds"] / len(sample))
    fastest, default = per_bag
    for count in counts:
        ours = timed_import(bags[:count], count * seconds * FPS, scratch / str(count)) / count
        yield Row(
            f"Importing {count} bags of {seconds} s: time per bag",
            f"{ours:.2f} s",
            ratio(fastest / ours, "≥", 3, "faster"),
            ratio(default / ours, "≥", 7, "faster"),
            beside=f"LeRobot's fastest {fastest:.2f} s; its default {default:.2f} s",
        )
