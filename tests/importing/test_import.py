import json
import os
import shutil
import signal
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from recorder import Dataset
from recorder.errors import InputError
from recorder.importing.backlog import Backlog
from recorder.importing.job import ImportJob
from recorder.importing.pieces import TakeChoice
from recorder.importing.run import BacklogImport
from tests.support import slurm
from tests.support.bags import START_NS, BagRig, seconds_of, write_ros1, write_ros2_mcap, write_rosbag2
from tests.support.command import RECORDER, run, until
from tests.support.components import run_in
from tests.support.reading import fingerprint, ledger, read_episodes
from tests.support.scripted import changed

pytestmark = pytest.mark.slow

RIG = BagRig(seconds=1.5)
ARM, LEADER, FRONT = "/joint_states", "/leader/joint_states", RIG.camera_topic("front")


def nth(number, **changes):
    return replace(RIG, start_ns=START_NS + number * 10**11, **changes)


def without(rig, topic, start_s, stop_s):
    return [m for m in rig.messages() if not (m.topic == topic and rig.ns(start_s) <= m.log_ns < rig.ns(stop_s))]


@pytest.fixture(scope="module")
def three_bags(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("source") / "bags").mkdir()
    for number in (1, 2, 10):
        write_rosbag2(folder / f"take_{number}", nth(number).messages())
    return folder


@pytest.fixture
def bags(three_bags, tmp_path):
    return shutil.copytree(three_bags, tmp_path / "bags")


def imported(path, root, profile=None, workers=2, cut_at=None, **choice):
    choice = TakeChoice(**{"task": "wipe"} | choice)
    backlog = Backlog([path], choice.cut_by, cut_at, None)
    return BacklogImport(backlog, root, profile or RIG.profile(), choice, print).run(workers, lambda *_: None)


def one_bag(tmp_path, messages, **options):
    summary = imported(write_rosbag2(tmp_path / "bag", messages), tmp_path / "out", **options)
    return summary, read_episodes(tmp_path / "out")


def stored(root):
    """All but the dates of edits, and the bytes of Parquet files, whose lists Arrow names anew after a resume."""
    files = {name: digest for name, digest in fingerprint(root).items() if name.startswith(("raw", "videos"))}
    rows = [{key: values.tolist() for key, values in each.columns.items()} for each in read_episodes(root, False)]
    return files, rows, [line | {"content": line["content"]["rows"], "edited": None} for line in ledger(root)]


def skew_ms(episode):
    return 1000 * np.abs(episode["observation.state"][:, 0] - seconds_of(episode.shown())).max()


def test_the_command_guesses_a_profile_and_a_rerun_adds_only_what_is_new(bags, root):
    before = fingerprint(bags)
    done = run("import", bags, "--output", root, "--task", "wipe", "--operator", "ana")
    assert done.returncode == 0 and "Imported 3 episodes, 135 frames" in done.stdout and "rig.yaml" in done.stdout
    assert fingerprint(bags) == before
    for episode in read_episodes(root):
        assert episode.shown().tolist() == list(range(45)) and skew_ms(episode) < 2.6 and episode.tasks == ["wipe"]
    assert [line["imported"]["file"] for line in ledger(root)] == [f"bags/take_{n}" for n in (1, 2, 10)]
    assert str(bags.parent) not in json.dumps(ledger(root)) and ledger(root)[0]["collection"] == {"operator": "ana"}
    assert all(episode.raw for episode in Dataset(root)) and run("check", root).returncode == 0

    shutil.copytree(bags / "take_1", bags / "copy")
    write_ros1(bags / "take_2_again.bag", nth(2).messages())
    write_ros2_mcap(bags / "take_3.mcap", nth(3).messages())
    summary = json.loads(run("import", bags, "--output", root, "--task", "wipe", "--json").stdout)
    assert [take["recording"] for take in summary["takes"]] == [str(bags / "take_3.mcap")] and summary["already"] == 5
    assert sorted(path.name for path in root.parent.iterdir()) == sorted(["bags", root.name, f"{root.name}.probe"])


def test_a_dataset_of_live_ros_takes_lends_its_profile(bags, root):
    imported(bags / "take_1", root)
    path = root / "meta/recorder/ledger.jsonl"
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    path.write_text("".join(json.dumps({k: v for k, v in line.items() if k != "imported"}) + "\n" for line in lines))
    done = run("import", bags / "take_2", "--output", root, "--task", "wipe")
    assert "Using the profile of the takes" in done.stderr and len(ledger(root)) == 2


def test_a_rerun_with_another_profile_names_the_remedy(bags, root, tmp_path):
    imported(bags / "take_1", root)
    (profile := tmp_path / "rig.yaml").write_text(json.dumps(RIG.settings() | {"fps": 15}))
    said = run("import", bags / "take_1", "--output", root, "--task", "wipe", "--profile", profile).stdout
    assert "Imported 0 episodes" in said and "`recorder rebuild`, or give another --output" in said


