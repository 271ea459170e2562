"""The default annotation: its accuracy on simulated takes, and its speed."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.failures import RIGS, TASK_FAILURES, FilmedTake, Outcome, Room, auroc, outcomes, plant, write_filmed
from benchmarks.peers.features import FPS
from benchmarks.processes import LEROBOT, run_to_end
from benchmarks.rows import Row, limit, ratio
from benchmarks.suites import Options
from benchmarks.takes import PHASES, Take, errors, humanoid, simulate, write_takes
from recorder import Dataset, DatasetWriter
from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.export import exporter
from tests.support.command import RECORDER
from tests.support.components import run_in

FIRST_SEED = 10_000  # the method was tuned on seeds below 1,000
SETS, TAKES = 5, 20
JOINTS = 44
FILMED_SETS, FILMED_TAKES = 8, 40


def weight_ratios(sets: dict[Path, Sequence[Take]]) -> list[float]:
    """Of paused frames to moving ones, by LeRobot's own RA-BC."""
    readings = run_in(LEROBOT, "lerobot_annotations.py", *sets)
    ratios = []
    for takes, read in zip(sets.values(), readings, strict=True):
        weights, paused = np.array(read["weights"]), np.concatenate([take.paused for take in takes])
        moving = ~paused & ~np.concatenate([take.resting for take in takes])
        ratios.append(weights[paused].mean() / weights[moving].mean())
    return ratios


def accuracy(scratch: Path, count: int) -> Iterator[Row]:
    """Each figure is that of the worst set."""
    sets: dict[Path, Sequence[Take]] = {}
    for first in range(FIRST_SEED, FIRST_SEED + count * TAKES, TAKES):
        takes = [simulate(seed) for seed in range(first, first + TAKES)]
        sets[root := write_takes(scratch / f"{first}-{first + TAKES - 1}", takes)] = takes
        run_to_end(RECORDER, "annotate", root, "--subtasks", ",".join(PHASES))
    found = [errors(root, takes) for root, takes in sets.items()]
    error = max(ours.mean() for ours, _, _ in found)
    share, linear = max((ours.mean() / linear.mean(), linear.mean()) for ours, linear, _ in found)
    checks = limit(error, "<", 0.05), ratio(share, "≤", 0.5)
    yield Row("Error of progress", f"{error:.3f}", *checks, beside=f"linear in time {linear:.3f}")
    close = min((boundaries <= 0.3).mean() for _, _, boundaries in found)
    yield Row("Subtask boundaries within 0.3 s", f"{close:.0%}", limit(close, "≥", 0.9, "{:.0%}"))
    weight = max(weight_ratios(sets))
    yield Row("Training weight of a paused frame", f"{weight:.2f}", ratio(weight, "≤", 0.5), beside="a moving one 1")


def annotated_set(scratch: Path, seed: int) -> list[Outcome]:
    takes = plant(Room(seed, RIGS[seed % len(RIGS)]), FILMED_TAKES)
    run_to_end(RECORDER, "annotate", root := write_filmed(scratch / f"filmed-{seed}", takes, step=3))
    return outcomes(root, takes)


def planted_failures(scratch: Path, seeds: range) -> Iterator[Row]:
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:  # nothing here is timed
        found = [outcome for each in pool.map(partial(annotated_set, scratch), seeds) for outcome in each]
    good, failed = ([each for each in found if bool(each.failure) == bad] for bad in (False, True))
    area, warned = auroc(found), float(np.mean([bool(each.reasons) for each in good]))
    named = f"{sum(bool(each.reasons) for each in failed)} of {len(failed)} get a warning"
    yield Row("Ranking of planted failures: AUROC", f"{area:.3f}", limit(area, "≥", 0.95), beside=named)
    yield Row("Good takes with a warning from the images", f"{warned:.1%}", limit(warned, "≤", 0.05, "{:.0%}"))
    undone, done = (
        [each.last_progress for each in found if each.failure in kinds] for kinds in (TASK_FAILURES, [None])
    )
    yield Row("Last progress of a failed task", f"{np.mean(undone):.2f}", beside=f"a good take {np.mean(done):.2f}")


def humanoid_dataset(root: Path, episodes: int, cycles: int) -> Path:
    takes = [simulate(seed).state for seed in range(40)]
    chains = [[takes[(first + n) % 40] for n in range(cycles)] for first in range(min(episodes, 40))]
    joints = {"dtype": "float32", "shape": (JOINTS,), "names": [*map(str, range(JOINTS - 1)), "gripper"]}
    with DatasetWriter.create(
        few := root.with_suffix(".few"), FPS, {"observation.state": joints, "action": joints}, "Work"
    ) as out:
        for chain in chains:
            for row in humanoid(chain, JOINTS):
                out.add_frame({"observation.state": row, "action": row})
            out.save_episode()
    return repeated(few, root, episodes)


def repeated(few: Path, root: Path, episodes: int) -> Path:
    source = Dataset(few)
    copies = [EpisodeCopy.of(source[number % len(source)]) for number in range(episodes)]
    exporter.write(exporter.Export([source], copies, "v3.0"), root, lambda _: None)
    return root


def speed(root: Path, cameras: str = "") -> Row:
    dataset, cost = Dataset(root), run_to_end(RECORDER, "annotate", root)
    lasts = sum(episode.seconds for episode in dataset)
    return Row(
        f"{len(dataset)} episodes of {lasts / len(dataset):.0f} s{cameras}: CPU, memory",
        f"{cost.cpu_s:.1f} s, {cost.megabytes:.0f} MB",
        ratio(lasts / cost.cpu_s, "≥", 100, "faster"),
        beside=f"real time {lasts:.0f} s",
    )


def run(options: Options) -> Iterator[Row]:
    scratch, tenths = options.scratch, 1 if options.quick else 10
    yield from accuracy(scratch, 1 if options.quick else SETS)
    for episodes, cycles in ((5 * tenths, 1), (50 * tenths, 1), (2, 10 * tenths)):
        yield speed(humanoid_dataset(scratch / f"humanoid-{episodes}-{cycles}", episodes, cycles))
    sets = 1 if options.quick else 12 if options.long else FILMED_SETS
    yield from planted_failures(scratch, range(FIRST_SEED, FIRST_SEED + sets))
    room = Room(FIRST_SEED, RIGS[0], (640, 480))
    few = write_filmed(scratch / "filmed", [FilmedTake(room, number) for number in range(1 if options.quick else 3)])
    yield speed(repeated(few, scratch / "copies", 30 * tenths), " with two 640x480 cameras")
