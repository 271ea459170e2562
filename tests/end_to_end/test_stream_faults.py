"""What streams do in a real lab, done to a running recorder."""

import signal
import time

import cv2
import numpy as np
import pytest

from tests.support.command import Recording, until
from tests.support.pictures import has_true_colours, jpeg, numbered
from tests.support.reading import ledger, read_episodes, read_json
from tests.support.robot import TICKS_PER_ROW, Robot, assert_paired

pytestmark = pytest.mark.slow


def wait_ticks(robot, ticks):
    end = robot.tick() + ticks
    until(lambda: robot.tick() > end)


def test_a_late_stream_is_awaited_by_name_and_place(tmp_path, root, robot):
    robot.arm.silent = True
    with Recording(root, robot.write_profile(tmp_path)) as recording:
        assert robot.endpoints["arm"] in recording.next("info", "Waiting", stream="arm")["message"]
        robot.press("c")
        recording.next("warning", "Cannot start a take: Waiting for arm")
        assert not recording.all("ready", "started")
        robot.arm.silent = False
        recording.next("ready")


def test_giving_up_on_a_stream_names_it_and_leaves_no_folder(tmp_path, root, robot):
    robot.arm.silent, profile = True, robot.profile()
    profile["sources"]["arm"]["give_up_after_s"] = 2
    with Recording(root, robot.write_profile(tmp_path, profile)) as recording:
        recording.next("error", "Gave up after 2 s. Waiting for arm")
        assert recording.wait() == 1
    assert not root.exists()


def test_hiccups_and_bad_messages_keep_the_take_and_are_counted(tmp_path, root, robot):
    with Recording(root, robot.write_profile(tmp_path)) as recording:
        recording.next("ready")
        robot.press("c")
        recording.next("started")
        first = int(robot.tick()) // TICKS_PER_ROW + 12  # a picture's number

        def spoil_pictures(tick, message):
            number, good = tick // TICKS_PER_ROW - first, message["images"]["front"]
            scan = good.index(b"\xff\xda") + 20
            spoilt = {4: good[:scan] + good[-2:], 7: jpeg(numbered(0, (48, 32))), 10: good[:200]}
            return None if number in (0, 1) else message | {"images": {"front": spoilt.get(number, good)}}

        def spoil_state(tick, message):
            number = tick - first * TICKS_PER_ROW
            if 80 <= number < 87:
                return None
            return message | {"hand": {"grip": float("nan")}} if 58 <= number <= 62 else message

        robot.camera.edit, robot.arm.edit = spoil_pictures, spoil_state
        robot.arm.junk.extend([b"state\xc1"] * 300)
        until(lambda: robot.tick() > (first + 30) * TICKS_PER_ROW)
        robot.press("c")
        assert recording.next("committed")["verdict"] == "kept"
        recording.next("warning", "NaN")
        assert recording.stop() == 0 and len(recording.all("warning")) <= 6

    [episode], [record] = read_episodes(root), ledger(root)
    due = episode.shown()[0] + np.arange(len(episode))
    missing = np.isin(due - first, [0, 1, 4, 7, 10])
    assert np.array_equal(episode["capture.front.stale"], missing)
    assert np.array_equal(episode.shown(), np.maximum.accumulate(np.where(missing, 0, due)))
    assert np.array_equal(np.diff(episode["capture.front.time_ns"]) == 0, missing[1:])
    assert record["health"]["front"] == {"rejected": 3, "stale_rows": 5}
    assert record["health"]["arm"].items() >= {"rejected": 300, "lost": 7}.items()
    assert np.isnan(episode["action"][:, 2]).sum() == record["non_finite"]["action"] == 1
    assert read_json(root / "meta/stats.json")["action"]["mean"][2] == 0.25


def test_a_dead_or_frozen_stream_alerts_and_sets_the_take_aside(tmp_path, root, robot):
    with Recording(root, robot.write_profile(tmp_path)) as recording:
        recording.next("ready")
        moving = robot.encode
        for stream, fault in (("arm", "silent"), ("front", "frozen")):
            robot.press("c")
            recording.next("started")
            robot.arm.silent, robot.arm.restart = (fault == "silent",) * 2
            robot.encode = (lambda _: moving(0)) if fault == "frozen" else moving
            recording.next("error", fault, stream=stream)
            robot.press("c")
            recording.next("warning", "Not saved", stream=stream)
            robot.press("c")
            recording.next("warning", "Cannot start")
            robot.arm.silent, robot.encode = False, moving
            recording.next("info", "is back", stream=stream)
            assert recording.next("committed")["reason"] == "outage"
        robot.take(0.4)
        assert recording.next("committed")["verdict"] == "kept"
    assert_paired(read_episodes(root)[0])
    assert len(read_episodes(root / "discarded")) == 2


