"""Cuts and splits change no image, and later merges neither double nor lose a row."""

import shutil

import numpy as np
import pytest

from recorder import Dataset, RecorderError, export_dataset
from recorder.builder.rebuild.run import rebuild
from tests.support.editing import command, contents, shared_files
from tests.support.frames import assert_sound, converted, edges, label, numbers, spans
from tests.support.scripted import ScriptedRig, shown
from tests.support.writing import CAMERA, FEATURES, create, frame, write

ALL = list(range(30))
THIRDS = [ALL[:9], ALL[9:21], ALL[21:]]


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    write(root := tmp_path_factory.mktemp("marked") / "take", range(30))
    subtasks = spans((0, 9, "reach"), (9, 21, "lift"))
    label(root, 0, success=True, subtasks=subtasks, interventions=spans((6, 12)), note="fine")
    return root


@pytest.fixture
def take(marked, root):
    return shutil.copytree(marked, root)


def merged(*sources, name="merged"):
    command("merge", *sources, "--output", out := sources[0].with_name(name))
    return assert_sound(out)


def test_a_cut_in_the_middle_gives_two_episodes(take, version):
    out = converted(take, cut="0=0.3:0.5", format=version, labels=True)
    (first, second), whole = Dataset(out), Dataset(take)[0].id
    assert [each[CAMERA] for each in contents(out)] == [contents(take)[0][CAMERA][s] for s in (slice(9), slice(15, 30))]
    assert (first.id, second.id) == (f"{whole}-0-300", f"{whole}-500-1000")
    assert (first.labels.success, second.labels.success) == (None, True)
    assert not first["next.success"].any() and second["next.success"][-1]
    assert (edges(first.labels.interventions), edges(second.labels.subtasks)) == ([(6, 9)], [(0, 6)])


def test_a_cut_at_one_end_keeps_the_id_and_the_outcome(take):
    episode = Dataset(out := converted(take, cut=["-0.2:"]))[0]
    assert numbers(out) == [ALL[:24]] and (episode.id, episode.labels.success) == (Dataset(take)[0].id, True)


@pytest.mark.parametrize(("cut", "is_split"), [("0.8:", False), ("0.3:0.5", True)])
def test_a_cut_counts_episodes_only_if_their_number_changes(take, cut, is_split):
    text = command("export", take, "--output", take.with_name("cut"), "--cut", cut)
    assert "Leaving out 6 rows in all." in text and ("Making 2 episodes out of 1." in text) == is_split


@pytest.mark.parametrize(("end", "rows"), [("start", ALL[6:]), ("end", ALL[:24])])
def test_one_idle_end_is_trimmed(take, end, rows):
    label(take, 0, auto={"quality": 1, "idle": spans((0, 6), (24, 30))})
    assert numbers(converted(take, trim_only=end)) == [rows]


def test_a_trim_counts_the_idle_frames_that_it_leaves(take):
    label(take, 0, auto={"quality": 1, "idle": spans((0, 7), (24, 30))})
    text = command("export", take, "--output", out := take.with_name("trimmed"), "--trim-idle")
    assert numbers(out) == [ALL[6:24]] and "Cutting off 12 idle frames. That leaves 1," in text


@pytest.mark.slow
def test_splitting_loses_no_row(take, version):
    out = converted(take, split_at="subtasks", subtask_as_task=True, format=version)
    assert numbers(out) == THIRDS and [e.task for e in Dataset(out)] == ["reach", "lift", "stack the blocks"]
    both = converted(take, "both", split_at=["subtasks", "interventions"], shortest=0.2)
    assert numbers(both) == [ALL[:6], ALL[12:21], ALL[21:]]


def test_only_the_last_piece_has_the_end_flags(root):
    flags = {"next.done": 7, "is_first": 0, "is_last": 7}
    features = FEATURES | {key: {"dtype": "bool", "shape": (1,)} for key in (*flags, "intervention")}
    with create(root, features) as writer:
        for row in range(8):
            values = {key: row == at for key, at in flags.items()} | {"intervention": row >= 5}
            writer.add_frame(frame(row, features) | {key: np.array([value]) for key, value in values.items()})
        writer.save_episode()
    pieces = Dataset(converted(root, split_at="interventions"))
    found = [{key: np.flatnonzero(piece[key]).tolist() for key in flags} for piece in pieces]
    assert found == [
        {"next.done": [], "is_first": [0], "is_last": [4]},
        {"next.done": [2], "is_first": [0], "is_last": [2]},
    ]


@pytest.mark.slow
def test_a_merge_prefers_all_the_pieces_to_the_whole(take):
    pieces = converted(take, "pieces", split_at="subtasks")
    assert numbers(merged(take, pieces)) == numbers(merged(pieces, take, name="reversed")) == THIRDS
    again = converted(take, "again", split_at="subtasks")
    assert [e.id for e in Dataset(merged(again, pieces, name="twice"))] == [e.id for e in Dataset(pieces)]
    one = converted(pieces, "one", episodes=[1])
    assert numbers(merged(one, take, name="whole")) == [ALL]
    finer = converted(pieces, "finer", split_at="interventions", fps=30)
    assert sorted(numbers(merged(pieces, take, finer, name="finest"))) == numbers(finer)


