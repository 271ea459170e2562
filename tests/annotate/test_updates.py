"""After any change to a dataset, its scores are whole, or LeRobot refuses them."""

import json
import shutil
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.takes import PHASES, simulate, write_takes
from recorder import Dataset
from recorder.dataset.check.run import check
from recorder.dataset.edit.editor import editing
from recorder.errors import RecorderError
from recorder.meta.format.score_files import OLD_SCORES, UPDATE_DUE
from recorder.training.config import Rabc
from recorder.training.rabc import rabc_weights
from recorder.writers.workspace.workspace import Workspace
from tests.annotate.test_annotate import NAMED, filmed, in_force, progress
from tests.annotate.test_subtasks import with_boundary
from tests.support import crashes
from tests.support.command import until
from tests.support.components import run_in
from tests.support.editing import SCORES, command
from tests.support.hub import Hub
from tests.support.other_tool import reorder
from tests.support.review import change, reviewing

pytestmark = pytest.mark.slow

SARM = "scores/sarm.parquet"
TAKES = [simulate(seed, failing=0) for seed in range(5000, 5005)]


def is_accepted(path):
    """By the checks that LeRobot makes of a score file's schema."""
    schema = pq.read_schema(path)
    if path.name == OLD_SCORES.name:
        return "progress_sparse" in schema.names
    return schema.metadata[b"lerobot.scores.schema_version"] == b"1"


def is_whole(root, name=SCORES):
    frames = json.loads((root / "meta/info.json").read_text())["total_frames"]
    return pq.read_table(root / name)["index"].to_pylist() == list(range(frames))


def assert_up_to_date(root):
    assert not (root / UPDATE_DUE).exists()
    assert is_accepted(root / SCORES) and is_whole(root)
    assert all([name for name, _, _ in spans] == list(PHASES) for spans in in_force(root))
    shutil.copytree(root, again := root.with_name(f"{root.name}-again"))
    command("annotate", again, *NAMED)
    assert in_force(again) == in_force(root) and all(map(np.array_equal, progress(again), progress(root)))
    shutil.rmtree(again)


def with_sarm_scores(root, model="lab/sarm"):
    keys = ("index", "episode_index", "frame_index")
    rows = {key: np.concatenate([episode[key] for episode in Dataset(root)]) for key in keys}
    values = np.float32(rows["frame_index"] / 1000)
    totals = {"repo_id": f"local/{root.name}", "total_episodes": len(Dataset(root)), "total_frames": len(values)}
    signal = {"sarm.sparse_progress": {"description": "", "greater_is_better": True}}
    about = {"format": "lerobot.scores", "schema_version": "1", "dataset": json.dumps(totals)}
    about["info"] = json.dumps({"signals": signal, "provenance": {"reward_model_path": model}})
    (root / "scores").mkdir(exist_ok=True)
    metadata = {f"lerobot.scores.{key}": value for key, value in about.items()}
    pq.write_table(pa.table(rows | {"sarm.sparse_progress": values}, metadata=metadata), root / SARM)
    pq.write_table(
        pa.table(rows | {"progress_sparse": values}, metadata={"reward_model_path": model}), root / OLD_SCORES
    )
    return root


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    command("annotate", root := write_takes(tmp_path_factory.mktemp("scored") / "data", TAKES[:3]), *NAMED)
    return root


@pytest.fixture
def scored(original, root):
    return shutil.copytree(original, root)


@pytest.fixture
def no_updates(monkeypatch):
    """As if each command were killed after its last commit."""
    monkeypatch.setattr("recorder.writers.workspace.workspace.update_scores", lambda *_, **__: None)
    return monkeypatch


def test_new_and_relabelled_takes_get_scores_and_the_same_subtasks(scored):
    assert_up_to_date(write_takes(scored, TAKES[3:4]))
    assert is_accepted(scored / OLD_SCORES) and is_whole(scored, OLD_SCORES)
    assert "Updating the scores" in command("relabel", scored, 1, "--task", "Another task")
    assert_up_to_date(scored)


def test_gathered_takes_get_scores(scored, tmp_path):
    command("merge", write_takes(tmp_path / "station", TAKES[3:]), "--into", scored)
    assert len(Dataset(scored)) == 5
    assert_up_to_date(scored)


def test_gathering_from_a_larger_annotated_source_sets_no_scores_aside(root, tmp_path):
    station = write_takes(tmp_path / "station", TAKES[:2])
    command("merge", station, "--into", root)
    command("annotate", write_takes(station, TAKES[2:3]), *NAMED)
    assert "out of date" not in command("merge", station, "--into", root)
    assert not (root / ".strays").exists()
    assert_up_to_date(root)


def test_a_repair_scores_again_what_another_tool_renumbered(root):
    command("annotate", filmed(root, TAKES[:2]), *NAMED)
    reorder(root, [1, 0])
    command("check", root, "--repair")
    assert_up_to_date(root)


