"""The default annotation, and what becomes of its labels in every edit."""

import hashlib
import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks.takes import PHASES, errors, simulate, write_takes
from recorder import Dataset
from recorder.annotate.motion.holds import fit_hands
from recorder.annotate.motion.joints import GraspingLimb
from recorder.annotate.motion.reference_path import fit_reference_path
from recorder.annotate.motion.subtasks import SubtaskModel, TakeMotion
from recorder.annotate.motion.trajectory import Trajectory, typical_speed
from recorder.dataset.edit.editor import editing
from recorder.dataset.edit.subtask_columns import set_labels
from recorder.dataset.read.scores import read_scores
from recorder.errors import InputError
from recorder.meta.format.layouts import v3
from recorder.meta.labels import Span
from tests.support import writing
from tests.support.components import run_in
from tests.support.editing import SCORES, command, set_episode_key
from tests.support.hub import Hub
from tests.support.pictures import number_on
from tests.support.reading import read_json, read_lines

pytestmark = pytest.mark.slow

NAMED = ("--subtasks", ",".join(PHASES))


@pytest.fixture(scope="module")
def takes():
    return [simulate(seed) for seed in range(5000, 5010)]


def progress(root):
    return [table["progress"].to_numpy() for table in read_scores(Dataset(root), Path(SCORES))[1].values()]


def in_force(root):
    return [[(span.name, span.start, span.end) for span in e.labels.subtasks_in_force] for e in Dataset(root)]


def assert_trainers_agree(root):
    """The trainers' files, read without our code, say what the ledger says."""
    wanted = in_force(root)
    if (root / "meta/episodes.jsonl").exists():
        lines = read_lines(root / "meta/episodes.jsonl")
        assert [[(s["text"], s["start"], s["end"]) for s in line.get("sub_tasks", [])] for line in lines] == wanted
        assert not [*root.glob("meta/temporal*"), *(key for line in lines for key in line if "subtask" in key)]
        return
    rows = [row for path in sorted(root.glob("meta/episodes/*/*")) for row in pq.read_table(path).to_pylist()]
    for head in ("sparse", "dense"):
        columns = [
            [row[f"{head}_subtask_{key}"] or [] for key in ("names", "start_frames", "end_frames")] for row in rows
        ]
        assert [[(name, a, b + 1) for name, a, b in zip(*each, strict=True)] for each in columns] == wanted
        shares, marked = {}, [spans for spans in wanted if spans]
        for spans in marked:
            for name, start, end in spans:
                shares[name] = shares.get(name, 0) + (end - start) / spans[-1][2] / len(marked)
        assert read_json(root / f"meta/temporal_proportions_{head}.json") == pytest.approx(shares)


def mark(root, number, *spans):
    with editing(root) as editor:
        episode, marks = editor.dataset[number], [Span(name=name, start=a, end=b) for name, a, b in spans]
        set_labels(editor, {episode.id: episode.labels.model_copy(update={"subtasks": marks})})


def digests(root, pattern="**/*"):
    return {path: hashlib.sha1(path.read_bytes()).digest() for path in root.glob(pattern) if path.is_file()}


@pytest.mark.parametrize("named", [True, False])
def test_labels_match_the_truth_of_simulated_takes(root, takes, named):
    rows = digests(write_takes(root, takes, named=named), "data/**/*")
    said = command("annotate", root, *NAMED)
    ours, linear, boundaries = errors(root, takes)
    assert ours.mean() < min(0.05, linear.mean() / 2)
    assert (boundaries <= 0.3).mean() >= 0.9
    for episode, take, values in zip(Dataset(root), takes, progress(root), strict=True):
        reasons = " ".join(episode.labels.auto.reasons)
        assert ("paused" in reasons, "went back" in reasons) == (take.paused.any(), take.failed_grasps > 0)
        assert np.diff(values, prepend=0)[take.paused].sum() < 0.05
        assert all(take.resting[span.start : span.end].all() for span in episode.labels.auto.idle)
        assert take.resting.sum() - sum(span.end - span.start for span in episode.labels.auto.idle) < 25
    assert "--sample_weighting.score_name=progress --sample_weighting.signal_name=progress" in said
    old = pq.read_table(root / "sarm_progress.parquet")
    assert old["progress_sparse"] == old["progress_dense"] == pq.read_table(root / SCORES)["progress"]
    assert digests(root, "data/**/*") == rows
    before = digests(root)
    command("annotate", root)
    assert {path for path, digest in digests(root).items() if before[path] != digest} <= {root / SCORES}
    assert list(read_json(root / "meta/temporal_proportions_dense.json")) == list(PHASES)


