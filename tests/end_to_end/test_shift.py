"""A whole shift, by each kind of control: every label must be found in the dataset."""

import os
import shutil
import stat
import time
import wave
from collections import defaultdict

import numpy as np
import pytest

import recorder
from tests.support.command import Recording, run, until
from tests.support.reading import read_episodes
from tests.support.robot import FPS, assert_paired
from tests.support.terminal import InTerminal

pytestmark = pytest.mark.slow

TASKS = ["stack the blocks", "把杯子放进盒子"]
FLAGS = ["--subtasks", "reach,grasp,place", "--target", "2"]
# Each key, and what the run's log says once it has acted. First a success with every label, then a failure at the
# second task, then verdicts undone both ways, once in mid-take.
START = ("c", "Recording take")
SHIFT = [START, ("m", "grasp"), ("i", "Intervening"), ("m", "place"), ("i", "Intervention over"), ("s", "saving it")]
SHIFT += [("2", "Task 2"), START, ("f", "(failure)")]
SHIFT += [
    START,
    ("x", "(operator)"),
    START,
    ("u", "last take is now kept"),
    ("c", "saving it"),
    ("u", "is now set aside"),
]
HELD_S = 1.0  # past the 0.7 s in which a terminal takes a key for one that is held


def work(root, press):
    """Returns the least and the most seconds that the intervention can have lasted.

    Each pause counts from when the recorder had acted, so a slow machine can only lengthen it.
    """
    [log] = until(lambda: list(root.glob(".logs/*.log")))
    times = defaultdict(list)  # of each key: when it was pressed, and when it had acted
    for key, words in SHIFT:
        if times[key]:
            time.sleep(max(0, times[key][-1] + HELD_S - time.monotonic()))
        before = log.read_bytes().count(said := words.encode())
        times[key].append(time.monotonic())
        press(key)
        until(lambda said=said, before=before: log.read_bytes().count(said) > before, f"{words!r} after {key}")
        times[key].append(time.monotonic())
        time.sleep(0.3)  # so that each span has rows
    open_pressed, opened, close_pressed, closed = times["i"]
    return close_pressed - opened, closed - open_pressed


def assert_shift_is_stored(root, robot, least_s, most_s):
    dataset = recorder.Dataset(root)
    assert [(e.task, e.reason, e.labels.success) for e in dataset.everything] == [
        (TASKS[0], None, True),
        (TASKS[1], None, None),
        (TASKS[1], "failure", False),
        (TASKS[1], "operator", None),
    ]
    reach, grasp, place = dataset[0].labels.subtasks
    [helped] = dataset[0].labels.interventions
    assert [span.name for span in (reach, grasp, place)] == ["reach", "grasp", "place"]
    assert 0 == reach.start < reach.end == grasp.start < helped.start < grasp.end == place.start < helped.end
    assert helped.end < place.end == len(dataset[0])
    assert least_s * FPS - 5 <= helped.end - helped.start <= most_s * FPS + 5
    for episode in read_episodes(root) + read_episodes(root / "discarded"):
        assert_paired(episode, late=robot.late)
    [log] = root.glob(".logs/*.log")
    assert "2 kept, 2 discarded (1 failure, 1 operator)" in log.read_text() and TASKS[1] in log.read_text()


def test_a_shift_on_the_terminal(tmp_path, root, robot):
    (tmp_path / "tasks.txt").write_text("\n".join(TASKS))
    flags = ["--profile", robot.write_patient_profile(tmp_path), "--tasks", tmp_path / "tasks.txt", *FLAGS]
    with InTerminal("record", root, *flags) as terminal:
        terminal.see("IDLE")
        terminal.see(f"0/2 {TASKS[0]}")
        intervention = work(root, lambda key: (terminal.type(key), terminal.text()))
        terminal.type("q")
        assert terminal.wait() == 0 and b"takes an hour" in terminal.output
    assert_shift_is_stored(root, robot, *intervention)
    with InTerminal("record", root, *flags) as terminal:
        terminal.see(f"1/2 {TASKS[0]}")  # across the resume


def test_a_shift_over_zeromq_and_its_labels_in_an_export_and_a_merge(tmp_path, root, robot):
    with Recording(root, robot.write_patient_profile(tmp_path), *FLAGS) as recording:
        recording.next("ready")
        intervention = work(root, lambda key: robot.press(f"prompt: {TASKS[1]}\n" if key == "2" else key))
        assert [recording.next("undone")["verdict"] for _ in range(2)] == ["kept", "discarded"]
        assert recording.stop() == 0
        assert recording.next("finished").items() >= {"kept": 2, "episodes": 2, "discarded": 2}.items()
    assert_shift_is_stored(root, robot, *intervention)

    assert run("export", root, "--output", tmp_path / "out", "--labels", "--include", "failure").returncode == 0
    assert run("merge", tmp_path / "out", "--output", tmp_path / "both", "--format", "v2.1").returncode == 0
    source, merged = recorder.Dataset(root), recorder.Dataset(tmp_path / "both")
    assert [e.labels for e in merged] == [e.labels for e in source.everything[:3]]
    [helped] = source[0].labels.interventions
    assert np.flatnonzero(merged[0]["intervention"]).tolist() == list(range(helped.start, helped.end))
    success, unmarked, failure = (episode["next.success"] for episode in merged)
    assert np.flatnonzero(success).tolist() == [len(success) - 1] and np.isnan(unmarked).all() and not failure.any()


