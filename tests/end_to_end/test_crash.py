"""Real kills and power cuts of `recorder record`, and its locks."""

import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from recorder import DatasetWriter
from recorder.errors import BusyError
from tests.support.command import TASK, Recording, run, until
from tests.support.components import run_in
from tests.support.damage import (
    assert_whole,
    before_each_frame,
    begin,
    builder_of,
    injected,
    older_format_is_heavy,
    processes,
    reasons,
    saved_take,
    stored,
    zero,
)
from tests.support.reading import read_episodes
from tests.support.robot import TICK_S

pytestmark = pytest.mark.slow

FEATURES = {"observation.state": {"dtype": "float32", "shape": (2,)}}
# In place of the real call, which a busy disk makes slow through no fault of ours.
NOTE_SYNCS = """
    def fsync(descriptor):
        path, size = os.readlink(f"/proc/self/fd/{descriptor}"), os.fstat(descriptor).st_size
        names = os.listdir(path) if os.path.isdir(path) else []
        with open(os.environ["SYNCS"], "a") as log:
            log.write(f"{os.path.basename(path)} {size}\\n" + "".join(f"{name} 0\\n" for name in names))
    os.fsync = fsync
"""
STUCK_ENCODER = before_each_frame("time.sleep(600)")


def last_tick(episode):
    return episode["observation.state"][-1, 0]


@older_format_is_heavy
def test_after_a_kill_of_everything_the_same_command_carries_on(robot, root, tmp_path, version):
    profile = robot.write_profile(tmp_path, format=version)
    hold = before_each_frame(f"while os.path.exists({str(tmp_path / 'hold')!r}): time.sleep(0.05)")
    with Recording(root, profile, env=injected(tmp_path, builder=hold)) as first:
        first.next("ready")
        committed = saved_take(robot, first)
        first.next("committed")
        (tmp_path / "hold").touch()
        saved, cut = saved_take(robot, first), begin(robot, first)
        time.sleep(1.2)
        killed_at = robot.tick()
    assert len(read_episodes(root)) == 1
    with Recording(root, profile) as second:
        assert second.next("ready")["episodes"] == 2
        assert [event["take"] for event in second.all("committed")] == [saved, cut]
        later = saved_take(robot, second)
        assert second.stop() == 0
    assert reasons(root) == {committed: None, saved: None, later: None, cut: "recovered"}
    takes = stored(root)
    for _, episode in takes.values():
        assert_whole(episode)
    assert (killed_at - last_tick(takes[cut][1])) * TICK_S <= 0.5
    assert not (root / ".recorder").exists() and not processes(first) and not processes(second)


def test_a_builder_whose_recorder_is_killed_finishes_and_leaves_and_the_next_waits(robot, root, tmp_path):
    (flag := tmp_path / "hold").touch()
    hold = before_each_frame(f"while os.path.exists({str(flag)!r}): time.sleep(0.05)")
    profile = robot.write_profile(tmp_path)
    with Recording(root, profile, env=injected(tmp_path, builder=hold)) as first:
        first.next("ready")
        saved, cut = saved_take(robot, first), begin(robot, first)
        time.sleep(1)
        first.process.kill()
        first.process.wait()
        with Recording(root, profile) as second:
            second.next("info", "Waiting for the last run")
            flag.unlink()
            assert second.next("ready")["episodes"] == 1
            until(lambda: not processes(first), "the first builder to leave")
            assert second.stop() == 0
    assert reasons(root) == {saved: None, cut: "recovered"}


@pytest.mark.parametrize(("version", "zero_filled"), [("v3.0", True), ("v2.1", False)])
def test_a_power_cut_costs_at_most_a_second_of_the_open_take(robot, root, tmp_path, version, zero_filled):
    syncs = tmp_path / "syncs"
    env = injected(tmp_path, NOTE_SYNCS, STUCK_ENCODER) | {"SYNCS": str(syncs)}
    with Recording(root, robot.write_profile(tmp_path, format=version), env=env) as recording:
        recording.next("ready")
        saved, cut = saved_take(robot, recording), begin(robot, recording)
        time.sleep(1.7)
        count = syncs.read_text().count(cut)
        until(lambda: syncs.read_text().count(cut) > count)
        time.sleep(0.2)
        cut_at = robot.tick()
    synced = [line.rpartition(" ")[::2] for line in syncs.read_text().splitlines()]
    for path in (root / ".recorder").rglob("*"):
        sizes = [int(size) for name, size in synced if name == path.name]
        assert path.suffix != ".mcap" or 0 in sizes, "its name was never synced"
        if path.is_file() and zero_filled:
            zero(path, max(sizes, default=0), path.stat().st_size)
        elif path.is_file():
            os.truncate(path, max(sizes, default=0))
    assert run("recover", root).returncode == 0
    assert reasons(root) == {saved: None, cut: "recovered"} and not (root / ".recorder").exists()
    takes = stored(root)
    assert_whole(takes[saved][1])
    assert_whole(takes[cut][1])
    assert (cut_at - last_tick(takes[cut][1])) * TICK_S <= 1


