"""The Python writer is killed, its commit fails, or its folder moves: no saved episode is lost."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from recorder import Dataset, RecorderError
from recorder.dataset.check.run import check
from recorder.writers.workspace.plan import Plan
from recorder.writers.workspace.workspace import Workspace
from tests.support import depth
from tests.support.command import Recording, run, until
from tests.support.damage import stored, zero
from tests.support.faults import edit_json
from tests.support.pictures import has_true_colours, numbered
from tests.support.reading import read_json
from tests.support.writing import CAMERA, FEATURES, TASK, add, create, write

PROGRAM = """
import os, sys, threading, time
from recorder.writers.store import Store
from recorder.writers.camera_track import CameraTrack
from tests.support.writing import *
root = sys.argv[1]
def stop_encoders_at(row, real=CameraTrack._encode):
    CameraTrack._encode = lambda self, *given: time.sleep(600) if self.histogram.rows == row else real(self, *given)
def stop_commits():
    Store.commit = lambda *_, **__: time.sleep(600)
def encoded(writer):
    while not writer._draft.journal._slots.keys().isdisjoint(range(15)):
        time.sleep(0.01)
{}
os.kill(os.getpid(), {})
"""


def killed(root, code, how=signal.SIGKILL):
    program = PROGRAM.format(textwrap.dedent(code), int(how))
    done = subprocess.run([sys.executable, "-c", program, root], cwd=Path(__file__).parents[2], timeout=120)
    assert done.returncode == -how


def takes(root):
    """The reason and the rows of each, kept ones first. Every image is with its own row."""
    found = []
    for record, episode in stored(root).values():
        assert episode.shown().tolist() == (episode["observation.state"][:, 0] / 4).tolist()
        found.append((record.get("reason"), episode.shown().tolist()))
    return found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "finisher"), [(signal.SIGKILL, "writer"), (signal.SIGTERM, "recover"), (signal.SIGKILL, "record")]
)
def test_saved_episodes_come_back_once_and_in_order_though_the_encoders_are_behind(
    robot, root, tmp_path, version, how, finisher
):
    code = f"""
        writer = create(root, format={version!r}, collection_info={{"operator": "Zoë"}}, script_config={{"gain": 2}})
        stop_encoders_at(20)
        add(writer, range(40))
        writer.save_episode()
        add(writer, range(40, 45))
        writer.save_episode_as_discarded("dropped it")
        add(writer, range(50, 52), task="first")
        add(writer, range(52, 54), task="second")
        writer.save_episode()
        add(writer, range(60, 93))
    """
    killed(root, code, how)
    ids = [path.stem.rpartition("-")[2] for path in Workspace(root).journal_files()]
    if finisher == "writer":
        create(root).close()
    elif finisher == "recover":
        assert run("recover", root).returncode == 0
    else:
        with Recording(root, robot.write_profile(tmp_path)) as recording:
            recording.next("ready", episodes=2)
            assert recording.stop() == 0 and [event["take"] for event in recording.all("committed")] == ids
    expected = [(None, range(40)), (None, range(50, 54)), ("dropped it", range(40, 45)), ("recovered", range(60, 93))]
    assert takes(root) == [(reason, list(rows)) for reason, rows in expected]
    dataset = Dataset(root)
    assert [episode.id for episode in dataset.everything] == [ids[n] for n in (0, 2, 1, 3)]
    assert [episode.tasks for episode in dataset] == [[TASK], ["first", "second"]]
    assert {episode.collection.operator for episode in dataset.everything} == {"Zoë"}
    assert (dataset.info.codebase_version, dataset.info.script_config) == (version, {"gain": 2})
    assert check(root, deep=True).sound and not (root / ".recorder").exists()


@pytest.mark.slow
def test_what_was_left_is_seen_as_unfinished_and_is_not_stored_twice(root, tmp_path):
    write(root, [1])
    killed(root, "writer = create(root); stop_commits(); add(writer, [2]); writer.save_episode()")
    assert [finding.code for finding in check(root).findings if finding.level == "fault"] == ["unfinished"]
    assert json.loads(run("info", root, "--json").stdout)["unrecovered"] == 1
    shutil.copytree(root / ".recorder", backup := tmp_path / "backup")
    create(root).close()
    shutil.copytree(backup, root / ".recorder")
    write(root, [3])
    assert takes(root) == [(None, [1]), (None, [2]), (None, [3])]


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"vcodec": "hevc"},
        {"vcodec": "av1"},
        {"vcodec": "mpeg4"},
        {"encoder_options": {"preset": "medium", "tune": "psnr", "crf": 20}},  # holds images back
    ],
    ids=str,
)
def test_other_encoders_are_recovered(root, options):
    killed(root, f"w = create(root, **{options}); stop_commits(); add(w, range(200)); w.save_episode()")
    create(root).close()
    assert takes(root) == [(None, list(range(200)))]
    assert has_true_colours(Dataset(root)[0].frame(CAMERA, 7)) and check(root, deep=True).sound


@pytest.mark.slow
def test_depth_text_and_odd_sizes_come_back_as_they_would_have_been_stored(root, tmp_path):
    features = FEATURES | {
        CAMERA: {"dtype": "video", "shape": (63, 95, 3)},
        "note": {"dtype": "string", "shape": (1,)},
        "count": {"dtype": "int64", "shape": (2, 2)},
        "done": {"dtype": "bool", "shape": (1,)},
    }
    far = {"far": {"dtype": "video", "shape": (*depth.SHAPE, 1), "info": {"is_depth_map": True, "video.depth_max": 5}}}
    code = f"""
        from tests.support.depth import depth_map
        writer = create(root, {features | far})
        for n in range(40):
            add(writer, [n], {features}, far=depth_map(n) / 1000 if n % 2 else depth_map(n))
        ENDING
    """
    killed(whole := tmp_path / "whole", code.replace("ENDING", "writer.save_episode().result()"))
    killed(root, code.replace("ENDING", "encoded(writer); stop_commits(); writer.save_episode()"))
    assert run("recover", root).returncode == 0
    ours, theirs = Dataset(root), Dataset(whole)
    assert ours.features == theirs.features and ours[0].table().equals(theirs[0].table())
    assert np.array_equal(list(ours[0].frames("far")), list(theirs[0].frames("far")))
    assert np.abs(np.subtract(list(ours[0].frames(CAMERA)), list(theirs[0].frames(CAMERA)), dtype=int)).mean() < 1
    stats = [read_json(folder / "meta/stats.json") for folder in (root, whole)]
    assert stats[0]["far"] == stats[1]["far"]
    assert np.allclose(stats[0][CAMERA]["mean"], stats[1][CAMERA]["mean"], atol=0.01)


@pytest.mark.slow
def test_images_in_the_table_come_back_exactly(root):
    with create(root) as writer:
        add(writer, [0])
    shutil.rmtree(root / "discarded")
    features = read_json(root / "meta/info.json")["features"]
    edit_json(root / "meta/info.json", features=features | {CAMERA: FEATURES[CAMERA] | {"dtype": "image"}})
    killed(root, "w = create(root); stop_commits(); add(w, range(100)); w.save_episode()")
    create(root).close()
    assert np.array_equal(list(Dataset(root)[0].frames(CAMERA)), list(map(numbered, range(100))))


@pytest.mark.slow
def test_the_discard_of_a_split_episode_survives_a_kill(root):
    code = """
        import recorder.writers.python_api.dataset_writer as module
        module.MAX_EPISODE_S = 2
        writer = create(root, fps=1)
        stop_commits()
        add(writer, range(3))
        writer.save_episode_as_discarded()
        add(writer, range(3, 6))
    """
    killed(root, code)
    create(root, fps=1).close()
    assert takes(root) == [(None, [3, 4]), ("operator", [0, 1]), ("operator", [2]), ("recovered", [5])]


@pytest.mark.slow
def test_a_saved_episode_whose_last_images_missed_the_disk_is_set_aside(root, caplog):
    killed(root, "w = create(root); stop_encoders_at(15); add(w, range(25)); encoded(w); w.save_episode()")
    [backlog] = root.glob(".recorder/journal/*.backlog")
    zero(backlog, 0, backlog.stat().st_size)  # as after a power cut
    create(root).close()
    assert takes(root) == [("recovered", list(range(15)))] and "Only 15 of the 25 frames" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["cut", "hole", "no header"])
def test_a_torn_journal_gives_its_first_rows_and_a_damaged_one_is_kept(root, damage):
    killed(root, "w = create(root); stop_encoders_at(0); add(w, range(20))")
    [journal] = Workspace(root).journal_files()
    middle = journal.stat().st_size * 3 // 4
    if damage == "cut":
        os.truncate(journal, middle)
    else:
        zero(journal, *((middle, middle + 40) if damage == "hole" else (20, 40)))
    assert run("recover", root).returncode == (damage == "no header")
    assert journal.with_suffix(".damaged").exists() == (damage != "cut") and not journal.exists()
    if damage != "no header":
        [(reason, rows)] = takes(root)
        assert reason == "recovered" and rows == list(range(len(rows))) and 5 < len(rows) < 20


def test_the_backlog_on_disk_does_not_grow_with_the_episode(root):
    with create(root) as writer:
        add(writer, range(600))
        [backlog] = root.glob(".recorder/journal/*.backlog")
        assert backlog.stat().st_size <= 47 * numbered(0).nbytes


def test_a_commit_that_fails_leaves_the_episode_for_the_next_writer(root, monkeypatch):
    writer = create(root)
    with monkeypatch.context() as broken:
        broken.setattr(Plan, "commit", lambda _: os.stat(""))  # noqa: PTH116
        add(writer, range(20))
        assert isinstance(writer.save_episode().exception(60), OSError)
    with pytest.raises(RecorderError, match=r"The next DatasetWriter\.create"):
        writer.close()
    create(root).close()
    assert takes(root) == [(None, list(range(20)))]


@pytest.mark.parametrize("fate", ["renamed", "deleted"])
def test_episodes_are_stored_though_the_folder_goes(root, tmp_path, fate):
    writer = create(root)
    add(writer, range(20))
    until(lambda: list(root.glob(".recorder/stage/*/*")), "the encoder to begin")
    root.rename(tmp_path / "moved") if fate == "renamed" else shutil.rmtree(root)
    add(writer, range(20, 70))
    writer.save_episode()
    add(writer, [80])
    assert writer.save_episode().result(60).episode_index == 1
    if fate == "deleted":
        with pytest.raises(RecorderError, match="rescued"):
            writer.close()
    writer.close()
    assert list(tmp_path.iterdir()) == [writer.root] and writer.root != root
    assert takes(writer.root) == [(None, list(range(70))), (None, [80])] and not (writer.root / ".recorder").exists()
