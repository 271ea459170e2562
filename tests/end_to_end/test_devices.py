"""Recording cameras and microphones, with stand-ins below their real libraries."""

import errno
import json
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import zmq

from recorder.meta.profile.profile import load_profile
from recorder.sim.simulator import Simulator
from recorder.sources.clocks import system_less_monotonic
from tests.support.command import Recording, run
from tests.support.depth import read_depth
from tests.support.devices import AlsaDevice, SoftwareRealSense, V4l2Devices, grey_level
from tests.support.reading import ledger, read_episodes
from tests.support.robot import Robot, bound

pytestmark = pytest.mark.slow

SOUND = {"observation.audio": {"dtype": "int16", "parts": {"mic": {"source": "mic", "field": "samples", "size": 1}}}}
SOUND["observation.audio"]["parts"]["mic"]["window"] = 4000


@contextmanager
def recording_of(root, env, sources, **more):
    """Gives the recording, and a function that presses `c`."""
    with zmq.Context() as context:
        keys, address = bound(context)
        profile = {"name": "desk", "fps": 30, "controls": {"zmq_keys": address}, **more}
        profile["sources"] = {name: {"endpoint": endpoint} for name, endpoint in sources.items()}
        (path := root.parent / "rig.yaml").write_text(json.dumps(profile))
        with keys, Recording(root, path, env=env) as recording:
            yield recording, lambda: keys.send_string("c")


def take(recording, press, meanwhile=lambda: time.sleep(1.5)):
    press()
    recording.next("started")
    meanwhile()
    press()
    return recording.next("committed")


def assert_shows_its_capture_times(episode, camera):
    seconds = (episode[f"capture.{camera}.time_ns"] - system_less_monotonic()) / 1e9
    numbers = np.round(seconds * 30).astype(int)
    assert np.abs(seconds - numbers / 30).max() < 0.002
    images = np.array(episode.frames[f"observation.images.{camera}"], int)
    assert np.abs(images[:, 60, 40, 1] - grey_level(numbers)).max() <= 3
    assert np.abs(images[:, 60, 120] - [255, 0, 0]).max() < 12


def test_cameras_and_a_microphone_are_recorded_at_their_capture_times_and_rebuilt(root, tmp_path):
    devices = V4l2Devices(tmp_path)
    sources = {"one": f"camera:{devices.plug(0, damaged=7)}", "mic": "audio:default"}
    sources["two"] = f"camera:{devices.plug(2, 'YUYV')}?size=160x120&fps=30"
    cameras = {"front": {"source": "two"}, "wrist": {"source": "one"}}
    with (
        AlsaDevice(tmp_path) as microphone,
        recording_of(root, devices.env | microphone.env, sources, cameras=cameras, features=SOUND) as (it, press),
    ):
        it.next("ready")
        assert take(it, press)["verdict"] == "kept" and it.stop() == 0
    [episode] = read_episodes(root)
    for camera in cameras:
        assert_shows_its_capture_times(episode, camera)
    assert 0 < episode["capture.wrist.stale"].sum() <= len(episode) // 30 + 1
    windows = episode["observation.audio"][:, :, 0].astype(np.int16)
    assert (np.diff(windows[10:]) == 1).all() and abs(np.median(np.diff(windows[:, -1])) - 16_000 / 30) < 10
    assert sum(path.stat().st_size for path in root.glob("raw/*")) < 200_000  # no images

    (printed := tmp_path / "printed.yaml").write_text(run("profiles", root).stdout)
    assert run("rebuild", root, "--profile", printed, "--output", tmp_path / "again").returncode == 0
    [again] = read_episodes(tmp_path / "again")
    assert np.array_equal(again["observation.audio"], episode["observation.audio"])


