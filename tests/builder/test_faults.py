"""The builder dies, its encoder raises or is slow, or the disk stalls: capture goes on."""

import os
import signal
import time

import numpy as np
import pytest

from recorder.capture.journal_router import MAX_BACKLOG_BYTES
from tests.support.command import Recording, run, until
from tests.support.damage import (
    assert_whole,
    before_each_frame,
    begin,
    builder_of,
    injected,
    older_format_is_heavy,
    peak_bytes,
    processes,
    reasons,
    saved_take,
    stored,
)
from tests.support.journals import batches, write_journal
from tests.support.robot import FPS

pytestmark = pytest.mark.slow

MB = 2**20


def stalling_disk(flag):
    return f"""
        from recorder.capture import journal_router as router
        from recorder.journal.file import JournalFile
        def stalled(real):
            def call(*arguments):
                while os.path.exists({str(flag)!r}):
                    time.sleep(0.02)
                return real(*arguments)
            return call
        JournalFile.write, os.fsync = stalled(JournalFile.write), stalled(os.fsync)
        router.MAX_BACKLOG_BYTES = int(os.environ.get("BACKLOG", router.MAX_BACKLOG_BYTES))
    """


def pad_images(robot, size):
    padding = bytes(size)
    robot.camera.edit = lambda _, message: message | {"padding": padding}


@older_format_is_heavy
def test_a_killed_builder_is_restarted_and_the_take_is_whole(robot, root, tmp_path, version):
    with Recording(root, robot.write_profile(tmp_path, format=version)) as recording:
        recording.next("ready")
        take = begin(robot, recording)
        until(lambda: list(root.glob(".recorder/stage/*")), "the builder to begin")
        os.kill(builder_of(recording), signal.SIGKILL)
        recording.next("error", "builder stopped", take=take)
        time.sleep(0.3)
        robot.press("c")
        recording.next("committed", take=take, verdict="kept")
        assert recording.stop() == 3 and not processes(recording)
    assert_whole(stored(root)[take][1])


def test_a_builder_that_dies_just_after_a_commit_has_it_reported_once(root, tmp_path):
    write_journal(root, "ta", batches("ta", 5))
    dying = """
        from recorder.writers.workspace.plan import Plan
        Plan.commit = lambda self, real=Plan.commit: (real(self), os._exit(9))
    """
    with Recording(root, None, arguments=["recover", root], env=injected(tmp_path, builder=dying)) as recovery:
        assert recovery.wait() == 3
    assert [event["take"] for event in recovery.all("committed")] == ["ta"] and reasons(root) == {"ta": None}


def test_a_take_that_cannot_be_built_keeps_its_journal_and_blocks_no_other(robot, root, tmp_path):
    (flag := tmp_path / "broken").touch()
    broken = before_each_frame(f"assert not os.path.exists({str(flag)!r}), 'the encoder broke'")
    with Recording(root, robot.write_profile(tmp_path), env=injected(tmp_path, builder=broken)) as recording:
        recording.next("ready")
        unlucky = begin(robot, recording)
        recording.next("error", "the encoder broke", take=unlucky)  # while the take is still open
        robot.press("c")
        recording.next("error", "cannot be built", take=unlucky)
        flag.unlink()
        later = saved_take(robot, recording)
        recording.next("committed", take=later)
        assert recording.stop() == 1
        recording.next("error", "recorder recover")
    assert reasons(root) == {later: None}
    assert run("recover", root).returncode == 0
    assert reasons(root) == {later: None, unlucky: None}
    assert_whole(stored(root)[unlucky][1])


def test_a_slow_encoder_loses_nothing_and_holds_no_backlog_in_memory(robot, root, tmp_path):
    pad_images(robot, MB)
    slow = before_each_frame(f"time.sleep(0.2 * os.path.exists({str(tmp_path / 'slow')!r}))")
    with Recording(root, robot.write_profile(tmp_path), env=injected(tmp_path, builder=slow)) as recording:
        recording.next("ready")
        saved_take(robot, recording, 1)
        recording.next("committed")
        before = sum(map(peak_bytes, processes(recording)))
        (tmp_path / "slow").touch()
        take = saved_take(robot, recording, 5)
        assert len(recording.all("committed")) == 1
        (tmp_path / "slow").unlink()
        recording.next("committed", take=take)
        assert sum(map(peak_bytes, processes(recording))) - before < 75 * MB  # half of the take
        assert recording.stop() == 0
    assert_whole(stored(root)[take][1])


def test_a_stall_of_two_seconds_loses_nothing_and_keys_still_act(robot, root, tmp_path):
    stall = stalling_disk(flag := tmp_path / "stalled")
    with Recording(root, robot.write_profile(tmp_path), env=injected(tmp_path, stall, stall)) as recording:
        recording.next("ready")
        flag.touch()
        takes = [saved_take(robot, recording, 1), begin(robot, recording)]
        time.sleep(1)
        assert not recording.all("committed")
        flag.unlink()
        time.sleep(0.3)
        robot.press("c")
        recording.next("stopped", take=takes[1])
        assert recording.stop() == 0
    assert reasons(root) == dict.fromkeys(takes)
    for _, episode in stored(root).values():
        assert_whole(episode)
        assert len(episode) > 0.8 * FPS


@pytest.mark.parametrize("bound", [4 * MB, pytest.param(MAX_BACKLOG_BYTES, marks=pytest.mark.heavy)])
def test_past_the_bound_losses_are_counted_and_their_rows_marked(robot, root, tmp_path, bound):
    pad_images(robot, min(2 * MB, bound // 32))
    env = injected(tmp_path, stalling_disk(flag := tmp_path / "stalled")) | {"BACKLOG": str(bound)}
    with Recording(root, robot.write_profile(tmp_path), env=env) as recording:
        recording.next("ready")
        take, before = begin(robot, recording), peak_bytes(recording.process.pid)
        flag.touch()
        recording.next("warning", "being dropped")
        time.sleep(1.5)
        flag.unlink()
        until(lambda: sum(path.stat().st_size for path in root.glob(".recorder/journal/*")) > 1.2 * bound)
        robot.press("c")
        recording.next("committed", take=take, reason="outage")
        assert peak_bytes(recording.process.pid) - before < bound + 60 * MB
        assert recording.stop() == 0
    record, episode = stored(root)[take]
    shown, stale = episode.shown(), episode["capture.front.stale"].astype(bool)
    assert np.array_equal(stale, shown != shown[0] + np.arange(len(shown)))
    assert record["health"]["front"]["dropped"] == record["health"]["front"]["stale_rows"] == stale.sum() > FPS
    assert record["health"].get("arm", {}).get("dropped", 0) >= episode["capture.arm.stale"].sum()