def test_pictures_that_will_not_decode_for_long_are_an_outage(tmp_path, root, robot):
    with Recording(root, robot.write_profile(tmp_path)) as recording:
        recording.next("ready")
        good = robot.encode
        robot.encode = lambda number: (data := good(number))[: data.index(b"\xff\xda") + 16] + b"%d\xff\xd9" % number
        robot.take(1.6)
        assert recording.next("committed")["reason"] == "outage"
    assert read_episodes(root / "discarded")[0]["capture.front.stale"][5:].all()


def test_optional_and_latched_streams_may_be_silent(tmp_path, root, robot):
    profile = robot.profile()
    profile["cameras"]["spare"] = {"source": "cams", "required": False, "size": [32, 16]}
    profile["sources"]["arm"]["latched"] = True
    with Recording(root, robot.write_profile(tmp_path, profile)) as recording:
        recording.next("ready")
        robot.arm.silent = True
        wait_ticks(robot, 60)
        robot.take(1.4)
        assert recording.next("committed")["verdict"] == "kept" and not recording.all("error")
    [episode] = read_episodes(root)
    assert episode["capture.spare.stale"].all() and not episode["capture.arm.stale"].any()
    assert len(set(episode["observation.state"][:, 0])) == 1 and episode["observation.state"][0, 0] > 0


STEPPING_SYSTEM_CLOCK = """
import os, time
real = time.time_ns
time.time_ns = lambda: real() - 7200 * 10**9 * os.path.exists({flag!r})
"""


def test_rows_stay_paired_when_either_clock_steps(tmp_path, root, robot):
    (tmp_path / "sitecustomize.py").write_text(STEPPING_SYSTEM_CLOCK.format(flag=str(tmp_path / "stepped")))
    robot.camera.late_ticks = 8
    with Recording(root, robot.write_profile(tmp_path), env={"PYTHONPATH": str(tmp_path)}) as recording:
        recording.next("ready")
        robot.press("c")
        step_at = robot.tick() + 60

        def stepped(tick, message):
            shift = -500 * (tick > step_at)
            stamps = message.get("timestamps")
            return message | (
                {"timestamps": {"front": stamps["front"] + shift}} if stamps else {"t": message["t"] + shift}
            )

        robot.camera.edit = robot.arm.edit = stepped
        recording.next("warning", "stepped by -", stream="arm")
        (tmp_path / "stepped").touch()
        recording.next("warning", "This computer's clock stepped by -7200")
        wait_ticks(robot, 60)
        robot.press("c")
        assert recording.next("committed")["verdict"] == "kept"
    [episode] = read_episodes(root)
    assert np.median(np.abs(episode["observation.state"][:, 0] - episode.shown() * TICKS_PER_ROW)[-10:]) <= 1
    for name in ("front", "arm"):
        gaps = np.diff(episode[f"capture.{name}.time_ns"])
        assert gaps.min() >= 0 and gaps.max() < 5e8 and ledger(root)[0]["health"][name]["clock_steps"] == 1


def test_odd_sizes_and_grey_and_422_jpegs(tmp_path, root, version):
    halved = (cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_422)
    kinds = {
        "front": lambda number: jpeg(numbered(number, (97, 65))),
        "grey": lambda number: jpeg(numbered(number)[..., 1].copy()),
        "usb": lambda number: jpeg(numbered(number), options=halved),
    }
    with Robot(cameras=tuple(kinds)) as robot:
        robot.camera.edit = lambda tick, message: (
            message | {"images": {name: make(tick // TICKS_PER_ROW) for name, make in kinds.items()}}
        )
        with Recording(root, robot.write_profile(tmp_path, format=version)) as recording:
            recording.next("ready")
            robot.take(0.4)
            recording.next("committed")
    [episode] = read_episodes(root)
    for camera in kinds:
        assert_paired(episode, camera)
    front, grey, usb = (episode.frames[f"observation.images.{camera}"][0] for camera in kinds)
    assert front.shape == (66, 98, 3) and has_true_colours(front) and has_true_colours(usb)
    assert grey[48, 48].tolist() == pytest.approx([120] * 3, abs=4)
    assert read_json(root / "meta/info.json")["features"]["observation.images.front"]["info"]["video.width"] == 98


def test_late_pictures_are_awaited_though_the_recorder_is_frozen_just_after_the_stop(tmp_path, root, robot):
    robot.camera.late_ticks = 20
    robot.camera.edit = lambda _, message: message | {"padding": bytes(100_000)}
    with Recording(root, robot.write_patient_profile(tmp_path)) as recording:
        recording.next("ready")
        robot.take(0.5)
        recording.next("stopped")
        recording.process.send_signal(signal.SIGSTOP)
        time.sleep(0.8)
        recording.process.send_signal(signal.SIGCONT)
        recording.next("committed")
    assert_paired(read_episodes(root)[0], late=robot.late)
