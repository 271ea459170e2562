"""Episodes that are intact, but not where the list says. A repair finds them, or says that it cannot."""

import shutil
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recorder.dataset.check.run import check, repair
from tests.support import faults, writing
from tests.support.other_tool import foreign_copy
from tests.support.reading import read_episodes

FILE, FROM, TO = (f"videos/{writing.CAMERA}/{name}" for name in ("file_index", "from_timestamp", "to_timestamp"))
TAKES = {
    lengths: [range(100 * n, 100 * n + rows) for n, rows in enumerate(each)]
    for lengths, each in {"equal": [6] * 5, "unequal": [6, 9, 7, 5, 8]}.items()
}
GROUPS = {"own": None, "shared": [[0, 1, 2], [3, 4]]}
ALL = list(range(5))


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    for (lengths, takes), files in product(TAKES.items(), (*GROUPS, "v2.1")):
        writing.write(root := folder / lengths / files, *takes, format="v2.1" if files == "v2.1" else "v3.0")
        if groups := GROUPS.get(files):
            faults.share_files(root, takes, groups)
    return folder


def repaired(root, lengths):
    """The takes that are left. Each must have its own rows and its own pictures, and no file may be lost."""
    assert not check(root).sound
    videos, takes = {path.read_bytes() for path in root.glob("videos/**/*.mp4")}, TAKES[lengths]
    repair(root, print)
    assert [finding for finding in check(root).findings if finding.code != "take"] == []
    left = []
    for episode in read_episodes(root):
        left.append(int(episode["action"][0, 0]) // -400)
        assert list(episode.shown()) == list(episode["observation.state"][:, 0] / 4) == list(takes[left[-1]])
    assert left == ALL or videos <= {path.read_bytes() for path in root.rglob("*") if path.is_file()}
    return left


WRONG_LISTS = {
    "earlier data file": {3: {"data/file_index": 0}},
    "later data file": {2: {"data/file_index": 1}, 0: {"data/file_index": 1}},
    "no such data file": {4: {"data/chunk_index": 3}},
    "all in the first data file": {n: {"data/file_index": 0} for n in ALL},
    "earlier video": {3: {FILE: 0}},
    "no such video": {4: {FILE: 9}, 0: {FILE: -1}},
    "all in the first video": {n: {FILE: 0} for n in ALL},
    "all from the start": {n: {FROM: 0.1, TO: 0.3} for n in ALL},
    "late start": {1: {FROM: 0.1}},
    "start between frames": {0: {FROM: 0.01}},
    "early end": {1: {TO: 0.05}},
    "first row": {2: {"dataset_from_index": 3}},
    "last row": {2: {"dataset_to_index": 50}},
    "length": {1: {"length": 3}, 4: {"length": 30}},
    "number": {2: {"episode_index": 1}},
    "empty cells": {1: {FILE: None, FROM: float("nan")}, 3: {"data/file_index": None, "length": None}},
    "floats": {0: {FILE: 0.0, "data/chunk_index": 0.0}},
}


@pytest.mark.slow
@pytest.mark.parametrize("files", GROUPS)
@pytest.mark.parametrize("wrong", WRONG_LISTS)
def test_a_wrong_list_loses_no_episode(originals, root, wrong, files):
    faults.edit_list(foreign_copy(originals / "equal" / files, root), WRONG_LISTS[wrong])
    assert not check(root).trainers["LeRobot"].ready or wrong == "early end"
    assert repaired(root, "equal") == ALL


POINTERS = {
    "data/file_index": st.integers(0, 5),
    FILE: st.integers(0, 5),
    FROM: st.integers(0, 25).map(lambda frames: frames / 30),
    TO: st.integers(0, 25).map(lambda frames: frames / 30),
    "length": st.integers(1, 20),
    "dataset_from_index": st.integers(0, 30),
}


@pytest.mark.slow
@settings(max_examples=40)
@given(
    lengths=st.sampled_from(list(TAKES)),
    files=st.sampled_from(list(GROUPS)),
    wrong=st.dictionaries(st.sampled_from(ALL), st.fixed_dictionaries({}, optional=POINTERS), min_size=1, max_size=2),
    gone=st.none() | st.tuples(st.sampled_from([faults.data, faults.video]), st.integers(-1, 1)),
)
def test_no_repair_pairs_rows_with_other_footage(originals, tmp_path_factory, lengths, files, wrong, gone):
    root = foreign_copy(originals / lengths / files, tmp_path_factory.mktemp("p") / "set")
    faults.edit_list(root, wrong)
    faults.edit_json(root / "meta/info.json", total_frames=1)
    if gone:
        gone[0](root, gone[1]).unlink()
    if check(root).findings[0].repairable:
        assert repaired(root, lengths) == ALL or gone


@pytest.mark.slow
def test_rows_with_the_wrong_number_are_those_of_the_listed_episode(originals, root):
    foreign_copy(originals / "equal/shared", root)
    faults.edit_column(faults.data(root, 0), "episode_index", lambda n: np.where(np.arange(len(n)) == 8, 4, n))
    faults.edit_column(faults.data(root, 1), "episode_index", lambda n: n - 3)
    assert repaired(root, "equal") == ALL


@pytest.mark.parametrize("files", ["own", "v2.1"])
class TestFiles:
    @pytest.mark.parametrize("file", [faults.data, faults.video])
    def test_two_that_changed_places_are_told_by_their_lengths(self, originals, root, files, file):
        foreign_copy(originals / "unequal" / files, root)
        faults.swap(file(root, 1), file(root, 3))
        assert repaired(root, "unequal") == ALL

    def test_videos_of_one_length_are_told_by_the_ledger(self, originals, root, files):
        shutil.copytree(originals / "equal" / files, root)
        faults.swap(faults.video(root, 1), faults.video(root, 3))
        shutil.copy(faults.video(root, 0), faults.video(root, 2))
        assert repaired(root, "equal") == [0, 1, 3, 4]

    def test_a_copy_or_link_in_place_of_a_file_is_no_episode(self, originals, root, files):
        foreign_copy(originals / "equal" / files, root)
        shutil.copy(faults.data(root, 0), faults.data(root, 1))
        (link := faults.video(root, 3)).unlink()
        link.symlink_to(faults.video(root, 2).name)
        assert {f.episode for f in check(root).findings if f.code == "shared"} == {1, 3}
        assert repaired(root, "equal") == [0, 2, 4]

    def test_rows_out_of_order_are_sorted(self, originals, root, files):
        foreign_copy(originals / "equal" / files, root)
        faults.edit_table(faults.data(root, 2), lambda table: table.take([3, 1, 2, 0, 5, 4]))
        assert repaired(root, "equal") == ALL


def test_a_wrong_chunk_size_loses_no_episode(originals, root):
    faults.edit_json(foreign_copy(originals / "equal/v2.1", root) / "meta/info.json", chunks_size=2)
    assert repaired(root, "equal") == ALL


def test_footage_that_is_gone_is_not_taken_from_a_neighbour(originals, root):
    faults.video(foreign_copy(originals / "equal/own", root), 1).unlink()
    faults.edit_list(root, {1: {FILE: 2}})
    (finding,) = check(root).findings
    assert finding.episode == 1 and "episode 2, and its own cannot be found" in finding.message
    assert repaired(root, "equal") == [0, 2, 3, 4]


def test_frames_that_an_encoder_dropped_are_not_made_up_from_the_next_episode(originals, root):
    takes = TAKES["equal"]
    faults.film(faults.video(foreign_copy(originals / "equal/shared", root), 0), [*takes[0], *takes[1][2:], *takes[2]])
    faults.edit_list(root, {1: {TO: 10 / 30}, 2: {FROM: 10 / 30, TO: 16 / 30}})
    assert [(f.episode, f.message) for f in check(root).findings] == [(1, "has 4 frames for 6 rows")]
    assert repaired(root, "equal") == [0, 2, 3, 4]


def test_footage_that_was_joined_in_another_time_base_is_put_back_on_the_grid(originals, root):
    """LeRobot's merge does that to a dataset from which it has deleted an episode."""
    numbers = [number for take in TAKES["equal"][:3] for number in take]
    times_ms = [round(row * 100 / 3) * (1 if row < 12 else 6) for row in range(18)]
    faults.film(faults.video(foreign_copy(originals / "equal/shared", root), 0), numbers, times_ms=times_ms)
    assert repaired(root, "equal") == ALL


@pytest.mark.parametrize(("frames", "left"), [(12, ALL), (15, ALL), (6, ALL[:4])])
def test_an_unlisted_episode_is_listed_if_it_has_footage(originals, root, frames, left):
    takes = TAKES["equal"]
    faults.unlist(foreign_copy(originals / "equal/shared", root), 4)
    faults.edit_json(root / "meta/info.json", total_episodes=4, total_frames=24)
    faults.film(faults.video(root, 1), [*takes[3], *takes[4], 1, 2, 3][:frames])
    rows = faults.data(root, 1).read_bytes()
    assert repaired(root, "equal") == left
    assert rows in {path.read_bytes() for path in root.glob(".strays/**/*.aside")}
    writing.write(root, range(6))
    assert check(root).sound


def test_a_last_episode_that_groots_cleaning_took_out_stays_out(originals, root):
    faults.unlist(foreign_copy(originals / "equal/v2.1", root), 4)
    faults.edit_json(root / "meta/info.json", total_episodes=4, total_frames=24)
    assert repaired(root, "equal") == ALL[:4]