def test_no_crash_leaves_a_file_that_lerobot_accepts_with_frames_missing(scored, no_updates):
    with crashes.watched(scored) as disk:
        write_takes(scored, [TAKES[3]])
    seen = set()
    for image in {crashes.essence(image): image for image in disk.images if "meta/info.json" in image}.values():
        crashes.restore(image, scored)
        for _ in range(2):  # as the crash left it, then with its plan finished
            seen |= {(is_accepted(scored / name), is_whole(scored, name)) for name in (SCORES, OLD_SCORES)}
            with suppress(RecorderError), editing(scored):
                pass
    assert {(True, True), (False, False)} <= seen and (True, False) not in seen
    assert "withheld from LeRobot" in " ".join(finding.message for finding in check(scored).findings)
    assert rabc_weights(Dataset(scored), Rabc(), 15).keys() == {0, 1, 2, 3}
    no_updates.undo()
    command("recover", scored)
    assert_up_to_date(scored)


def test_sarm_scores_are_withheld_while_a_take_lacks_them_and_for_good_after_a_relabel(root):
    before = pq.read_table(with_sarm_scores(write_takes(root, TAKES[:2])) / SARM)
    write_takes(root, TAKES[2:3])
    assert not is_accepted(root / SARM) and not is_accepted(root / OLD_SCORES)
    with pytest.raises(RecorderError, match="has no scores for 1 episode"):
        rabc_weights(Dataset(root), Rabc(score="sarm_progress"), 15)
    command("discard", root, 2)
    assert is_accepted(root / OLD_SCORES) and pq.read_table(root / SARM).equals(before, check_metadata=True)
    assert f"LeRobot will refuse {SARM}" in command("relabel", root, 0, "--task", "Another task")
    command("discard", root, 1)
    assert not is_accepted(root / SARM) and not is_accepted(root / OLD_SCORES) and is_whole(root, SARM)
    with pytest.raises(RecorderError, match="another task text"):
        rabc_weights(Dataset(root), Rabc(), 15)


def test_sarm_scores_are_withheld_once_their_task_is_renamed(root, tmp_path):
    renaming = "--rename-task", Dataset(with_sarm_scores(write_takes(root, TAKES[:2])))[0].task, "Another task"
    command("export", root, "--output", out := tmp_path / "out", *renaming)
    assert is_accepted(root / SARM)
    command("reshape", root, *renaming)
    for folder in (root, out):
        assert not is_accepted(folder / SARM) and not is_accepted(folder / OLD_SCORES) and is_whole(folder, SARM)


def test_a_merge_never_mixes_scorers(scored, tmp_path):
    sarm = with_sarm_scores(write_takes(tmp_path / "sarm", TAKES[3:]))
    command("discard", scored, 0, 1)
    said = command("merge", sarm, scored, "--output", both := tmp_path / "both")
    assert f"LeRobot will refuse {SARM}" in said
    assert_up_to_date(both)
    for name in (SARM, OLD_SCORES):
        table = pq.read_table(both / name)
        assert not is_accepted(both / name) and table[3].equals(pq.read_table(sarm / name)[3])
    other = with_sarm_scores(write_takes(tmp_path / "other", TAKES[:1]), "lab/another")
    command("merge", sarm, other, "--output", two := tmp_path / "two")
    assert not is_accepted(two / SARM) and not is_accepted(two / OLD_SCORES)


def test_a_correction_in_the_review_page_reaches_the_other_takes(scored):
    before = in_force(scored)
    marks = with_boundary(before[0], 2, before[0][2][1] + 8)
    with reviewing(scored) as link:
        spans = [{"name": name, "start": start, "end": end} for name, start, end in marks]
        assert change(link, "subtasks", **{Dataset(scored)[0].id: spans}).status == 200
        until(lambda: not (scored / UPDATE_DUE).exists() and not Workspace(scored).folder.exists())
    after = in_force(scored)
    assert after[0] == marks
    assert all(new[2][1] >= old[2][1] + 4 for old, new in zip(before, after, strict=True))


_HELD_UP = """
import time
from recorder.annotate import run, update
run.write_results = lambda *_: (print(flush=True), time.sleep(150))
update.main()
"""


def test_an_update_gives_way_to_a_recording(scored, no_updates):
    write_takes(scored, TAKES[3:4])
    with subprocess.Popen([sys.executable, "-c", _HELD_UP, scored], stdout=subprocess.PIPE) as updater:
        try:
            assert updater.stdout.readline()
            with Workspace(scored).claim():
                assert updater.wait(60) == 1
        finally:
            updater.kill()
    assert (scored / UPDATE_DUE).exists() and not is_accepted(scored / SCORES)


@pytest.mark.heavy
def test_a_pull_completes_the_scores(scored, tmp_path, no_updates):
    with Hub(tmp_path / "home") as hub:
        whole = {name: (scored / name).read_bytes() for name in (SCORES, OLD_SCORES.name)}
        assert hub.run("push", write_takes(scored, TAKES[3:4]), "lab/cubes").ok
        assert_up_to_date(scored)
        hub.repos["lab/cubes"].commit(whole)  # as if another tool had added the episode
        assert hub.run("pull", "lab/cubes", tmp_path / "copy", "--revision", "main").ok
    assert_up_to_date(tmp_path / "copy")


@pytest.mark.heavy
def test_lerobot_refuses_withheld_scores_and_accepts_updated_ones(tmp_path):
    command("annotate", root := write_takes(tmp_path / "both", TAKES[:2]))
    write_takes(with_sarm_scores(root), TAKES[2:3])
    found = run_in("lerobot-0.7.1", "lerobot_refusals.py", root, "progress:progress", "sarm:sarm.sparse_progress")
    assert found[0] == sum(map(len, Dataset(root)))
    assert "withheld: some frames have no score. Run `recorder annotate` again" in found[1]
