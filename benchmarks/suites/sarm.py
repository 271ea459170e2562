"""`recorder annotate --reward-model-path` beside LeRobot 0.7.1's scorer, on the same checkpoint and data."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks import footage
from benchmarks.peers.features import FPS, JOINTS, TASK, VECTORS, features, video_keys
from benchmarks.processes import LEROBOT, run_to_end
from benchmarks.rows import Row, limit, ratio
from benchmarks.suites import Options
from recorder import DatasetWriter
from tests.support.components import python_of

SIGNAL = "sarm.sparse_progress"
EPISODES = 2
(CAMERA,) = video_keys(1)


def recorded(root: Path, pictures: list[footage.Picture], episodes: int, rows: int) -> Path:
    random = np.random.default_rng(0)
    with DatasetWriter.create(root, FPS, features(cameras=1), TASK) as writer:
        for row in range(episodes * rows):
            joints = dict.fromkeys(VECTORS, random.standard_normal(JOINTS))
            writer.add_frame({CAMERA: pictures[row % len(pictures)]} | joints)
            if (row + 1) % rows == 0:
                writer.save_episode()
    return root


def run(options: Options) -> Iterator[Row]:
    rows, python, home = 40 if options.quick else 240, python_of(LEROBOT), options.scratch / "hf"
    env = {"HF_HOME": str(home), "HF_HUB_CACHE": str(home / "hub"), "OMP_NUM_THREADS": "1"}  # idle threads spin
    peer = python, "-m", "benchmarks.peers.sarm"
    model = json.loads(run_to_end(*peer, "make", "local/tiny", CAMERA, JOINTS, FPS, env=env).printed)["folder"]
    root = recorded(options.scratch / "episodes", footage.load(options.video, 60), EPISODES, rows)
    theirs = run_to_end(*peer, "score", root, model, "theirs", env=env)
    ours = run_to_end(python.with_name("recorder"), "annotate", root, "--reward-model-path", model, env=env)
    yield Row(
        f"Scoring {EPISODES} episodes of {rows} frames: CPU; memory",
        f"{ours.cpu_s:.1f} s; {ours.megabytes:.0f} MB",
        ratio(theirs.cpu_s / ours.cpu_s, "≥", 5, "less"),
        ratio(theirs.megabytes / ours.megabytes, "≥", 3, "less"),
        beside=f"LeRobot {theirs.cpu_s:.1f} s; {theirs.megabytes:.0f} MB",
    )
    values = [pq.read_table(root / f"scores/{name}.parquet")[SIGNAL].to_numpy() for name in ("sarm", "theirs")]
    difference = float(np.abs(np.subtract(*values)).max())
    yield Row("Largest difference from LeRobot's scores", f"{difference:.1e}", limit(difference, "≤", 1e-5))
