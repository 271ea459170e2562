"""`recorder record` from outside: real sockets in, a dataset out."""

import signal
import time

import av
import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.support.command import TASK, Recording, run, until
from tests.support.editing import SCORES, command
from tests.support.pictures import has_true_colours
from tests.support.reading import fingerprint, ledger, read_episodes, read_json
from tests.support.robot import TICKS_PER_ROW, Robot, assert_paired

SLACK_TICKS = 60  # for a key to arrive on a busy machine


def lateness(episode, start, stop):
    """By how many ticks each of its two keys acted late."""
    assert_paired(episode)
    ticks = episode["observation.state"][:, 0]
    return ticks[0] - start, ticks[-1] - stop


def test_a_session_and_its_resumption(tmp_path, root, version):
    with Robot(cameras=("front", "wrist")) as robot:
        robot.camera.late_ticks, robot.camera.clock_offset_s, robot.arm.clock_offset_s = 10, 3600, 3600
        profile = robot.write_profile(tmp_path, script_config={"gain": [1, 2]}, collection={"robot_id": "r7"})
        people = ["--operator", "op1", "--support-operator", "op2", "--info", "site=lab 3"]
        with Recording(root, profile, "--format", version, *people) as recording:
            assert recording.next("ready")["episodes"] == 0
            kept, bad, redone = robot.take(0.8), robot.take(0.5, "x"), robot.take(0.5, "r")
            time.sleep(0.6)
            again = (redone[1], robot.press("c"))
            done = [recording.next("committed") for _ in range(4)]
            assert [(e["verdict"], e["reason"], e["episode_index"]) for e in done] == [
                ("kept", None, 0),
                ("discarded", "operator", 0),
                ("discarded", "redo", 1),
                ("kept", None, 1),
            ]
            assert [e["take"] for e in done] == [e["take"] for e in recording.all("started")]
            assert [len(episode) for episode in read_episodes(root)] == [done[0]["frames"], done[3]["frames"]]
            cut = robot.take(0.5, "q")  # there is no terminal to ask
            assert recording.wait() == 0 and recording.next("committed")["reason"] == "interrupted"
        with Recording(root, profile, "--operator", "op3") as recording:
            assert recording.next("ready")["episodes"] == 2
            last = robot.take(0.5)
            recording.next("stopped")
            assert recording.stop(signal.SIGTERM) == 0

    late = []
    for folder, takes in ((root, [kept, again, last]), (root / "discarded", [bad, redone, cut])):
        for episode, take in zip(read_episodes(folder), takes, strict=True):
            late += lateness(episode, *take)
            assert episode.tasks == [TASK] and np.array_equal(episode.shown("wrist"), episode.shown("front"))
            assert has_true_colours(episode.frames["observation.images.wrist"][0])
            assert abs(episode["capture.front.time_ns"][0] / 1e9 - time.time()) < 600
    assert min(late) > -SLACK_TICKS and np.median(late) < SLACK_TICKS / 2  # a stall may delay a few keys
    info, records = read_json(root / "meta/info.json"), ledger(root)
    assert (info["codebase_version"], info["robot_type"], info["script_config"]) == (
        version,
        "test_arm",
        {"gain": [1, 2]},
    )
    assert info["data_collection_info"].items() >= {"teleoperator_username": "op3", "robot_id": "r7"}.items()
    assert [record["collection"]["operator"] for record in records] == ["op1", "op1", "op3"]
    assert records[0]["collection"]["extra"] == {"site": "lab 3"} and records[0]["id"] == done[0]["take"]
    assert info["discarded_episode_indices"] == []
    assert read_json(root / "discarded/meta/info.json")["discarded_episode_indices"] == [0, 1, 2]
    assert read_json(root / "meta/modality.json") == {
        "state": {"arm": {"start": 0, "end": 2}, "gripper": {"start": 2, "end": 3}},
        "action": {"arm": {"start": 0, "end": 2}, "gripper": {"start": 2, "end": 3}},
        "video": {name: {"original_key": f"observation.images.{name}"} for name in ("front", "wrist")},
        "annotation": {"human.task_description": {"original_key": "task_index"}},
    }
    assert sorted(path.name for path in root.iterdir()) == [".logs", "data", "discarded", "meta", "raw", "videos"]


@pytest.mark.slow
def test_discards_flagged_in_place_stay_out_of_the_statistics(tmp_path, root, robot):
    with Recording(root, robot.write_profile(tmp_path, discards="flag")) as recording:
        recording.next("ready")
        robot.take(0.4)
        robot.take(0.4, "x")
        assert recording.next("committed", verdict="discarded")["episode_index"] == 1
        assert recording.stop(signal.SIGHUP) == 0
    kept, _ = read_episodes(root)
    assert read_json(root / "meta/info.json")["discarded_episode_indices"] == [1] and not (root / "discarded").exists()
    assert read_json(root / "meta/stats.json")["action"]["min"] == kept["action"].min(axis=0).tolist()