def test_a_discarded_take_does_not_come_back(bags, root):
    imported(bags, root)
    assert run("discard", root, "1").returncode == 0
    os.utime(next(bags.glob("take_2/*.mcap")))
    assert (imported(bags, root).already, len(Dataset(root))) == (3, 2)


def test_the_result_does_not_depend_on_the_workers_or_on_a_kill(bags, tmp_path):
    for number in range(11, 17):
        write_rosbag2(bags / f"take_{number}", nth(number).messages())
    imported(bags, tmp_path / "alone", workers=1)
    (profile := tmp_path / "rig.yaml").write_text(json.dumps(RIG.settings()))
    words = ["import", bags, "--output", root := tmp_path / "killed", "--profile", profile, "--task", "wipe"]
    with subprocess.Popen([RECORDER, *words, "--workers", "3"]) as process:
        until((root / "meta/info.json").exists)
        process.kill()  # its workers are left to notice
    until(lambda: run(*words).returncode == 0)
    assert stored(root) == stored(tmp_path / "alone")


def test_a_cut_file_is_set_aside_and_one_that_cannot_be_read_stops_no_other(bags, root):
    whole = write_ros1(bags / "take_3.bag", nth(3).messages()).read_bytes()
    (bags / "take_3.bag").write_bytes(whole[: len(whole) * 2 // 3])
    (bags / "take_0.bag").write_bytes(whole[:40])
    summary = imported(bags, root)
    assert list(summary.refused) == [str(bags / "take_0.bag")] and len(read_episodes(root)) == 3
    [part] = read_episodes(root / "discarded")
    assert 20 < len(part) < 40 and skew_ms(part) < 2.6 and ledger(root / "discarded")[0]["reason"] == "damaged"
    assert f"Set aside {bags / 'take_3.bag'}, as damaged: " in "\n".join(summary.lines())


def test_a_reader_that_crashes_costs_only_its_file(bags, root, monkeypatch):
    def crash(self, listed, *rest, make=ImportJob._make):
        return os.kill(os.getpid(), signal.SIGKILL) if listed.file == "bags/take_2" else make(self, listed, *rest)

    with monkeypatch.context() as broken:
        broken.setattr(ImportJob, "_make", crash)
        assert "killed by signal 9" in imported(bags, root).refused[str(bags / "take_2")]
    assert len(imported(bags, root).takes) == 1 and len(read_episodes(root)) == 3


@pytest.mark.parametrize(
    ("messages", "why"),
    [
        (lambda: nth(0, joints=("pan", "tilt", "grip")).messages(), "no joint 'lift'"),
        (lambda: nth(0, size=(128, 64)).messages(), "are 128x64, and 96x64 in the other"),
        (lambda: without(nth(0), LEADER, 0, 9), f"it has no ros2:{LEADER}"),
        (lambda: [with_a_wrist(message) for message in nth(0).messages()], "include wrist, unlike"),
    ],
)
def test_a_first_file_that_differs_from_the_rest_is_refused_by_name(bags, root, messages, why):
    write_rosbag2(bags / "take_0", messages())
    done = run("import", bags, "--output", root, "--task", "wipe")
    assert done.returncode == 1 and f"Refused {bags / 'take_0'}: " in done.stdout and why in done.stdout
    assert len(ledger(root)) == 3


def with_a_wrist(message):
    if message.topic != ARM:
        return message
    values = message.values
    return message._replace(
        values=values | {"name": [*values["name"], "wrist"], "position": [*values["position"], 0.0]}
    )


def test_a_hiccup_is_stale_and_an_outage_sets_the_take_aside(bags, root):
    write_rosbag2(bags / "take_3", without(nth(3, seconds=3), ARM, 1, 1.2))
    write_rosbag2(bags / "take_4", without(nth(4, seconds=3), FRONT, 1.2, 9))
    summary = imported(bags, root)
    assert [take.reason for take in summary.takes] == [None, None, None, "outage", None]
    assert summary.takes[3].why.startswith("front is silent")
    assert 4 <= read_episodes(root)[2]["capture.arm.stale"].sum() <= 6


def test_a_frozen_camera_is_an_outage(tmp_path):
    rig = nth(0, seconds=3)
    rig.picture = lambda number: BagRig.picture(rig, min(number, 40))
    assert one_bag(tmp_path, rig.messages())[0].takes[0].why.startswith("front is frozen")


@pytest.mark.parametrize(("late_s", "reason", "is_said"), [(0.5, None, False), (1.3, None, True), (3, "outage", True)])
def test_a_take_starts_when_every_stream_has(tmp_path, late_s, reason, is_said):
    summary, _ = one_bag(tmp_path, without(nth(0, seconds=6), LEADER, 0, late_s))
    [take] = summary.takes
    assert take.reason == reason and abs(take.frames - 30 * (6 - late_s)) <= 1
    assert any("are left out, because leader" in warning for warning in take.warnings) == is_said


def test_a_take_over_the_limit_is_refused(tmp_path):
    summary, episodes = one_bag(tmp_path, nth(0, seconds=3).messages(), profile=RIG.profile().changed(max_take_s=2))
    assert not episodes and "Cut it with --cut-by" in summary.refused[str(tmp_path / "bag")]


def flags(topic, type_name, *timed):
    return tuple((seconds, topic, type_name, {"data": value}) for seconds, value in timed)


def test_a_level_cuts_a_long_bag_and_a_topic_names_each_task(tmp_path):
    levels = flags("/recording", "std_msgs/Bool", (0.01, False), (0.99, True), (1.5, True), (1.99, False))
    levels += flags("/recording", "std_msgs/Bool", (1.991, True), (3.49, False), (4.49, True))
    tasks = flags("/task", "std_msgs/String", (0.2, "pour"), (2.05, "stir"))
    messages = nth(0, seconds=5, extra=levels + tasks).messages()
    summary, episodes = one_bag(tmp_path, messages, cut_by="/recording", task_topic="/task", task=None)
    assert [e.shown().tolist() for e in episodes] == [list(range(30, 60)), list(range(60, 105))]
    assert [e.tasks for e in episodes] == [["pour"], ["stir"]] and max(map(skew_ms, episodes)) < 2.6
    assert not any(e["capture.front.stale"].any() or e["capture.arm.stale"].any() for e in episodes)
    assert [take.reason for take in summary.takes] == [None, None, "interrupted"]


def test_one_press_of_a_button_can_start_a_take_and_the_next_end_it(tmp_path):
    presses = [(0.49, True), (0.6, False), (1.49, True), (1.7, False), (1.99, True), (2.1, False), (2.49, True)]
    bag = write_rosbag2(
        tmp_path / "bag", nth(0, seconds=3, extra=flags("/pedal", "std_msgs/Bool", *presses)).messages()
    )
    assert "give --cut-by /pedal=press" in imported(bag, tmp_path / "out", cut_by="/pedal").refused[str(bag)]
    imported(bag, tmp_path / "out", cut_by="/pedal=press")
    assert [e.shown().tolist() for e in read_episodes(tmp_path / "out")] == [list(range(15, 45)), list(range(60, 75))]


def test_a_paused_bag_is_set_aside_and_can_then_be_cut(tmp_path):
    rig = nth(0, seconds=5)
    summary, _ = one_bag(tmp_path, [m for m in rig.messages() if not rig.ns(1.5) < m.log_ns < rig.ns(3.5)])
    assert summary.takes[0].why.startswith("nothing was recorded from 1.5 s to 3.5 s")
    summary = imported(tmp_path / "bag", tmp_path / "out", cut_at="0-1.5,3.5-")
    assert [take.reason for take in summary.takes] == [None, None]
    assert [episode.shown()[0] for episode in read_episodes(tmp_path / "out")] == [1, 106]


def test_a_whole_copy_is_imported_after_a_damaged_one(tmp_path):
    bag, root = write_ros1(tmp_path / "run.bag", RIG.messages()), tmp_path / "out"
    whole = bag.read_bytes()
    (cuts := tmp_path / "cuts.csv").write_text("file,start,stop,Notes\nrun,0.1,0.5,good\nagain,0.1,0.5,\n")
    for name in ("run.bag", "again.bag"):
        (tmp_path / name).write_bytes(whole[: len(whole) * 2 // 3 + len(name)])
    assert [take.reason for take in imported(tmp_path, root, cut_at=str(cuts)).takes] == ["damaged"]
    bag.write_bytes(whole)
    assert [take.reason for take in imported(bag, root, cut_at="0.1-0.5").takes] == [None]


def test_a_bag_that_changes_meanwhile_waits_for_the_next_run(bags, root, monkeypatch):
    def grow(self, listed, *rest, make=ImportJob._make):
        os.utime(next(bags.glob("take_2/*.mcap")))
        return make(self, listed, *rest)

    with monkeypatch.context() as growing:
        growing.setattr(ImportJob, "_make", grow)
        assert "still being written" in imported(bags, root).refused[str(bags / "take_2")]
    assert len(imported(bags, root).takes) == 1 and len(read_episodes(root)) == 3


def test_names_that_are_not_utf8_stay_apart(bags, root):
    names = [os.fsdecode(name) for name in (b"caf\xe8 %41", b"caf\xe9 %41", b"\xff.bag")]
    (bags / "take_1").rename(bags / names[0])
    (bags / "take_2").rename(bags / names[1])
    (bags / names[2]).write_bytes(b"#ROSBAG V2.0\n")
    assert list(imported(bags, root).refused) == [rf"{bags}/\xff.bag"]
    assert [line["imported"]["file"] for line in ledger(root)[:2]] == [r"bags/caf\xe8 %41", r"bags/caf\xe9 %41"]
    backlog = Backlog([write_rosbag2(bags / "new", nth(4).messages(), "sqlite3").rename(bags / f"{names[0]}2")])
    job = BacklogImport(backlog, root, RIG.profile(), TakeChoice(task="wipe"), print).for_cluster(1)
    sent = ImportJob.model_validate_json(job.save().read_bytes())
    assert sent.recordings == job.recordings


def test_a_list_of_times_can_grow_but_not_change(tmp_path):
    bag, root = write_rosbag2(tmp_path / "day", nth(0, seconds=4).messages()), tmp_path / "out"
    (cuts := tmp_path / "cuts.csv").write_text("File;Start;End;Task\r\n\r\nday;0,49;1,49;pour\r\n", "utf-8-sig")
    imported(bag, root, cut_at=str(cuts), task=None)
    summary = imported(bag, root, cut_at="0.49-1.49,2.99-,2-2.01")
    assert [e.shown().tolist() for e in read_episodes(root)] == [list(range(15, 45)), list(range(90, 120))]
    assert "no rows for the cut at 2 s" in summary.notes[0]
    for other in ("1,2", None):
        assert "with other cuts" in imported(bag, root, cut_at=other).refused[str(bag)]


def test_the_task_and_outcome_come_from_the_file_unless_the_flag_gives_one(bags, tmp_path):
    with pytest.raises(InputError, match="do not name their task"):
        imported(bags, tmp_path / "none", task=None)
    bag = write_rosbag2(tmp_path / "bag", RIG.messages(), task="fold", success="true")
    for flag, task in ((None, "fold"), ("iron", "iron")):
        imported(bag, tmp_path / task, task=flag)
        assert (Dataset(tmp_path / task)[0].task, Dataset(tmp_path / task)[0].labels.success) == (task, True)


def test_the_action_can_be_the_next_state(tmp_path):
    bag = write_rosbag2(tmp_path / "bag", without(RIG, LEADER, 0, 9))
    done = run("import", bag, "--output", tmp_path / "out", "--task", "wipe", "--action", "next-state")
    assert done.returncode == 0 and "action will be the next state" in done.stdout and "No action" not in done.stdout
    [episode] = read_episodes(tmp_path / "out")
    assert np.array_equal(episode["action"][:-1], episode["observation.state"][1:])


def test_the_output_cannot_be_inside_a_recording(bags):
    with pytest.raises(InputError, match="is inside"):
        imported(bags, bags / "take_1" / "out")


def rebuilt(root, output, *flags, **options):
    (profile := output.with_suffix(".yaml")).write_text(
        changed(RIG.profile(), {"cameras.front.latency_s": 0.05}).model_dump_json(exclude_defaults=True)
    )
    done = run("rebuild", root, "--profile", profile, "--output", output, *flags, **options)
    assert done.returncode == 0, done.stderr
    return output


def test_a_rebuild_does_not_depend_on_the_workers(bags, root, tmp_path):
    imported(bags, root)
    one, two = (rebuilt(root, tmp_path / workers, "--workers", workers) for workers in "12")
    assert stored(one) == stored(two) and 47 < skew_ms(read_episodes(two)[0]) < 53
    assert not list(tmp_path.glob(".*"))


@pytest.mark.heavy
def test_slurm_gives_the_same_import_and_rebuild_and_lerobot_loads_them(bags, root, tmp_path):
    words = ["--task", "wipe 'it' $HOME", "--workers", "2"]
    assert run("import", bags, "--output", root, *words).returncode == 0
    rebuilt(root, tmp_path / "here")
    on_cluster = ["--slurm", "--cpus-per-task", "1", "--mem-per-cpu", "1G", "--time", "5"]
    with slurm.cluster() as cluster:
        env = os.environ | cluster.env
        done = run("import", "bags", "--output", "far away", *words, *on_cluster, env=env, cwd=tmp_path)
        assert "an array of 2" in done.stderr
        rebuilt(root, tmp_path / "there", "--workers", "2", *on_cluster, env=env)
        cluster.wait()
    for command, output in (("import", "far away"), ("rebuild", "there")):
        done_files = (tmp_path / f".{output}.{command}").glob("logs/*/*.done")
        assert sum(len(path.read_text().splitlines()) for path in done_files) == 3
    assert stored(tmp_path / "far away") == stored(root)
    assert stored(tmp_path / "there") == stored(tmp_path / "here")
    assert run_in("lerobot-0.7.1", "lerobot_load.py", root)[str(root)]["frames"] == 135
