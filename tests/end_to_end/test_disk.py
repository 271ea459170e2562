"""On a small filesystem that really fills."""

import json
import shutil
import subprocess
import sys
import time

import pytest

from tests.support.command import Recording, until
from tests.support.components import PROJECT
from tests.support.damage import assert_whole, begin, older_format_is_heavy, processes, reasons, stored
from tests.support.journals import batches, write_journal
from tests.support.small_disk import small_disk

pytestmark = pytest.mark.slow


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk", 48) as mounted:
        yield mounted


def begin_once_room_is_noticed(robot, recording):
    while True:
        count = len(recording.events)
        robot.press("c")

        def answer(count=count):
            return [e for e in recording.events[count:] if e["event"] == "started" or "Cannot start" in str(e)]

        if until(answer)[0]["event"] == "started":
            return recording.next("started")["take"]
        time.sleep(0.1)


@older_format_is_heavy
def test_a_filling_disk_warns_refuses_a_start_and_closes_the_open_take(robot, disk, tmp_path, version):
    disk.leave(11)
    with Recording(disk.root, robot.write_profile(tmp_path, format=version), prefix=disk.prefix) as recording:
        recording.next("ready")
        recording.next("warning", "The disk has room for")
        robot.press("c")
        recording.next("warning", "Cannot start a take: The disk")
        disk.free()
        closed = begin_once_room_is_noticed(robot, recording)
        time.sleep(0.4)
        disk.leave(8)
        recording.next("error", "set aside")
        recording.next("committed", take=closed, reason="disk_full")
        assert recording.stop() == 0
    assert_whole(stored(disk.seen)[closed][1])


@older_format_is_heavy
def test_a_disk_that_another_program_fills_at_once_loses_nothing_when_room_is_made(robot, disk, tmp_path, version):
    with Recording(disk.root, robot.write_profile(tmp_path, format=version), prefix=disk.prefix) as recording:
        recording.next("ready")
        recording.next("warning", " min of recording")  # minutes ahead, while takes still start
        closed = begin(robot, recording)
        time.sleep(1.5)
        disk.leave(0)
        seconds = recording.next("stopped", take=closed, reason="disk_full")["seconds"]
        time.sleep(1)
        disk.free()
        recording.next("committed", take=closed, reason="disk_full")
        later = begin_once_room_is_noticed(robot, recording)
        time.sleep(0.4)
        robot.press("c")
        recording.next("committed", take=later)
        assert recording.stop() == 0
    assert reasons(disk.seen) == {later: None, closed: "disk_full"}
    episode = stored(disk.seen)[closed][1]
    assert_whole(episode)
    assert abs(len(episode) - 30 * seconds) <= 2


def test_quitting_on_a_full_disk_leaves_the_journal_for_recover(robot, disk, tmp_path):
    with Recording(disk.root, robot.write_profile(tmp_path), prefix=disk.prefix) as recording:
        recording.next("ready")
        take = begin(robot, recording)
        time.sleep(1)
        disk.leave(0)
        recording.next("stopped", take=take)
        assert recording.stop() == 1 and not processes(recording)
        recording.next("error", "recorder recover")
    disk.free()
    with Recording(disk.root, None, arguments=["recover", disk.root], prefix=disk.prefix) as recovery:
        assert recovery.wait() == 0
    assert reasons(disk.seen) == {take: "recovered"}
    assert_whole(stored(disk.seen)[take][1])


@pytest.mark.parametrize("megabytes", [0, pytest.param(0.03, marks=pytest.mark.heavy)])
def test_a_builder_that_runs_out_of_room_waits_for_it(robot, root, disk, tmp_path, megabytes):
    journal, _ = write_journal(root, "ta", batches("ta", 10))
    shutil.copytree(root, disk.seen)
    disk.leave(megabytes)
    with Recording(disk.root, robot.write_profile(tmp_path), prefix=disk.prefix) as recording:
        recording.next("error", "The disk is full")
        assert (disk.seen / journal.relative_to(root)).exists()
        disk.free()
        recording.next("committed", take="ta", frames=10)
        recording.next("ready")
        assert recording.stop() == 0
    assert reasons(disk.seen) == {"ta": None}


@older_format_is_heavy
def test_the_python_writer_on_a_filling_disk(disk, version):
    command = [*disk.prefix, sys.executable, PROJECT / "tests/scripts/fill_disk.py", disk.root, version]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    said = json.loads(done.stdout)
    assert "low" not in said and " min of recording" in said["warning"]
    assert "before the next episode" in said["start"] and "set aside" in said["open"]
    assert "No space left" in said["sudden"] and "could not be saved" in said["close"]
    takes = [(record["length"], record.get("reason")) for record, _ in stored(disk.seen).values()]
    assert takes == [(5, None), (6, None), (8, None), (30, "disk_full")]
