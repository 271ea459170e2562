"""The default annotation of robots and datasets that are unlike the simulator's."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest

from recorder import Dataset
from recorder.dataset.edit.editor import editing
from recorder.dataset.edit.subtask_columns import set_labels
from recorder.meta.labels import Span
from recorder.meta.ledger.records import LEDGER
from tests.support import writing
from tests.support.editing import SCORES, command

NAMES = ["hand_x", "hand_y", "hand_roll", "gripper"]
PLAIN = [(0, 0, 0), (0, 0, 0), (1, 0.5, 0), (1, 0.5, 1), (0.2, 1, 1), (0.2, 1, 0), (-0.5, 0, 0), (-0.5, 0, 0)]
SECONDS = [0.7, 1.5, 0.3, 1.5, 0.3, 1.5, 0.7]
CLOSES, OPENS = 66, 120


def take(seed, pause_s=0.0):
    """The gripper is binary, and points down: its roll flickers between pi and -pi."""
    times = np.cumsum([0, *SECONDS]) * 30
    rows = np.sort([*range(int(times[-1])), *[150] * int(30 * pause_s)])
    x, y, grip = (np.interp(rows, times, values) for values in zip(*PLAIN, strict=True))
    roll = (0.1 * x + np.random.default_rng(seed).normal(0, 0.001, len(x))) % (2 * np.pi) - np.pi
    return np.column_stack([x, y, roll, np.where(rows < 100, grip > 0, grip == 1)]).astype(np.float32)


def write(root, *takes, names=NAMES):
    feature = {"dtype": "float32", "shape": takes[0].shape[1:], "names": names}
    with writing.create(root, {"observation.state": feature}) as writer:
        for states in takes:
            for state in states:
                writer.add_frame({"observation.state": state})
            writer.save_episode()
    return root


def named(root):
    return [[(span.name, span.start) for span in episode.labels.subtasks_in_force] for episode in Dataset(root)]


def test_a_binary_gripper_a_hand_pose_and_a_wrapping_angle(root):
    retried = take(3)[np.r_[:66, 66:30:-1, 30:195]]
    command("annotate", write(root, take(0), take(1), take(2, pause_s=2), retried))
    for spans in named(root)[:3]:
        np.testing.assert_allclose([start for _, start in spans], [0, CLOSES, OPENS], atol=6)
    labels = [episode.labels.auto for episode in Dataset(root)]
    assert all(sum(span.end - span.start for span in auto.idle) > 20 for auto in labels)
    assert any(reason.startswith("paused") for reason in labels[2].reasons)
    assert any(reason.startswith("went back") for reason in labels[3].reasons)
    assert "moved unlike the others" not in labels[3].reasons


@pytest.mark.parametrize("marked", [False, True])
def test_catching_up_is_a_jump_unless_the_rows_before_were_stale(root, marked):
    joints = {"dtype": "float32", "shape": (4,), "names": NAMES}
    with writing.create(
        root, {"observation.state": joints, "capture.arm.stale": {"dtype": "int32", "shape": (1,)}}
    ) as out:
        states, held = take(0), range(25, 60)
        states[held] = states[held.start - 1]
        for row, state in enumerate(states):
            out.add_frame({"observation.state": state, "capture.arm.stale": int(marked and row in held)})
        out.save_episode()
    command("annotate", root)
    assert any("jumped" in reason for reason in Dataset(root)[0].labels.auto.reasons) != marked


def test_the_subtask_of_a_binary_gripper_lasts_until_the_arm_moves_on(root):
    waits = (9, 12, 15)
    takes = [take(n)[np.sort(np.r_[:195, [CLOSES + 4] * wait])] for n, wait in enumerate(waits)]
    command("annotate", write(root, *takes), "--subtasks", "reach,grasp,carry,release,return")
    for spans, wait in zip(named(root), waits, strict=True):
        truth = [0, CLOSES, CLOSES + 9 + wait, OPENS + wait]
        np.testing.assert_allclose([start for _, start in spans[:4]], truth, atol=5)


@pytest.mark.slow
def test_a_quaternions_sign_means_nothing_and_a_grippers_does(root, tmp_path):
    def posed(seed, signs=1):
        x, y, _, grip = take(seed).T
        turn = np.column_stack([np.cos(x / 2), 0.6 * np.sin(x / 2), 0.8 * np.sin(x / 2), 0 * x])
        return np.column_stack([x, y, signs * turn, 2 * grip - 1, np.zeros((len(x), 3))]).astype(np.float32)

    flickering = np.random.default_rng(0).choice([-1, 1], (195, 1))
    names = [*"abcdef", "gripper", *"ghi"]
    command("annotate", write(root, posed(0), posed(1, -1), posed(2, flickering), names=names))
    command("annotate", write(steady := tmp_path / "steady", posed(0), posed(1), posed(2), names=names))
    assert pq.read_table(root / SCORES) == pq.read_table(steady / SCORES)
    np.testing.assert_allclose([start for _, start in named(root)[2]], [0, CLOSES, OPENS], atol=6)


def test_another_tools_language_column_counts_as_marks_and_an_outdated_one_is_named(root, tmp_path):
    with editing(write(root, take(0))) as editor:
        episode, marks = editor.dataset[0], [Span(name="get", start=0, end=80), Span(name="put", start=80, end=195)]
        set_labels(editor, {episode.id: episode.labels.model_copy(update={"subtasks": marks})})
    command("export", root, "--labels", "--output", theirs := tmp_path / "theirs")
    (theirs / LEDGER).unlink()
    table = pq.read_table(listing := next(theirs.glob("meta/episodes/*/*")))
    pq.write_table(table.drop_columns([name for name in table.column_names if "subtask" in name]), listing)
    assert "outdated subtasks" not in command("annotate", theirs, "--subtasks", "a,b,c")
    assert named(theirs) == [[("get", 0), ("put", 80)]]

    command("annotate", write(plain := tmp_path / "plain", take(0)), "--subtasks", "a,b")
    command("export", plain, "--labels", "--output", ours := tmp_path / "ours")
    assert "has outdated subtasks. Use `recorder export --labels`" in command("annotate", ours, "--subtasks", "c,d")
    assert [name for name, _ in named(ours)[0]] == ["c", "d"]


@pytest.mark.slow
def test_a_merge_scores_the_frames_that_had_no_score(root, tmp_path):
    command("annotate", write(root, take(0)), "--repo-id", "lab/cubes")
    assert "Updating" not in command("export", root, "--output", tmp_path / "copy")
    said = command("merge", root, write(tmp_path / "new", take(1)[:9]), "--output", both := tmp_path / "both")
    assert "Updating the scores" in said and len(pq.read_table(both / SCORES)) == len(take(0)) + 9
    assert json.loads(pq.read_schema(both / SCORES).metadata[b"lerobot.scores.dataset"])["repo_id"] == "lab/cubes"
