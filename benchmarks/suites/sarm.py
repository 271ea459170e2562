"""`recorder annotate --reward-model-path` beside LeRobot 0.7.1's scorer, on the same checkpoint and data."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

from benchmarks import footage
from benchmarks.peers.features import FEATURES, FPS, JOINTS, TASK, VECTORS, VIDEOS
from benchmarks.processes import BenchmarkError
from benchmarks.report import Table, at_least, at_most
from benchmarks.suites import Options
from recorder import DatasetWriter
from tests.support.components import PROJECT, python_of

SIGNAL = "sarm.sparse_progress"
EPISODES = 3


class Cost(NamedTuple):
    seconds: float
    cpu_s: float
    gibibytes: float
    printed: str


def measure(home: Path, *command: object) -> Cost:
    env = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(home), "HF_HUB_CACHE": str(home / "hub")}
    env["OMP_NUM_THREADS"] = "1"  # idle threads spin, which would count as work
    with tempfile.TemporaryFile("w+") as errors:
        began, words = time.perf_counter(), list(map(str, command))
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=errors, text=True, cwd=PROJECT, env=env) as process:
            printed = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            raise BenchmarkError(f"{words} failed:\n{errors.read()[-2000:]}")
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20, printed)


def recorded(root: Path, pictures: list[footage.Picture], episodes: int, rows: int) -> Path:
    features, random = {key: FEATURES[key] for key in (VIDEOS[0], *VECTORS)}, np.random.default_rng(0)
    with DatasetWriter.create(root, FPS, features, TASK) as writer:
        for row in range(episodes * rows):
            joints = dict.fromkeys(VECTORS, random.standard_normal(JOINTS))
            writer.add_frame({VIDEOS[0]: pictures[row % len(pictures)]} | joints)
            if (row + 1) % rows == 0:
                writer.save_episode()
    return root


def run(options: Options) -> Iterator[Table]:
    rows, python, home = 40 if options.quick else 240, python_of("lerobot-0.7.1"), options.scratch / "hf"
    peer, pictures = (python, "-m", "benchmarks.peers.sarm"), footage.load(options.video, 60)
    model = json.loads(measure(home, *peer, "make", "local/tiny", VIDEOS[0], JOINTS, FPS).printed)["folder"]

    def annotate(root: Path) -> Cost:
        return measure(home, python.with_name("recorder"), "annotate", root, "--reward-model-path", model)

    root = recorded(options.scratch / "episodes", pictures, EPISODES, rows)
    theirs, ours = measure(home, *peer, "score", root, model, "theirs"), annotate(root)
    longer = annotate(recorded(options.scratch / "longer", pictures, 1, EPISODES * rows))
    values = [pq.read_table(root / f"scores/{name}.parquet")[SIGNAL].to_numpy() for name in ("sarm", "theirs")]
    table = Table(
        "Pictures of 640x480 at stride 1, on one thread, with a tiny random SARM and CLIP. Whole commands, imports "
        f"included, once each; memory is the peak resident size. {footage.describe(options.video)}",
        ["Scorer", "Frames", "Time", "CPU", "Memory", "Less CPU (5x)", "Memory share (1/3)", "Difference (1e-5)"],
    )
    ratios = (
        at_least(theirs.cpu_s / ours.cpu_s, 5, "{:.1f}x"),
        at_most(ours.gibibytes / theirs.gibibytes, 1 / 3, "{:.2f}"),
        at_most(float(np.abs(np.subtract(*values)).max()), 1e-5, "{:.1e}"),
    )
    several, one = f"{EPISODES} x {rows}", f"1 x {EPISODES * rows}"
    for name, frames, cost in (("LeRobot", several, theirs), ("Ours", several, ours), ("Ours", one, longer)):
        cells = ratios if cost is ours else [""] * len(ratios)
        table.add(name, frames, f"{cost.seconds:.1f} s", f"{cost.cpu_s:.1f} s", f"{cost.gibibytes:.2f} GiB", *cells)
    yield table