def test_odd_episodes_are_scored_and_ranked_last_and_flagged_ones_shape_nothing(root, tmp_path, takes):
    good = simulate(5011, failing=0)
    holed = good.state.copy()
    holed[40:45], holed[:, 4] = np.inf, np.nan
    cut = good.starts[1]
    states = [good.state[:cut], holed, good.state[:1], good.state[:2], good.state[:60] * 0, good.state[::-1]]
    write_takes(root, [*takes[:5], *(replace(good, state=state, action=state) for state in states)])
    with editing(root) as editor:
        editor.apply(discard={episode.id: "failure" for episode in editor.dataset.episodes[5:]}, in_place=True)
    said = command("annotate", root)
    command("annotate", write_takes(tmp_path / "alone", takes[:5]))
    scores, reasons = progress(root), [episode.labels.auto.reasons for episode in Dataset(root)]
    assert all(map(np.array_equal, scores[:5], progress(tmp_path / "alone")))
    assert [len(values) for values in scores] == [len(episode) for episode in Dataset(root)]
    assert 0.25 < scores[5][-1] < 0.6
    assert any(reason.startswith("stopped at") for reason in reasons[5])
    assert "state has NaN" in reasons[6]
    assert reasons[9][0] == "never moved"
    assert not scores[9].any()
    assert "would train on flagged episodes" in said


def test_a_single_episode_goes_by_its_own_motion(root, takes):
    take = next(take for take in takes if take.paused.any() and not take.failed_grasps)
    features = {"observation.state": {"dtype": "float32", "shape": (6,), "names": None}}
    with writing.create(root, features) as writer:
        for state in take.state:
            writer.add_frame({"observation.state": state * 100})
        writer.save_episode()
    assert "no other episode" in command("annotate", root)
    assert np.abs(progress(root)[0] - take.progress).mean() < 0.07


@given(
    st.lists(
        arrays(float, st.tuples(st.integers(1, 40), st.just(3)), elements=st.floats(-2, 2)), min_size=1, max_size=3
    ),
    st.lists(st.sampled_from([*PHASES, "pick", "lift", "place", "stir"]), max_size=6),
)
def test_progress_never_falls_and_subtasks_are_in_order_for_any_motion(poses, names):
    tracks = [Trajectory(each, np.array([False, False, True]), typical_speed(poses), 10) for each in poses]
    if tracks := [track for track in tracks if track.length > 1]:
        reference = fit_reference_path(tracks, 10)
        motions = [TakeMotion(track, reference.follow(track).progress) for track in tracks]
        hands = fit_hands([GraspingLimb(np.array([2]), np.array([0, 1]))], tracks, names)
        model = SubtaskModel(reference, hands, motions, names, [])
        for motion in motions:
            assert (np.diff([0, *motion.progress, 1]) >= 0).all()
            spans, misfit = model.label(motion)
            assert bool(spans) != bool(misfit)
            assert [span.name for span in spans] == model.names[: len(spans)]
            assert [0, *(span.end for span in spans)] == [*(s.start for s in spans), len(motion.progress) * bool(spans)]


