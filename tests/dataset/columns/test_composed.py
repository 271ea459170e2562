"""Exports with random options of every kind, one after another, against a model made of plain lists."""

import math
import random
from dataclasses import dataclass, replace

import numpy as np
import pytest

from recorder import Dataset, export_dataset
from tests.support.editing import command
from tests.support.frames import assert_sound, edges, label, spans
from tests.support.pictures import SIZE, number_on
from tests.support.reading import read_episodes, read_json
from tests.support.reshaping import GRIP, MODALITY, NAMES, STATE, WRIST, recorded
from tests.support.writing import CAMERA, TASK

TAKES = range(12), range(20, 36), range(40, 54)


@dataclass
class Piece:
    take: str
    numbers: list  # of its rows
    subtasks: list  # a name for each row
    note: str
    is_whole: bool = True

    def rows(self, chosen):
        return replace(self, numbers=self.numbers[chosen], subtasks=self.subtasks[chosen])


class Model:
    """A value is `scale * number + offset`, and a camera shows `number + offset`."""

    def __init__(self, pieces, rng):
        self.pieces, self.rng, self.fps, self.size, self.task, self.count = pieces, rng, 30, SIZE, TASK, 0
        self.cameras = {CAMERA: 0, WRIST: 500}
        self.vectors = {
            STATE: {name: (10, place) for place, name in enumerate(NAMES)},
            "action": {name: (-10, -place) for place, name in enumerate(NAMES)},
            GRIP: {"grip": (4, 0)},
        }
        self.types = {STATE: "float32", "action": "float32", GRIP: "int64"}

    def random_options(self):
        """The steps are in the order that the manual gives."""
        columns = self.rename, self.rename_task, self.add, self.join, self.choose, self.dtype, self.drop
        steps = (*columns, self.resize, self.encoder, self.cut, self.split_at, self.lower_fps)
        options = {"format": self.rng.choice(["v3.0", "v2.1"])}
        for step in steps:
            if self.rng.random() < 0.45:
                options |= step() or {}
        return options

    def name(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def rename(self):
        value, cameras = self.rng.choice(list(self.vectors[STATE])), list(self.cameras)
        names = {value: self.name("value"), "action": "action"}
        names |= dict(
            zip(cameras, self.rng.sample([*cameras, self.name("observation.images.c")], len(cameras)), strict=True)
        )
        self.cameras = {names[key]: offset for key, offset in self.cameras.items()}
        for key, values in self.vectors.items():
            self.vectors[key] = (
                values if key == GRIP else {names.get(name, name): each for name, each in values.items()}
            )
        return {"rename": names}

    def rename_task(self):
        old, self.task = self.task, self.name("task ")
        return {"rename_task": {old: self.task}}

    def add(self):
        key, name, (scale, offset) = (
            self.name("observation.new"),
            self.name("new"),
            next(iter(self.vectors[STATE].values())),
        )
        self.vectors[key], self.types[key] = {name: (2 * scale, 2 * offset + 1)}, "float32"
        stated = {"dtype": "float32", "names": [name]}
        return {"add": {key: (lambda episode: 2 * episode[STATE].reshape(len(episode), -1)[:, 0] + 1, stated)}}

    def join(self):
        if others := [key for key in self.vectors if key not in (STATE, "action")]:
            keys = self.rng.sample([STATE, self.rng.choice(others)], 2)
            self.vectors[STATE] = {name: each for key in keys for name, each in self.vectors.pop(key).items()}
            self.types[STATE] = max(self.types[key] for key in keys if "float" in self.types[key])
            return {"join": {STATE: keys}}
        return None

    def choose(self):
        values = self.vectors[key := self.rng.choice([STATE, "action"])]
        names = self.rng.sample(list(values), self.rng.randint(2, len(values)))
        self.vectors[key] = {name: values[name] for name in names}
        return {"choose": {key: [self.rng.choice([name, list(values).index(name)]) for name in names]}}

    def dtype(self):
        self.types[key := self.rng.choice(list(self.vectors))] = self.rng.choice(["float32", "float64"])
        return {"dtype": {key: self.types[key]}}

    def drop(self):
        if spare := [*list(self.cameras)[1:], *(key for key in self.vectors if key not in (STATE, "action"))]:
            key = self.rng.choice(spare)
            (self.cameras if key in self.cameras else self.vectors).pop(key)
            return {"drop": [key]}
        return None

    def resize(self):
        self.size = self.rng.choice([SIZE, (2 * SIZE[0], SIZE[1])])
        return {"resize": self.size}

    def encoder(self):
        return {"encoder": "h264", "encoder_options": {"g": str(self.rng.randint(2, 5))}}

    def cut(self):
        if min(len(piece.numbers) for piece in self.pieces) < 6:
            return None
        start = self.rng.choice([0, 2])
        parts = [slice(start), slice(start + 2, None)] if start else [slice(2, None)]
        self.pieces = [
            replace(each.rows(rows), is_whole=each.is_whole and not start) for each in self.pieces for rows in parts
        ]
        return {"cut": [(None, start / self.fps, (start + 2) / self.fps)]}

    def split_at(self):
        pieces, self.pieces = self.pieces, []
        for piece in pieces:
            names = list(dict.fromkeys(piece.subtasks))
            for name in names:
                first = piece.subtasks.index(name)
                rows = piece.rows(slice(first, first + piece.subtasks.count(name)))
                self.pieces.append(replace(rows, is_whole=piece.is_whole and len(names) == 1))
        return {"split_at": "subtasks"}

    def lower_fps(self):
        if self.fps < 30:
            return None
        self.fps = self.rng.choice([15, 10])
        self.pieces = [piece.rows(slice(None, None, 30 // self.fps)) for piece in self.pieces]
        return {"fps": self.fps, "any_rate": ["action"]}

    def assert_describes(self, root):
        dataset, stored = Dataset(assert_sound(root)), read_episodes(root)
        assert (dataset.fps, {*dataset.cameras}) == (self.fps, {*self.cameras})
        for piece, episode, files in zip(self.pieces, dataset, stored, strict=True):
            assert (episode.record.take, episode.labels.note, files.tasks) == (piece.take, piece.note, [self.task])
            assert episode.id == piece.take or not piece.is_whole
            marks = episode.labels.subtasks
            assert [
                s.name for s, (a, b) in zip(marks, edges(marks), strict=True) for _ in range(a, b)
            ] == piece.subtasks
            for key, offset in self.cameras.items():
                assert files.frames[key][0].shape[1::-1] == self.size
                assert [number_on(image) - offset for image in files.frames[key]] == piece.numbers
            for key in self.vectors:
                assert np.array_equal(np.reshape(files[key], (len(episode), -1)), self.values(key, piece.numbers))
        assert len({episode.id for episode in dataset}) == len(dataset)
        stats, numbers = read_json(root / "meta/stats.json"), [n for piece in self.pieces for n in piece.numbers]
        for key, values in self.vectors.items():
            assert dataset.features[key].dtype == self.types[key]
            assert key == GRIP or dataset.features[key].names == list(values)
            for name in ("min", "max", "mean") if key in stats else ():
                assert stats[key][name] == pytest.approx(getattr(np, name)(self.values(key, numbers), axis=0), rel=1e-5)
        for full, (key, start, end) in dataset.modality.slices().items():
            if side := {"left": {0, 1, 2}, "right": {3, 4}}.get(full.partition(".")[2].partition("_")[0]):
                assert {abs(offset) for _, offset in list(self.vectors[key].values())[start:end]} <= side

    def values(self, key, numbers):
        return np.array([[scale * n + offset for scale, offset in self.vectors[key].values()] for n in numbers])


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    root, pieces = recorded(tmp_path_factory.mktemp("composed") / "source", *TAKES, modality=MODALITY), []
    for number, numbers in enumerate(TAKES):
        middle, note = math.ceil(len(numbers) / 2), f"note {number}"
        take = label(root, number, note=note, subtasks=spans((0, middle, "reach"), (middle, len(numbers), "lift")))
        pieces.append(Piece(take, list(numbers), ["reach"] * middle + ["lift"] * (len(numbers) - middle), note))
    return root, pieces


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(5), *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(5, 40))])
def test_any_options_give_what_the_model_gives(source, tmp_path, seed):
    root, pieces = source
    model = Model(pieces, random.Random(seed))
    for step in range(2):
        print(options := model.random_options())
        export_dataset(root, root := tmp_path / str(step), **options)
        model.assert_describes(root)
    export_dataset(root, twin := tmp_path / "twin")
    command("reshape", twin, "--rename", f"{STATE}=observation.q")
    command("merge", root, twin, "--output", merged := tmp_path / "merged", "--rename", f"observation.q={STATE}")
    model.assert_describes(merged)