@pytest.mark.slow
def test_rows_that_were_cut_or_discarded_stay_out_of_a_merge(take):
    pieces = converted(take, "pieces", cut=["0.2:0.3", "0.6:0.7"])
    command("discard", pieces, 1)
    for source in (pieces, converted(pieces, "exported")):
        assert numbers(merged(take, source, name=f"with {source.name}")) == [ALL[:6], ALL[21:]]


@pytest.mark.slow
def test_pieces_take_later_changes_of_the_whole(take):
    pieces = converted(converted(take, "trimmed", cut=":0.1"), "pieces", split_at="subtasks")
    label(take, 0, success=False, interventions=spans((10, 25)))
    command("relabel", take, 0, "--task", "other")
    result = Dataset(merged(pieces, take))
    assert [(e.task, e.labels.success, edges(e.labels.interventions)) for e in result] == [
        ("other", False, each) for each in ([], [(1, 12)], [(0, 4)])
    ]
    write(take, range(40, 43))
    command("discard", take, 0)
    for source in (take, converted(take, "exported")):
        assert numbers(merged(pieces, source, name=f"with {source.name}")) == [[40, 41, 42]]
    included = converted(take, "included", include="operator", episodes=["discarded/0"], split_at="subtasks")
    assert numbers(converted(included, "still")) == THIRDS


@pytest.mark.slow
def test_another_tools_takes_are_cut_and_recognised(root):
    out = converted(shared_files(root, "libx264"), cut="2=0.1:0.2")
    assert numbers(merged(root, out)) == numbers(out) == [ALL[:8], ALL[8:13], ALL[13:16], ALL[19:24]]


@pytest.mark.slow
def test_each_piece_can_be_rebuilt_from_its_raw_file(root):
    (rig := ScriptedRig()).record(root, seconds=1)
    pieces = Dataset(converted(root, cut="0.3:0.6", raw=True))
    rebuild(pieces, rig.profile, rebuilt := root.with_name("rebuilt"))
    rebuild(Dataset(rebuilt), rig.profile, twice := root.with_name("twice"))
    for result in (Dataset(assert_sound(rebuilt)), Dataset(twice)):
        assert [(e.id, shown(e)) for e in result] == [(e.id, shown(e)) for e in pieces]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cut": "0=5:6"}, "covers no row"),
        ({"cut": "0.1:0.05"}, "covers no row"),
        ({"cut": ":"}, "leaves no row"),
        ({"cut": "9=0:1"}, "no episode 9"),
        ({"cut": "1-2"}, "EPISODE=START:END"),
        ({"split_at": "subtasks"}, "No episode has subtasks"),
        ({"shortest": 1}, "does nothing without"),
        ({"split": {"train": 0.8}}, "gets the rest"),
        ({"split": {"../test": 0.2}}, "cannot name a folder"),
        ({"split": 4}, "none of the 4 takes"),
    ],
)
def test_bad_options_leave_nothing(a, out, options, message):
    with pytest.raises(RecorderError, match=message):
        export_dataset(a, out, **options)
    assert list(out.parent.iterdir()) == [a]


@pytest.fixture(scope="module")
def twelve(tmp_path_factory):
    root = tmp_path_factory.mktemp("twelve") / "takes"
    rows = {key: FEATURES[key] for key in ("observation.state", "action")}
    for task, takes in {"wipe": range(8), "pour": range(8, 12)}.items():
        write(root, *(range(10 * n, 10 * n + 6) for n in takes), features=rows, task=task)
    return converted(root, "pieces", cut="0.07:0.1")


def sides(root, out, **options):
    export_dataset(root, out, **options)
    return {path.name: {(e.task, e.record.take) for e in Dataset(path)} for path in out.iterdir()}


@pytest.mark.slow
def test_train_and_test_share_the_tasks_and_no_take(twelve, tmp_path):
    found = sides(twelve, tmp_path / "a", split={"test": 0.25})
    assert sorted(task for task, _ in found["test"]) == ["pour", "wipe", "wipe"]
    assert len(found["train"]) == 9 and len(Dataset(assert_sound(tmp_path / "a/test"))) == 6
    assert sides(twelve, tmp_path / "b", split="test=3", episodes=reversed(range(24))) == found
    others = (sides(twelve, tmp_path / str(seed), split=0.25, seed=seed) for seed in range(1, 9))
    assert any(other != found for other in others)


@pytest.mark.slow
def test_whole_tasks_are_held_out(twelve, tmp_path):
    found = sides(twelve, tmp_path / "out", split={"val": 0.5}, hold_out_tasks=True)
    assert sorted(len({task for task, _ in side}) for side in found.values()) == [1, 1]