@pytest.mark.usefixtures("updates_in_process")
def test_marks_win_and_trainers_stay_in_step_through_every_edit(root, tmp_path, takes, version, monkeypatch):
    monkeypatch.setattr(v3, "EPISODES_PER_FILE", 2)
    write_takes(root, takes[:4], version)
    marks = [("get", 0, takes[1].starts[1]), ("put", takes[1].starts[1], len(takes[1].state))]
    mark(root, 1, *marks)
    command("annotate", root)
    assert in_force(root)[1] == marks
    assert [name for name, _, _ in in_force(root)[2]] == ["get", "put"]
    assert abs(in_force(root)[2][1][1] - takes[2].starts[1]) <= 9
    other = "v2.1" if version == "v3.0" else "v3.0"
    for step in (
        lambda: write_takes(root, takes[4:6], version),
        lambda: command("discard", root, 0),
        lambda: command("annotate", root, *NAMED),
        lambda: command("restore", root, 0),
    ):
        step()
        assert_trainers_agree(root)
    assert in_force(root)[0] == marks
    command("export", root, "--format", other, "--output", tmp_path / "other")
    command("merge", root, tmp_path / "other", "--output", tmp_path / "both")
    assert in_force(tmp_path / "both") == in_force(root)
    mark(root, 0)
    assert [name for name, _, _ in in_force(root)[0]] == list(PHASES)
    for folder in (root, tmp_path / "other", tmp_path / "both"):
        assert_trainers_agree(folder)


def test_what_another_tool_annotated_is_kept(root, takes):
    write_takes(root, takes[:2], "v2.1")
    set_episode_key(root, "sub_tasks", [[{"start": 3, "end": 50, "text": "theirs"}], []])
    pq.write_table(pq.read_table(next(root.glob("data/*/*"))), root / "sarm_progress.parquet")
    theirs = (root / "sarm_progress.parquet").read_bytes()
    for _ in range(2):
        command("annotate", root, *NAMED)
    assert in_force(root)[0] == [("theirs", 3, 50)]
    assert [path.read_bytes() for path in root.glob("*.bak")] == [theirs]
    assert_trainers_agree(root)


def filmed(root, takes, version=None):
    joints = {"dtype": "float32", "shape": (6,), "names": [*"abcde", "gripper"]}
    camera = {writing.CAMERA: writing.FEATURES[writing.CAMERA]}
    features = camera | {"observation.state": joints, "next.done": {"dtype": "bool", "shape": (1,), "names": None}}
    with writing.create(root, features, format=version) as writer:
        for take in takes:
            for row, state in enumerate(take.state):
                done = np.array([row == len(take.state) - 1])
                writer.add_frame(writing.frame(row, camera) | {"observation.state": state, "next.done": done})
            writer.save_episode()
    return root


