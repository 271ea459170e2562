"""The default annotation: its accuracy on simulated takes, and its speed."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.report import Table, at_least, at_most
from benchmarks.suites import Options
from benchmarks.suites.check import cost
from benchmarks.takes import FPS, PHASES, Take, errors, simulate, write_takes
from recorder import Dataset, DatasetWriter
from recorder.dataset import export
from recorder.dataset.parts import Part
from tests.support.components import run_in

FIRST_SEED = 10_000  # the method was tuned on seeds below 1,000
SETS, TAKES = 5, 20
JOINTS = 44


def weight_ratios(sets: dict[Path, Sequence[Take]]) -> list[float]:
    """Of paused frames to moving ones, by LeRobot's own RA-BC."""
    readings = run_in("lerobot-0.7.1", "lerobot_annotations.py", *sets)
    ratios = []
    for takes, read in zip(sets.values(), readings, strict=True):
        weights, paused = np.array(read["weights"]), np.concatenate([take.paused for take in takes])
        moving = ~paused & ~np.concatenate([take.resting for take in takes])
        ratios.append(weights[paused].mean() / weights[moving].mean())
    return ratios


def accuracy(scratch: Path, count: int) -> Table:
    table = Table(
        f"Sets of {TAKES} simulated takes, with varied speed, pauses of 3 s and failed grasps in 40%.",
        [
            "Seeds",
            "Progress error (< 0.05)",
            "Against time-linear (≤ 0.5x)",
            "Boundaries within 0.3 s (≥ 90%)",
            "Weight when paused, against moving (≤ 0.5x)",
        ],
    )
    sets: dict[Path, Sequence[Take]] = {}
    for first in range(FIRST_SEED, FIRST_SEED + count * TAKES, TAKES):
        takes = [simulate(seed) for seed in range(first, first + TAKES)]
        sets[root := write_takes(scratch / f"{first}-{first + TAKES - 1}", takes)] = takes
        cost("annotate", root, "--subtasks", ",".join(PHASES))
    for (root, its), ratio in zip(sets.items(), weight_ratios(sets), strict=True):
        ours, linear, boundaries = errors(root, its)
        error, share = at_most(ours.mean(), 0.05, "{:.3f}"), at_most(ours.mean() / linear.mean(), 0.5)
        table.add(root.name, error, share, at_least((boundaries <= 0.3).mean(), 0.9, "{:.0%}"), at_most(ratio, 0.5))
    return table


def humanoid(root: Path, episodes: int, cycles: int) -> Path:
    """Simulated takes, end to end, with their joints mixed into many."""
    takes = [simulate(seed).state for seed in range(40)]
    mixing = np.random.default_rng(0).normal(size=(5, JOINTS - 1))
    chains = [np.concatenate([takes[(first + n) % 40] for n in range(cycles)]) for first in range(min(episodes, 40))]
    joints = {"dtype": "float32", "shape": (JOINTS,), "names": [*map(str, range(JOINTS - 1)), "gripper"]}
    with DatasetWriter.create(
        few := root.with_suffix(".few"), FPS, {"observation.state": joints, "action": joints}, "Work"
    ) as out:
        for chain in chains:
            for row in np.hstack([chain[:, :5] @ mixing, chain[:, 5:]]).astype(np.float32):
                out.add_frame({"observation.state": row, "action": row})
            out.save_episode()
    source = Dataset(few)
    parts = [Part.of(source[number % len(source)]) for number in range(episodes)]
    export.write(export.Export([source], parts, "v3.0"), root, lambda _: None)
    return root


def speed(scratch: Path, most: int) -> Table:
    table = Table(
        f"`recorder annotate` with {JOINTS} joints at {FPS} fps. CPU time includes starting and writing.",
        ["Episodes", "Each", "CPU", "Memory", "Real time (≥ 100x)", "CPU an episode, against the first (≤ 1.3x)"],
    )
    first = None
    for episodes, cycles in ((most // 10, 1), (most, 1), (2, 100)):
        root = humanoid(scratch / f"humanoid-{episodes}-{cycles}", episodes, cycles)
        (seconds, megabytes), lasts = cost("annotate", root), sum(episode.seconds for episode in Dataset(root))
        first = first or seconds / episodes
        growth = at_most(seconds / episodes / first, 1.3) if cycles == 1 else ""
        cells = f"{lasts / episodes:.0f} s", f"{seconds:.1f} s", f"{megabytes:.0f} MB"
        table.add(episodes, *cells, at_least(lasts / seconds, 100, "{:.0f}x"), growth)
    return table


def run(options: Options) -> Iterator[Table]:
    yield accuracy(options.scratch, 1 if options.quick else SETS)
    yield speed(options.scratch, 100 if options.quick else 500)