@pytest.mark.slow
def test_recording_into_a_scored_dataset_updates_the_scores_afterwards(tmp_path, root, robot):
    profile = robot.write_profile(tmp_path)
    with Recording(root, profile) as recording:
        recording.next("ready")
        robot.take(1)
        assert recording.stop() == 0
        assert not [event for event in recording.all("info") if "scores" in event["message"]]
    assert command("annotate", root)
    with Recording(root, profile) as recording:
        recording.next("info", "in the background after this session")
        recording.next("ready")
        robot.take(0.5)
        recording.next("committed")
        assert b"withheld" in pq.read_schema(root / SCORES).metadata[b"lerobot.scores.schema_version"]
        assert recording.stop() == 0
    until(lambda: not (root / "scores/.update-due").exists() and not (root / ".recorder").exists())
    assert set(pq.read_table(root / SCORES)["episode_index"].to_pylist()) == {0, 1}


@pytest.mark.slow
def test_an_empty_take_stores_nothing_and_says_so(tmp_path, root, robot):
    with Recording(root, robot.write_profile(tmp_path, fps=1)) as recording:
        recording.next("ready")
        robot.camera.silent = True
        time.sleep(0.1)
        robot.take(0)
        recording.next("warning", "empty")
        assert recording.stop() == 0 and not recording.all("committed")
    assert [path.name for path in root.iterdir()] == [".logs"]


@pytest.mark.slow
def test_a_take_at_its_limit_goes_on_as_another_with_no_row_lost(tmp_path, root, robot):
    with Recording(root, robot.write_profile(tmp_path, max_take_s=1)) as recording:
        recording.next("ready")
        robot.press("c")
        for _ in range(2):
            recording.next("warning", "goes on in a new episode")
        assert recording.stop() == 0
    first, second = read_episodes(root)[:2]
    assert abs(len(first) - 30) <= 1 and abs(len(second) - 30) <= 1
    assert set(np.diff([*first.shown(), *second.shown()])) == {1}


@pytest.mark.slow
def test_a_source_can_lead_a_rig_with_no_camera(tmp_path, root, robot):
    with Recording(root, robot.write_profile(tmp_path, cameras={}, fps=30 * TICKS_PER_ROW)) as recording:
        recording.next("ready")
        robot.take(0.5)
        recording.next("committed")
    assert set(np.diff(read_episodes(root)[0]["observation.state"][:, 0])) == {1}


@pytest.mark.slow
def test_overwrite_moves_the_old_dataset_aside_and_another_encoder_is_used(tmp_path, root, robot):
    for flags in ([], ["--overwrite", "--encoder", "hevc", "--encoder-option", "crf=20"]):
        before = fingerprint(root)
        with Recording(root, robot.write_profile(tmp_path), *flags) as recording:
            assert recording.next("ready")["episodes"] == 0
            robot.take(0.4)
            recording.next("committed")
            assert recording.stop() == 0
    [aside] = tmp_path.glob(f"{root.name}.old-*")
    assert fingerprint(aside).items() >= before.items()
    assert_paired(read_episodes(root)[0])
    with av.open(str(next(root.rglob("*.mp4")))) as video:
        assert video.streams.video[0].codec_context.name == "hevc"


@pytest.mark.slow
def test_an_encoder_is_tried_before_the_first_take(tmp_path, root, robot):
    with Recording(root, robot.write_profile(tmp_path, encoder={"options": {"presett": "slow"}})) as recording:
        assert recording.wait() == 1 and "presett" in recording.next("error")["message"]
    assert not recording.all("ready") and not root.exists()


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_a_folder_that_holds_something_else_is_refused_untouched(root, flags):
    root.mkdir()
    (root / "thesis.tex").write_text("years of work")
    before = fingerprint(root.parent)
    done = run("record", root, "--profile", "demo", "--task", TASK, *flags)
    assert done.returncode == 1 and "thesis.tex" in done.stderr and fingerprint(root.parent) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "said"),
    [(["--task", " "], "task is empty"), (["--task", "t", "--endpoint", "leg=1"], "has no source 'leg'")],
)
def test_wrong_flags_get_a_line(root, flags, said):
    done = run("record", root, "--profile", "demo", *flags)
    assert done.returncode == 1 and said in done.stderr and not root.exists()