def test_labels_and_an_undo_survive_a_crash(tmp_path, root, robot):
    with Recording(root, robot.write_profile(tmp_path), *FLAGS) as recording:
        recording.next("ready")
        recording.pause_builder()
        robot.take(0.4)
        for key in "ucmi":
            robot.press(key)
            time.sleep(0.3)
        until(lambda: any(b"intervention" in path.read_bytes() for path in root.glob(".recorder/journal/*.mcap")))
        time.sleep(0.5)
    assert run("recover", root).returncode == 0
    undone, recovered = recorder.Dataset(root).discarded
    assert (undone.reason, recovered.reason) == ("operator", "recovered")
    assert [span.name for span in recovered.labels.subtasks] == ["reach", "grasp"]
    assert recovered.labels.interventions[0].end == len(recovered)


def test_timed_mode_needs_no_key(tmp_path, root, robot):
    timing = ["--episode-time", "0.5", "--reset-time", "0.2", "--num-episodes", "2"]
    with Recording(root, robot.write_profile(tmp_path), *timing) as recording:
        assert recording.wait() == 0
    assert [abs(len(episode) - 15) <= 1 for episode in read_episodes(root)] == [True, True]


def test_send_drives_the_recorder_of_this_user(tmp_path_factory, tmp_path, root, robot):
    env = {"RECORDER_SOCKETS": str(tmp_path_factory.mktemp("s") / "sockets")}

    def send(*arguments):
        return run("send", *arguments, env=os.environ | env)

    assert "No recorder is running" in send("c").stderr
    with Recording(root, robot.write_profile(tmp_path, controls={}), env=env) as recording:
        recording.next("ready")
        assert stat.S_IMODE(os.stat(env["RECORDER_SOCKETS"]).st_mode) == 0o700  # noqa: PTH116
        assert send("prompt:--wipe it", "c").returncode == 0 and recording.next("started")["task"] == "--wipe it"
        assert "no key 'z'" in send("z").stderr and "There is one on" in send("c", "--dir", tmp_path).stderr
        assert send("s", "--dir", root).returncode == 0 and recording.next("committed")["verdict"] == "kept"
    assert "No recorder is running" in send("c").stderr  # it was killed
    os.chmod(env["RECORDER_SOCKETS"], 0o777)  # noqa: PTH101
    assert "open to other users" in send("c").stderr
    env["RECORDER_SOCKETS"] = str(tmp_path / ("long" * 30))
    assert "RECORDER_SOCKETS to another folder" in send("c").stderr


def speaking_through(folder, script):
    (folder / "bin").mkdir()
    (folder / "bin/espeak-ng").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "bin/espeak-ng").chmod(0o755)
    return {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}", "RECORDER_SPEAK": "1"}


@pytest.mark.heavy
def test_real_espeak_says_each_step_and_a_task_is_only_text(tmp_path, root, robot):
    espeak = shutil.which("espeak-ng")
    assert espeak, "install espeak-ng"
    env = speaking_through(
        tmp_path, f'cd {tmp_path}; tee -a said | {espeak} "$@" -w "$(wc -l < count).wav"; echo >> count'
    )
    (tmp_path / "count").touch()
    with Recording(root, robot.write_profile(tmp_path), env=env) as recording:
        recording.next("ready")
        robot.press("prompt:-w hacked [[h@loU]] $(touch hacked) tasse é")
        robot.take(0.4)
        robot.take(0.4, "x")
        robot.arm.silent = True
        until(lambda: (tmp_path / "said").exists() and "arm is silent" in (tmp_path / "said").read_text())
        assert recording.stop() == 0
    said = (tmp_path / "said").read_text().splitlines()
    steps = [
        "Ready",
        "Task: -w hacked   h@loU   $(touch hacked) tasse é",
        "Recording",
        "Saved",
        "Recording",
        "Discarded",
    ]
    assert [words for words in said if words in steps] == steps and not (tmp_path / "hacked").exists()
    for number in range(len(steps)):
        with wave.open(str(tmp_path / f"{number}.wav")) as sound:
            assert np.abs(np.frombuffer(sound.readframes(10**6), np.int16)).max() > 3000


def test_speech_that_hangs_holds_nothing_up(tmp_path, root, robot):
    with Recording(root, robot.write_profile(tmp_path), env=speaking_through(tmp_path, "exec sleep 600")) as recording:
        recording.next("ready")
        robot.take(0.4)
        recording.next("committed")
        assert recording.stop() == 0
    assert_paired(read_episodes(root)[0])


def test_where_speech_fails_the_bell_rings(tmp_path, root, robot):
    flags = ["--profile", robot.write_profile(tmp_path), "--task", "t"]
    with InTerminal("record", root, *flags, env=speaking_through(tmp_path, "exit 1")) as terminal:
        until(lambda: terminal.text() and b"\a" in terminal.output)
