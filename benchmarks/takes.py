"""Simulated takes with known progress and subtasks, and how close an annotation comes to them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import numpy as np

from benchmarks.peers.features import FPS
from recorder import Dataset, DatasetWriter
from recorder.dataset.read.scores import read_scores
from recorder.meta.format.arrays import Array
from recorder.meta.format.schema import Format
from recorder.sim.world.arm import ArmJoints
from recorder.sim.world.motion import CUBE_SIZE, PickAndPlace, Waypoint, WorldState

TASK = "Put the cube in the bin"
PHASES = ("reach", "grasp", "carry", "release", "return")
PAUSE_S = 3.0
NOISE_RAD = 0.001


@dataclass(frozen=True)
class Take:
    state: Array
    action: Array
    progress: Array
    starts: list[int]  # of each phase but the first; of a grasp that was tried again, the last try
    paused: Array
    resting: Array
    failed_grasps: int
    worlds: Sequence[WorldState]


class ImperfectPickAndPlace(PickAndPlace):
    """Hesitates for each of `pauses` seconds between two moves, and first closes on air `failed_grasps` times."""

    def __init__(self, seed: int, pauses: Sequence[float] = (), failed_grasps: int = 0, fumble: bool = False) -> None:
        self._pause_lengths, self._failed_grasps, self._pauses = pauses, failed_grasps, list[Waypoint]()
        super().__init__(seed, fumble=fumble)

    def is_paused(self, seconds: float) -> bool:
        return any(self._step_at(seconds)[1] is pause for pause in self._pauses)

    def _timed(self, steps: list[Waypoint], random: Random) -> list[Waypoint]:
        above_cube, at_cube = steps[1].hand, steps[2].hand
        short = at_cube._replace(x=at_cube.x - CUBE_SIZE)
        miss = [
            Waypoint("reach", 0.35, short, 0.3),
            Waypoint("grasp", 0.3, short._replace(grip=0), 0.3),
            Waypoint("reach", 0.5, above_cube, 0.2),
        ]
        steps = super()._timed(steps[:2] + miss * self._failed_grasps + steps[2:], random)
        for seconds in self._pause_lengths:
            after = random.randrange(1, len(steps) - 2)
            self._pauses.append(replace(steps[after], seconds=seconds))
            steps.insert(after + 1, self._pauses[-1])
        return steps


def simulate(seed: int, *, failing: float = 0.4, fumble: bool = False) -> Take:
    """At 0.7 to 1.4 times the speed, wavering by a quarter, with 0 to 2 pauses and up to 1.5 s of rest at each end."""
    random = Random(f"take {seed}")
    speed, waver = random.uniform(0.7, 1.4), random.uniform(0, 6.28)
    failed = random.choice([1, 1, 2]) if random.random() < failing else 0
    pauses = [PAUSE_S * speed] * random.choice([0, 1, 1, 2])
    cycle = ImperfectPickAndPlace(seed, pauses, failed, fumble)
    now, end, moments, paused = -random.uniform(0, 1.5), cycle.seconds + random.uniform(0, 1.5), [], []
    while now < end:
        moments.append(cycle.at(now))
        paused.append(cycle.is_paused(now))
        now += speed / FPS * (1 if paused[-1] else 1 + 0.25 * np.sin(waver + 1.5 * now))
    phases: list[str] = [moment.phase for moment in moments]
    starts = {phase: row for row, phase in enumerate(phases) if row and phase != phases[row - 1]}
    state = np.array([moment.joints for moment in moments])
    return Take(
        state=(state + np.random.default_rng(seed).normal(0, NOISE_RAD, state.shape)).astype(np.float32),
        action=np.array([moment.targets for moment in moments], np.float32),
        progress=np.array([moment.progress for moment in moments]),
        starts=[starts[phase] for phase in PHASES[1:]],
        paused=np.array(paused),
        resting=np.array(phases) == "rest",
        failed_grasps=failed,
        worlds=moments,
    )


def humanoid(states: Sequence[Array], joints: int) -> Array:
    """The takes end to end, with the arm's joints mixed into many. The gripper stays last."""
    chain, mixing = np.concatenate(states), np.random.default_rng(0).normal(size=(5, joints - 1))
    return np.hstack([chain[:, :5] @ mixing, chain[:, 5:]]).astype(np.float32)


def write_takes(root: Path, takes: Sequence[Take], version: Format | None = None, named: bool = True) -> Path:
    joints = {"dtype": "float32", "shape": (6,), "names": [*ArmJoints._fields[:-1], "gripper"] if named else None}
    with DatasetWriter.create(root, FPS, {"observation.state": joints, "action": joints}, TASK, format=version) as out:
        for take in takes:
            for state, action in zip(take.state, take.action, strict=True):
                out.add_frame({"observation.state": state, "action": action})
            out.save_episode()
    return root


def errors(root: Path, takes: Sequence[Take]) -> tuple[Array, Array, Array]:
    """Of each frame's progress, of progress that is linear in time, and of each boundary in seconds."""
    dataset, ours, linear, boundaries = Dataset(root), [], [], []
    scores = read_scores(dataset, Path("scores/progress.parquet"))[1]
    for episode, take in zip(dataset, takes, strict=True):
        ours.append(scores[episode.index]["progress"].to_numpy() - take.progress)
        linear.append(np.linspace(0, 1, len(episode)) - take.progress)
        found = {span.name: span.start for span in episode.labels.subtasks_in_force}
        boundaries += [(found.get(name, np.inf) - row) / FPS for name, row in zip(PHASES[1:], take.starts, strict=True)]
    return np.abs(np.concatenate(ours)), np.abs(np.concatenate(linear)), np.abs(boundaries)