def test_a_second_writer_of_any_kind_is_refused_naming_the_first(robot, root, tmp_path):
    profile = robot.write_profile(tmp_path)
    record = ["record", root, "--profile", profile, "--task", TASK]
    with Recording(root, profile) as first:
        first.next("ready")
        take = saved_take(robot, first)
        first.next("committed")
        name = f"`recorder record`, process {first.process.pid} "
        for command in (record, [*record, "--overwrite"], ["recover", root]):
            refused = run(*command)
            assert refused.returncode == 1 and name in refused.stderr
        with pytest.raises(BusyError, match=name):
            DatasetWriter.create(root, 30, FEATURES, TASK)
        later = saved_take(robot, first)
        assert first.stop() == 0
    assert reasons(root) == {take: None, later: None}


def test_a_python_writer_keeps_out_another_until_it_closes(root):
    with DatasetWriter.create(root, 30, FEATURES, TASK) as writer:
        with pytest.raises(BusyError, match=f"process {os.getpid()} "):
            DatasetWriter.create(root, 30, FEATURES, TASK)
        assert f"process {os.getpid()} " in run("recover", root).stderr
        writer.add_frame({"observation.state": np.float32([1, 2])})
        writer.save_episode()
    DatasetWriter.create(root, 30, FEATURES, TASK).close()
    assert len(read_episodes(root)) == 1


@older_format_is_heavy
def test_a_killed_python_writer_keeps_each_save_and_no_lock(root, version):
    program = f"""if True:
        import os, numpy, recorder
        writer = recorder.DatasetWriter.create({str(root)!r}, 30, {FEATURES}, "stack", format={version!r})
        writer.add_frame({{"observation.state": numpy.float32([1, 2])}})
        writer.save_episode()
        writer.add_frame({{"observation.state": numpy.float32([3, 4])}})
        os.kill(os.getpid(), 9)
    """
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL
    with DatasetWriter.create(root, 30, FEATURES, TASK) as writer:
        writer.add_frame({"observation.state": np.float32([5, 6])})
        writer.save_episode()
    assert [last_tick(episode) for episode in read_episodes(root)] == [1, 5] and not (root / ".recorder").exists()


def test_recover_leaves_a_folder_that_is_no_dataset_alone(root):
    done = run("recover", root)
    assert done.returncode == 1 and str(root) in done.stderr and not root.exists()


@pytest.mark.heavy
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("version", "reader", "kills"),
    [
        ("v3.0", "lerobot-0.7.1", 12),
        ("v2.1", "lerobot-0.3.3", 6),
        pytest.param("v3.0", "lerobot-0.7.1", 50, marks=pytest.mark.exhaustive),
    ],
)
def test_lerobot_loads_a_dataset_after_random_kills(robot, root, tmp_path, version, reader, kills):
    dice, saved = random.Random(kills), []
    profile = robot.write_profile(tmp_path, format=version)
    for _ in range(kills):
        victim, moment = dice.choice(["all", "all", "capture", "builder"]), dice.random()
        with Recording(root, profile) as recording:
            if dice.random() < 0.2:  # while it starts, or recovers
                until(lambda: builder_of(recording))
                time.sleep(moment)
            else:
                recording.next("ready")
                take = saved_take(robot, recording, 0.3)
                (journal,) = [*root.glob(f".recorder/journal/*{take}.mcap")] or [None]
                until(lambda: journal is None or has_verdict(journal))  # noqa: B023
                saved.append(take)
                robot.press("c")
                time.sleep(0.7 * moment**3)  # mostly during the commit
            if victim == "capture":
                recording.process.kill()
                until(lambda: not processes(recording), "the builder to leave")
            elif victim == "builder":
                os.kill(builder_of(recording), signal.SIGKILL)
                recording.next("error", "builder stopped")
    assert run("recover", root).returncode == 0 and not (root / ".recorder").exists()
    takes = stored(root)
    assert [take for take, (record, _) in takes.items() if "reason" not in record] == saved
    assert {record.get("reason") for record, _ in takes.values()} <= {None, "recovered"}
    ticks = [tick for take in saved for tick in takes[take][1]["observation.state"][:, 0]]
    assert run_in(reader, "load_after_kills.py", root) == {"episodes": len(saved), "ticks": ticks}


def has_verdict(journal):
    """A save counts from the moment that it reaches the journal, a millisecond or so after the key."""
    try:
        return b'"verdict"' in journal.read_bytes()
    except FileNotFoundError:
        return True
