"""Removing, splitting, merging, converting and changing columns, beside LeRobot 0.7.1's own tools on the same data."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import footage
from benchmarks.datasets import ROWS, between_keyframes, fresh_copy, one_take, repeated, with_shared_files
from benchmarks.peers.editing import TEST_SHARE
from benchmarks.processes import LEROBOT, BenchmarkError, Program, peer
from benchmarks.rows import Row, attempt, ratio
from benchmarks.suites import Options
from recorder import Dataset
from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.export.frame_options import FrameOptions
from recorder.dataset.export.held_out import assigned
from recorder.meta.format.info import read_info

OF_COLUMNS = ("drop a column", "drop a camera", "add a column", "rename a task", "relative statistics")
SLOW_S = 3  # a job that takes LeRobot longer is timed once


class Case(NamedTuple):
    job: str
    files: str
    sources: Sequence[Path]
    target: int = 2  # 10 where LeRobot encodes, and we need not


def chosen(case: Case) -> list[int]:
    """Removing takes every tenth episode from the second on, so most are renumbered. A split takes those we draw."""
    dataset = Dataset(case.sources[0])
    if case.job == "split":
        sides = assigned([EpisodeCopy.of(each) for each in dataset], FrameOptions(split={"test": TEST_SHARE}))
        return [copy.episode.index for copy in sides["test"]]
    return list(range(1, len(dataset), 10)) if case.job == "remove" else []


def measure(program: Program, case: Case, folder: Path) -> float:
    """Seconds, on fresh copies."""
    shutil.rmtree(folder, ignore_errors=True)
    copies, output = [folder / str(number) for number in range(len(case.sources))], folder / "output"
    for source, copy in zip(case.sources, copies, strict=True):
        fresh_copy(source, copy)
    episodes = chosen(case)
    expected = sum(read_info(copy).total_episodes for copy in copies) - len(episodes) * (case.job == "remove")
    os.sync()
    done = program.ask(job=case.job, sources=copies, output=output, episodes=episodes)
    written = [path.parents[1] for path in output.rglob("meta/info.json")] or copies
    if sum(read_info(root).total_episodes for root in written) != expected:
        raise BenchmarkError(f"The result of {case.job} has the wrong number of episodes.")
    return float(done["seconds"])


def compare(case: Case, repeats: int, programs: Sequence[Program], scratch: Path) -> Row:
    rounds = []
    for _ in range(repeats):
        rounds.append([measure(program, case, scratch / "work") for program in programs])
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
        other_shared = with_shared_files(take, scratch / "other shared", episodes, lerobot, seed=1)
        few = [repeated(take, scratch / f"few {seed}", max(2, episodes // 5), seed=seed) for seed in (0, 1)]
        uneven = between_keyframes(take, scratch / "uneven", max(3, episodes * 2 // 5), lerobot)
        forms = ("a file each", new), ("shared files", shared)
        for case in (
            Case("convert", "v2.1 to v3.0", [old]),
            Case("merge", "shared files", [shared, other_shared]),
            Case("merge", "a file each", few),
            *(Case(job, files, [root]) for job in ("remove", "split") for files, root in forms),
            *(Case(job, "shared files, between keyframes", [uneven], target=10) for job in ("remove", "split")),
            *(Case(job, files, [root]) for job in OF_COLUMNS for files, root in forms),
        ):
            yield attempt(f"{case.job}, {case.files}", compare, case, repeats, (ours, lerobot), scratch)


def run(options: Options) -> Iterator[Row]:
    rows, episodes, repeats = (50, 5, 1) if options.quick else (ROWS, 50, 3)
    take = one_take(options.scratch / "take", footage.load(options.video, rows), rows)
    yield from beside_lerobot(take, episodes, repeats, options.scratch)
