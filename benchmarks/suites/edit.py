"""Removing, merging and converting, beside LeRobot 0.7.1's own tools on the same data."""

import json
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from benchmarks import footage
from benchmarks.peers.features import FEATURES, FPS, JOINTS, TASK, VECTORS, VIDEOS
from benchmarks.processes import BenchmarkError, Program
from benchmarks.report import Table, at_least
from benchmarks.suites import Options
from recorder import Dataset, DatasetWriter
from recorder.dataset import export
from recorder.dataset.parts import Part
from recorder.meta.info import read_info
from recorder.meta.schema import Format
from tests.support.components import python_of

TARGETS = {"remove": 10, "merge": 2, "convert": 2}
SLOW_S = 10  # a job that takes LeRobot longer is timed once
COLUMNS = ["Job", "Files", "Episodes", "Ours", "LeRobot", "Faster", "Target", "Less CPU"]


class Cost(NamedTuple):
    seconds: float
    cpu_s: float


class Case(NamedTuple):
    job: str
    files: str
    sources: Sequence[Path]
    repeats: int = 1


def one_take(root: Path, pictures: Sequence[footage.Picture], rows: int) -> Dataset:
    with DatasetWriter.create(root, FPS, FEATURES, TASK) as writer:
        for row in range(rows):
            cameras = dict.fromkeys(VIDEOS, pictures[row % len(pictures)])
            writer.add_frame(cameras | dict.fromkeys(VECTORS, np.zeros(JOINTS)))
        writer.save_episode()
    return Dataset(root)


def repeated(take: Dataset, root: Path, episodes: int, version: Format) -> Path:
    """Each copy has the take's pictures, and joint values of its own."""
    parts, random = [Part.of(take[0]) for _ in range(episodes)], np.random.default_rng(0)
    for part in parts:
        part.columns = {key: random.standard_normal((len(part.rows), JOINTS), np.float32).cumsum(0) for key in VECTORS}
    export.write(export.Export([take], parts, version, link=True), root, lambda _: None)
    return root


def measure(program: Program, case: Case, output: Path) -> Cost:
    """On fresh copies. Removing takes out every tenth episode from the second on, so nearly all are renumbered."""
    folder = output.with_name("sources")
    copies = [folder / str(number) for number in range(len(case.sources))]
    for source, copy in zip(case.sources, copies, strict=True):
        shutil.copytree(source, copy)
    episodes = sum(read_info(copy).total_episodes for copy in copies)
    removed = list(range(1, episodes, 10)) if case.job == "remove" else []
    os.sync()
    program.process.stdin.write(json.dumps([case.job, copies, output, removed], default=str).encode() + b"\n")
    program.process.stdin.flush()
    done = program.next("done")
    if read_info(output if output.exists() else copies[0]).total_episodes != episodes - len(removed):
        raise BenchmarkError(f"The result of {case.job} has the wrong number of episodes.")
    shutil.rmtree(folder)
    return Cost(done["seconds"], done["cpu_s"])


def compare(case: Case, programs: Sequence[Program], scratch: Path) -> list[object]:
    costs: list[list[Cost]] = [[] for _ in programs]
    for _ in range(case.repeats):
        for program, its in zip(programs, costs, strict=True):
            its.append(measure(program, case, scratch / "output"))
            shutil.rmtree(scratch / "output", ignore_errors=True)
        if costs[-1][-1].seconds > SLOW_S:
            break
    ours, theirs = (Cost._make(map(median, zip(*its, strict=True))) for its in costs)
    episodes = " + ".join(str(read_info(source).total_episodes) for source in case.sources)
    faster = at_least(theirs.seconds / ours.seconds, TARGETS[case.job], "{:.1f}x")
    times = f"{ours.seconds:.2f} s", f"{theirs.seconds:.2f} s"
    return [
        case.job,
        case.files,
        episodes,
        *times,
        faster,
        f"{TARGETS[case.job]}x",
        f"{theirs.cpu_s / ours.cpu_s:.1f}x",
    ]


def beside_lerobot(take: Dataset, episodes: int, repeats: int, scratch: Path) -> Table:
    old, new = (repeated(take, scratch / version, episodes, version) for version in ("v2.1", "v3.0"))
    table = Table(
        f"Episodes of {len(take[0])} rows with {len(VIDEOS)} cameras; the median of {repeats}, without imports. "
        f"A job that takes over {SLOW_S} s is timed once. "
        "Shared files are what LeRobot's converter makes of ours. "
        "Our times include syncing to disk, which LeRobot leaves out.",
        COLUMNS,
    )
    peer = ("-m", "benchmarks.peers.editing")
    with Program(sys.executable, *peer, "ours") as ours, Program(python_of("lerobot-0.7.1"), *peer, "lerobot") as other:
        measure(other, Case("convert", "", [old]), shared := scratch / "shared")
        for case in (
            Case("convert", "one per episode", [old], repeats),
            Case("merge", "one per episode", [new, new], repeats),
            Case("merge", "shared", [shared, shared], repeats),
            Case("remove", "one per episode", [new], repeats),
            Case("remove", "shared", [shared], repeats),
        ):
            table.add(*compare(case, (ours, other), scratch))
    return table


def run(options: Options) -> Iterator[Table]:
    rows, episodes, repeats = (60, 15, 1) if options.quick else (150, 50, 3)
    take = one_take(options.scratch / "take", footage.load(options.video, rows), rows)
    table = beside_lerobot(take, episodes, repeats, options.scratch)
    table.caption += f" {footage.describe(options.video)}"
    yield table
