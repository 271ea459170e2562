"""Simulated takes with planted failures that only the cameras show, and how well an annotation finds them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import cos, dist, sin, tau
from pathlib import Path
from random import Random

import cv2
import numpy as np

from benchmarks.peers.features import FPS
from benchmarks.takes import TASK, simulate
from recorder import Dataset, DatasetWriter
from recorder.dataset.read.scores import read_scores
from recorder.meta.format.arrays import Array
from recorder.meta.profile.rig import Size
from recorder.sim.world.arm import ArmJoints, Point
from recorder.sim.world.canvas import Color
from recorder.sim.world.motion import CUBE_SIZE, WorldState
from recorder.sim.world.scene import Prop, Setting, View, draw

TASK_FAILURES = ("missed grasp", "drop", "knocked over", "misplaced", "reversed", "other object")
FAILURES = (*TASK_FAILURES, "hand", "moved camera", "swapped cameras")
RIGS: tuple[tuple[View, ...], ...] = (("above", "wrist"), ("front", "side"), ("above",), ("front", "wrist"))

_TALL = (0.03, 0.03, 0.075)
_SKINS = ((236, 188, 160), (190, 135, 100), (110, 72, 52))
_LEAST_CONTRAST = 70  # between any two of a set's colours, in RGB


class Room:
    """What a set's takes share: random colours, clutter, a light that drifts, and cameras that sway."""

    def __init__(self, seed: int, views: Sequence[View], size: Size = (160, 120)) -> None:
        random = Random(f"room {seed}")
        self.seed, self.views, self.size = seed, views, size
        cube, bin_, mat, self.other, clutter = _colours(random, 5)
        self.setting = Setting(cube, bin_, mat, _TALL, (Prop((-0.03, 0.24, 0.02), (0.05, 0.04, 0.04), clutter),))
        self.sway = random.choice([0.0, 0.008, 0.02])  # of the image's width
        self._phases = np.array([random.uniform(0, tau) for _ in range(5)])

    def light(self, takes: float) -> Array:
        """The gain of each column and colour after so many takes: brightness by 25%, tint by 6%, and a slope."""
        waves = np.sin(self._phases + takes * np.array([0.21, 0.13, 0.17, 0.11, 0.3]))
        slope = 1 + 0.12 * waves[4] * np.linspace(-1, 1, self.size[0])[:, None]
        return np.asarray((0.85 + 0.2 * waves[0]) * (1 + 0.06 * waves[1:4]) * slope, np.float32)


class FilmedTake:
    """A failure changes what the cameras show, and never the joints. Good takes pause and try again, too."""

    def __init__(self, room: Room, number: int, failure: str | None = None) -> None:
        self.room, self.number, self.failure = room, number, failure
        self.take = simulate(room.seed * 1000 + number, failing=0.15)
        random = Random(f"film {room.seed} {number}")
        _, lifted, released, _ = self.take.starts
        on_the_way = lifted + int(np.argmax(self.take.progress[lifted:] > random.uniform(0.55, 0.62)))
        rows = {"missed grasp": lifted, "drop": on_the_way, "misplaced": released}
        self.wrong_from = (rows | {"knocked over": random.choice([lifted, released])}).get(failure or "", 0)
        self._bearing, self._camera = random.uniform(0, tau), random.choice(room.views)
        self._skin, self._hand_s = random.choice(_SKINS), random.uniform(0.4, 1.0)
        self._phases = np.array([random.uniform(0, tau) for _ in range(3)])
        clutter = room.setting.props[0]
        place = (clutter.centre[0] + random.uniform(-0.03, 0.03), random.uniform(0.18, 0.3), clutter.centre[2])
        self._setting = room.setting._replace(props=(clutter._replace(centre=place),))

    def __len__(self) -> int:
        return len(self.take.state)

    def image(self, view: View, row: int) -> Array:
        views, (width, height) = self.room.views, self.room.size
        shown = views[views.index(view) - 1] if self.failure == "swapped cameras" else view
        world, setting = self._scene(row)
        image = draw(world, shown, self.room.size, setting=setting)
        if self.failure == "hand" and view == views[0] and row < self._hand_s * FPS:
            self._draw_hand(image, row / FPS / self._hand_s)
        x, y, turn = self.room.sway * np.sin(self._phases + row / FPS * np.array([0.9, 1.3, 0.7]))
        if self.failure == "moved camera" and view == self._camera:
            x, y, turn = x + 0.09 * cos(self._bearing), y + 0.09 * sin(self._bearing), turn + 0.05
        warp = cv2.getRotationMatrix2D((width / 2, height / 2), np.degrees(turn), 1.05)
        warp = warp + np.array([(0, 0, x), (0, 0, y)]) * width
        seen = cv2.warpAffine(image, warp, self.room.size, borderMode=cv2.BORDER_REPLICATE)
        noise = np.random.default_rng([self.number, row]).integers(-4, 5, (height, width, 1), np.int8)
        return np.asarray(np.clip(seen * self.room.light(self.number + row / len(self)) + noise, 0, 255), np.uint8)

    def _scene(self, row: int) -> tuple[WorldState, Setting]:
        worlds, setting, failure = self.take.worlds, self._setting, self.failure
        world = worlds[row]
        if failure == "other object":
            return world, setting._replace(cube=self.room.other, cube_size=(CUBE_SIZE,) * 3)
        if failure == "reversed":
            return replace(world, cube=worlds[-1 - row].cube, cube_yaw=worlds[-1 - row].cube_yaw), setting
        if failure not in TASK_FAILURES or row < self.wrong_from:
            return world, setting
        let_go = worlds[0 if failure == "missed grasp" else self.wrong_from]
        place = _on_table(let_go.cube, 0.1 if failure == "misplaced" else 0, self._bearing)
        if failure == "knocked over":
            setting = setting._replace(cube_size=_TALL[::-1])
        return replace(world, cube=place, cube_yaw=let_go.cube_yaw), setting

    def _draw_hand(self, image: Array, gone: float) -> None:
        """A person's arm reaches in from one side, and withdraws."""
        width, height = self.room.size
        outward = np.array([np.sign(cos(self._bearing)), 0.5 * sin(self._bearing)])
        palm = np.array([width, 1.2 * height]) / 2 + width * (0.22 + 0.35 * gone**2) * outward
        fingers = [(palm - 0.1 * width * (np.add(outward, (0, spread))), 0.016) for spread in (-0.6, -0.2, 0.2, 0.6)]
        for end, thickness in [(palm + width * outward, 0.07), *fingers]:
            first, second = np.array([palm, end], int).tolist()
            cv2.line(image, first, second, self._skin, max(1, round(thickness * width)), cv2.LINE_AA)