def test_the_manuals_profile_is_simulated(root, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/how-to/devices.md").read_text()
    (path := tmp_path / "desk.yaml").write_text(manual.partition("```yaml\n")[2].partition("```")[0])
    with Simulator(load_profile(path)) as simulator:
        moved = [f"--endpoint={name}={source.endpoint}" for name, source in simulator.profile.sources.items()]
        with Recording(root, path, *moved, "--reset-time=0", "--episode-time=1", "--num-episodes=1") as recording:
            assert recording.next("committed")["frames"] == 30 and recording.wait() == 0


def test_an_unplugged_camera_is_an_outage_and_is_found_again_under_another_number(root, tmp_path):
    devices, links = V4l2Devices(tmp_path), ["by-id/usb-Webcam_1"]
    sources = {"cam": f"camera:{devices.plug(0, links=links)}"}

    def replug():
        devices.unplug(0)
        it.next("warning", "it is not plugged in", stream="cam")
        it.next("error", "has gone silent", stream="front")
        devices.plug(0, size=(320, 240), model="Another", links=["by-id/usb-Another_1"])
        devices.plug(2, links=links, error=errno.EBUSY)
        it.next("warning", "another program", stream="cam")
        devices.plug(2, links=links)
        it.next("info", "is back", stream="front")

    with recording_of(root, devices.env, sources, cameras={"front": {"source": "cam"}}) as (it, press):
        it.next("ready")
        assert take(it, press, replug)["reason"] == "outage"
        assert take(it, press)["verdict"] == "kept" and it.stop() == 0
    assert len([event for event in it.all("warning") if event.get("stream") == "cam"]) == 2
    assert_shows_its_capture_times(*read_episodes(root), "front")


def test_a_microphone_that_stops_is_an_outage(root, tmp_path):
    def pause():
        microphone.is_silent = True
        it.next("error", "has gone silent", stream="mic")
        it.next("warning", "does not answer", stream="mic")
        microphone.is_silent = False
        it.next("info", "is back", stream="mic")

    with (
        AlsaDevice(tmp_path) as microphone,
        recording_of(root, microphone.env, {"mic": "audio:default"}, features=SOUND) as (it, press),
    ):
        it.next("ready")
        assert take(it, press, pause)["reason"] == "outage"
        assert take(it, press)["verdict"] == "kept" and it.stop() == 0


def test_a_realsense_gives_aligned_depth_in_its_own_unit_and_comes_back(root, tmp_path):
    camera = SoftwareRealSense(tmp_path)
    cameras = {
        "wrist": {"source": "rs", "calibration": {"field": "intrinsics"}},
        "wrist_depth": {"source": "rs", "depth": True},
    }
    with recording_of(root, camera.env, {"rs": "realsense:123456"}, cameras=cameras) as (it, press):
        it.next("ready")
        camera.plug.unlink()
        it.next("warning", "it is not plugged in", stream="rs")
        camera.plug.touch()
        it.next("info", "is back", stream="wrist_depth")
        assert take(it, press)["verdict"] == "kept" and it.stop() == 0
    [episode] = read_episodes(root, pictures=False)
    [calibration] = ledger(root)[0]["calibration"].values()
    assert calibration.items() >= {"fx": 300, "cx": 160, "cy": 120, "size": [320, 240]}.items()
    depth = np.squeeze(read_depth(root, key="observation.images.wrist_depth"))
    assert depth[:, 85, 125] == pytest.approx(200, abs=1) and depth[:, 75, 115] == pytest.approx(1000, abs=1)
    numbers = np.round(episode["capture.wrist_depth.time_ns"] / 1e9 * 30).astype(int) + 1
    assert depth[:, 120, 20] == pytest.approx(500 + numbers % 30 * 10, abs=1)


def test_a_stall_of_capture_loses_no_sample_of_a_device_or_of_a_publisher_beside_it(root, tmp_path):
    devices = V4l2Devices(tmp_path)
    with Robot() as robot:
        sources = {"arm": robot.profile()["sources"]["arm"], "cams": {"endpoint": f"camera:{devices.plug(0)}"}}
        with Recording(root, robot.write_profile(tmp_path, sources=sources), env=devices.env) as it:

            def stall():
                time.sleep(0.5)
                it.process.send_signal(signal.SIGSTOP)
                time.sleep(4)
                it.process.send_signal(signal.SIGCONT)
                time.sleep(1)

            it.next("ready")
            assert take(it, lambda: robot.press("c"), stall)["verdict"] == "kept" and it.stop() == 0
    [episode] = read_episodes(root)
    assert_shows_its_capture_times(episode, "front")
    assert not episode["capture.front.stale"].any() and not episode["capture.arm.stale"].any()