def test_trimming_cuts_at_keyframes_and_keeps_everything_aligned(root, tmp_path, takes, version):
    filmed(root, takes[:2], version)
    with pytest.raises(InputError, match="recorder annotate"):
        command("export", root, "--trim-idle", "--output", tmp_path / "cut")
    command("annotate", root, *NAMED)
    command("export", root, "--trim-idle", "--labels", "--output", cut := tmp_path / "cut")
    for n, (old, new) in enumerate(zip(Dataset(root), Dataset(cut), strict=True)):
        start = number_on(new.frame(writing.CAMERA, 0))
        end, (head, tail) = start + len(new), old.labels.auto.idle
        assert (start, end) == (head.end // 6 * 6, min(len(old), -(-tail.start // 6) * 6))
        assert np.array_equal(new.frame(writing.CAMERA, -1), old.frame(writing.CAMERA, end - 1))
        assert np.array_equal(new["observation.state"], old["observation.state"][start:end])
        assert np.array_equal(progress(cut)[n], progress(root)[n][start:end])
        assert [a + start for _, a, _ in in_force(cut)[n][1:]] == [a for _, a, _ in in_force(root)[n][1:]]
        assert np.flatnonzero(new["next.done"]).tolist() == [len(new) - 1]
        assert ("language_persistent" in new.dataset.features) == (version == "v3.0")
    assert_trainers_agree(cut)
    if version == "v3.0":  # a column that is there already moves with the cut
        command("export", root, "--labels", "--output", tmp_path / "said")
        command("export", tmp_path / "said", "--trim-idle", "--output", tmp_path / "again")
        said = [Dataset(folder)[1]["language_persistent"][-1] for folder in (cut, tmp_path / "again")]
        assert said[0] == said[1]
        assert [(s["content"], round(s["timestamp"] * 30)) for s in said[0]] == [s[:2] for s in in_force(cut)[1]]


@pytest.mark.parametrize("name", ["g1_real_v21", "g1_real_v30", "gr1_sim_v20"])
def test_real_datasets(real_data, root, name):
    shutil.copytree(real_data / name, root, copy_function=shutil.copyfile)
    for folder in (root, *filter(Path.is_dir, root.rglob("*"))):
        folder.chmod(0o755)
    command("annotate", root, "--subtasks", "reach,hold,let go")
    assert_trainers_agree(root)
    assert all(values[0] == 0 and values[-1] > 0.7 for values in progress(root))
    if name.startswith("g1"):  # the pictures show the fingers closing within these frames
        closing = [range(70, 121), range(70, 121), range(52, 100), range(65, 110)]
        assert all(spans[1][1] in rows for spans, rows in zip(in_force(root), closing, strict=True))


@pytest.mark.heavy
def test_it_pulls_and_pushes(root, tmp_path, takes, monkeypatch):
    monkeypatch.setattr("tests.support.hub.PROJECT", tmp_path)
    with Hub(tmp_path) as hub:
        hub.env["PYTHONPATH"] = str(Path(__file__).parents[2])
        command("annotate", write_takes(root, takes[:2]))
        local = (root / SCORES).read_bytes()
        assert hub.run("push", root, "lab/cubes").ok
        pushed = pq.ParquetFile(io.BytesIO(hub.repos["lab/cubes"].files()[SCORES]))
        assert json.loads(pushed.schema_arrow.metadata[b"lerobot.scores.dataset"])["repo_id"] == "lab/cubes"
        assert (pushed.num_row_groups, pushed.read()) == (2, pq.read_table(root / SCORES))
        assert (root / SCORES).read_bytes() == local
        assert "0 files" in hub.run("push", root, "lab/cubes").stderr
        done = hub.run("annotate", "--repo-id", "lab/cubes", "--push-to-hub")
        assert done.ok, done.stderr
        assert hub.repos["lab/cubes"].files()[SCORES] == (tmp_path / "cubes" / SCORES).read_bytes()
    assert (
        json.loads(pq.read_schema(tmp_path / "cubes" / SCORES).metadata[b"lerobot.scores.dataset"])["repo_id"]
        == "lab/cubes"
    )


@pytest.mark.heavy
def test_lerobot_reads_the_scores_and_the_subtasks(tmp_path, takes):
    command("annotate", root := write_takes(tmp_path / "whole", takes), *NAMED)
    command("annotate", source := filmed(tmp_path / "source", takes[:2], "v2.1"), *NAMED, "--repo-id", "local/cut")
    command("export", source, "--format", "v3.0", "--labels", "--trim-idle", "--output", tmp_path / "cut")
    whole, cut = run_in("lerobot-0.7.1", "lerobot_annotations.py", root, tmp_path / "cut")
    weights, paused = np.array(whole["weights"]), np.concatenate([take.paused for take in takes])
    assert weights[paused].mean() <= weights[~paused & ~np.concatenate([take.resting for take in takes])].mean() / 2
    assert cut["stages"] == cut["said"] == [name for name, a, b in in_force(tmp_path / "cut")[1] for _ in range(a, b)]