def _colours(random: Random, count: int) -> list[Color]:
    colours: list[Color] = []
    while len(colours) < count:
        colour = tuple(random.uniform(20, 245) for _ in range(3))
        if all(dist(colour, other) > _LEAST_CONTRAST for other in colours):
            colours.append(colour)
    return colours


def _on_table(above: Point, away: float, bearing: float) -> Point:
    return above[0] + away * cos(bearing), above[1] + away * sin(bearing), CUBE_SIZE / 2


def plant(room: Room, count: int) -> list[FilmedTake]:
    """One take of each failure that the rig can have, at random places among good takes."""
    kinds = [kind for kind in FAILURES if kind != "swapped cameras" or len(room.views) > 1]
    planted = dict(zip(Random(f"plant {room.seed}").sample(range(count), len(kinds)), kinds, strict=True))
    return [FilmedTake(room, number, planted.get(number)) for number in range(count)]


def write_filmed(
    root: Path, takes: Sequence[FilmedTake], step: int = 1, task: str = TASK, dtype: str = "video"
) -> Path:
    """Stores every `step`th row. Adds to the dataset if it exists."""
    room = takes[0].room
    joints = {"dtype": "float32", "shape": (6,), "names": [*ArmJoints._fields[:-1], "gripper"]}
    video = {"dtype": dtype, "shape": (*room.size[::-1], 3), "names": ["height", "width", "channels"]}
    cameras = {f"observation.images.{view}": view for view in room.views}
    features = {"observation.state": joints, "action": joints} | dict.fromkeys(cameras, video)
    with DatasetWriter.create(root, FPS // step, features, task) as out:
        for take in takes:
            for row in range(0, len(take), step):
                images = {key: take.image(view, row) for key, view in cameras.items()}
                out.add_frame(images | {"observation.state": take.take.state[row], "action": take.take.action[row]})
            out.save_episode()
    return root


@dataclass(frozen=True)
class Outcome:
    """What an annotation made of one take."""

    failure: str | None
    quality: float
    reasons: list[str]  # those that name a camera
    last_progress: float


def outcomes(root: Path, takes: Sequence[FilmedTake]) -> list[Outcome]:
    dataset, found = Dataset(root), []
    scores = read_scores(dataset, Path("scores/progress.parquet"))[1]
    for episode, take in zip(dataset, takes, strict=True):
        auto = episode.labels.auto
        assert auto
        reasons = [reason for reason in auto.reasons if any(view in reason for view in take.room.views)]
        found.append(Outcome(take.failure, auto.quality, reasons, scores[episode.index]["progress"][-1].as_py()))
    return found


def auroc(found: Sequence[Outcome]) -> float:
    """How often a failed take ranks below a good one. A tie counts half."""
    good, failed = (np.array([each.quality for each in found if bool(each.failure) == bad]) for bad in (False, True))
    return float((np.sign(good[:, None] - failed).mean() + 1) / 2)
