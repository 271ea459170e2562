"""Removing, merging, converting and changing columns, beside LeRobot 0.7.1's own tools on the same data."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import footage
from benchmarks.datasets import ROWS, between_keyframes, one_take, repeated, with_shared_files
from benchmarks.processes import LEROBOT, BenchmarkError, Program, peer
from benchmarks.rows import Row, ratio
from benchmarks.suites import Options
from recorder import Dataset
from recorder.meta.format.info import read_info

OF_COLUMNS = ("drop a column", "drop a camera", "add a column", "rename a task", "relative statistics")
SLOW_S = 10  # a job that takes LeRobot longer is timed once


class Case(NamedTuple):
    job: str
    files: str
    sources: Sequence[Path]
    target: int = 2  # 10 where LeRobot encodes, and we need not


def measure(program: Program, case: Case, output: Path) -> float:
    """Seconds, on fresh copies. Removing takes every tenth episode from the second on, so most are renumbered."""
    folder = output.with_name("sources")
    copies = [folder / str(number) for number in range(len(case.sources))]
    for source, copy in zip(case.sources, copies, strict=True):
        shutil.copytree(source, copy)
    episodes = sum(read_info(copy).total_episodes for copy in copies)
    removed = list(range(1, episodes, 10)) if case.job == "remove" else []
    os.sync()
    done = program.ask(job=case.job, sources=copies, output=output, episodes=removed)
    if read_info(output if output.exists() else copies[0]).total_episodes != episodes - len(removed):
        raise BenchmarkError(f"The result of {case.job} has the wrong number of episodes.")
    shutil.rmtree(folder)
    shutil.rmtree(output, ignore_errors=True)
    return done["seconds"]


def compare(case: Case, repeats: int, programs: Sequence[Program], scratch: Path) -> Row:
    rounds = []
    for _ in range(repeats):
        rounds.append([measure(program, case, scratch / "output") for program in programs])
        if rounds[-1][-1] > SLOW_S:
            break
    ours, theirs = map(median, zip(*rounds, strict=True))
    episodes = " + ".join(str(read_info(source).total_episodes) for source in case.sources)
    faster = ratio(theirs / ours, "≥", case.target, "faster")
    what = f"{case.job.capitalize()}: {episodes} episodes, {case.files}"
    return Row(what, f"{ours:.2f} s", faster, beside=f"LeRobot {theirs:.2f} s")


def beside_lerobot(take: Dataset, episodes: int, repeats: int, scratch: Path) -> Iterator[Row]:
    old, new = (repeated(take, scratch / version, episodes, version) for version in ("v2.1", "v3.0"))
    with peer("editing", "ours") as ours, peer("editing", "lerobot", component=LEROBOT) as lerobot:
        shared = with_shared_files(take, scratch / "shared", episodes, lerobot)
        other = repeated(take, scratch / "other", episodes, seed=1)
        other_shared = with_shared_files(take, scratch / "other shared", episodes, lerobot, seed=1)
        uneven = between_keyframes(shared, scratch / "uneven", lerobot)
        forms = ("a file each", new), ("shared files", shared)
        for case in (
            Case("convert", "v2.1 to v3.0", [old]),
            Case("merge", "a file each", [new, other]),
            Case("merge", "shared files", [shared, other_shared]),
            Case("remove", "a file each", [new]),
            Case("remove", "shared files", [shared]),
            Case("remove", "shared files, between keyframes", [uneven], target=10),
            *(Case(job, files, [root]) for job in OF_COLUMNS for files, root in forms),
        ):
            yield compare(case, repeats, (ours, lerobot), scratch)


def run(options: Options) -> Iterator[Row]:
    rows, episodes, repeats = (60, 15, 1) if options.quick else (ROWS, 50, 3)
    take = one_take(options.scratch / "take", footage.load(options.video, rows), rows)
    yield from beside_lerobot(take, episodes, repeats, options.scratch)
