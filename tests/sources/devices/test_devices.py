"""Settings, modes, stamps and the list of devices."""

import errno
import json
import os
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest

from recorder.errors import InputError, RecorderError
from recorder.meta.profile.profile import load_profile
from recorder.meta.profile.rig import Source
from recorder.sources.clocks import system_less_monotonic
from recorder.sources.devices import audio, base
from recorder.sources.devices.audio import Microphone, SampleClock
from recorder.sources.devices.base import DriverClock
from recorder.sources.devices.modes import VideoMode, choose_mode
from recorder.sources.protocols.devices import DeviceMessages
from recorder.sources.transports.connection import Connection
from tests.support.command import until
from tests.support.devices import METADATA, V4l2Devices, grey_level

MODES = [
    VideoMode("mjpeg", (1920, 1080), 30),
    VideoMode("mjpeg", (1280, 720), 60),
    VideoMode("mjpeg", (1280, 720), 29.97),
    VideoMode("yuyv", (1280, 720), 10),
    VideoMode("yuyv", (640, 480), 15),
]


@pytest.mark.parametrize(
    ("wanted", "chosen"),
    [({}, 2), ({"fps": 60}, 1), ({"fps": 30}, 2), ({"size": (1920, 1080)}, 0), ({"only": "yuyv"}, 4), ({"fps": 10}, 3)],
)
def test_a_full_rate_comes_before_the_usual_size(wanted, chosen):
    assert choose_mode(MODES, **wanted) == MODES[chosen]


def test_a_mode_that_is_not_offered_is_refused_with_those_that_are():
    with pytest.raises(RecorderError, match=r"no mode 1920x1080 at 60 fps\. .* mjpeg 1280x720 at 29\.97/60 fps"):
        choose_mode(MODES, (1920, 1080), 60)


@pytest.mark.parametrize(
    ("endpoint", "said"),
    [
        ("camera:", "names no device"),
        ("camera:0?size=big", "like 1280x720"),
        ("camera:0?fsp=30", "Did you mean 'fps'"),
        ("camera:0?fps=30&fps=60", "twice"),
        ("camera:0?format=h264", "cannot be 'h264'"),
        ("audio:default?channels=0", "channels: should be greater"),
    ],
)
def test_a_wrong_setting_stops_the_start(endpoint, said):
    with pytest.raises(InputError, match=said):
        Connection(Source(endpoint=endpoint), True, print)


@pytest.mark.parametrize(
    ("clock", "offset_s", "age_s"), [("monotonic", 0, 0.05), ("time", 0, 0.05), ("monotonic", 3, 0), ("time", -500, 0)]
)
def test_stamps_become_unix_time_or_else_arrival_times(monkeypatch, clock, offset_s, age_s):
    driver, ages = DriverClock(), []
    monkeypatch.setattr(base, "system_less_monotonic", lambda: (1.8e9 - 1000) * 1e9)
    for tick in range(60):
        monkeypatch.setattr(time, "monotonic", lambda tick=tick: 1000 + tick / 30)
        monkeypatch.setattr(time, "time", lambda tick=tick: 1.8e9 + tick / 30)
        stamp = getattr(time, clock)() + offset_s - 0.05 if tick else 0  # a first frame may have no stamp
        if dated := driver.unix_s(stamp):
            ages.append(time.time() - dated)
    assert len(ages) >= 28 and np.allclose(ages, age_s, atol=1e-5)


@pytest.mark.parametrize("drift", [-1e-4, 0, 1e-4])
def test_samples_are_dated_through_jitter_drift_and_a_loss(drift):
    random, clock = np.random.default_rng(0), SampleClock(16_000)
    truth = 100 + np.arange(6000) * 0.02 * (1 + drift)
    truth[3000:] += 0.5
    dated = np.array([clock.date(320, 0, moment + random.exponential(0.003)) for moment in truth])
    errors = np.abs(dated - truth)
    assert (np.diff(dated) > 0).all() and errors[20:3000].max() < 0.001 and errors[3020:].max() < 0.001


def test_a_burst_of_blocks_is_dated_in_order_and_never_in_the_future():
    clock, moments = SampleClock(16_000), 100 + np.arange(10) * 1e-4
    dated = [clock.date(320, 0, moment) for moment in moments]
    assert (np.diff(dated) > 0).all() and (dated <= moments).all()


@pytest.mark.slow
@pytest.mark.parametrize("code", ["MJPG", "YUYV", "UYVY", "NV12", "YU12", "RGB3", "BGR3", "GREY"])
def test_each_format_gives_true_colours(tmp_path, monkeypatch, code):
    devices, warnings = V4l2Devices(tmp_path), []
    monkeypatch.setenv("LD_PRELOAD", devices.env["LD_PRELOAD"])
    source = Source(endpoint=f"camera:{devices.plug(0, code)}")
    with closing(Connection(source, True, warnings.append)) as connection:
        [(frames, _)] = until(lambda: connection.receive(time.time_ns, 1), lambda: warnings)
    protocol = DeviceMessages(source)
    image, stamp_ns = protocol.image(protocol.unpack(frames), "image", None)
    level, rgb = grey_level(round((stamp_ns - system_less_monotonic()) * 30 / 1e9)), image.rgb().astype(int)
    assert image.measure() == (160, 120) and np.abs(rgb[:, :72] - level).max() <= 1
    assert np.abs(rgb[:, 88:] - [0 if code == "GREY" else 255, 0, 0]).max() <= 2


@pytest.mark.slow
def test_cameras_are_listed_by_paths_that_stay_theirs(tmp_path):
    devices = V4l2Devices(tmp_path)
    devices.plug(0, model="C920", links=["by-id/usb-C920_A1", "by-path/port-1"])
    devices.plug(1, model="C920", kind=METADATA)
    devices.plug(2, "YUYV", model="Twin", links=["by-path/port-2", "by-path/port-usbv2-2"])
    devices.plug(4, model="Twin", links=["by-id/usb-Twin", "by-path/port-3"], error=errno.EBUSY)
    devices.plug(6, "RG10", model="imx219")
    devices.plug(10, "YUYV", model="Intel(R) RealSense(TM) Depth Ca")
    script = f"""
import json, pathlib
from recorder.sources.devices import camera, v4l2
v4l2.DEVICES, v4l2.SYSFS = pathlib.Path({str(devices.folder)!r}), pathlib.Path({str(devices.sysfs)!r})
print(json.dumps([(each.endpoint, each.about, each.left_out) for each in camera.V4l2Camera.discover("camera:")]))
"""
    found = json.loads(subprocess.check_output([sys.executable, "-c", script], env=os.environ | devices.env))
    paths = ["v4l/by-id/usb-C920_A1", "v4l/by-path/port-2", "v4l/by-path/port-3", "video6"]
    assert [endpoint for endpoint, _, _ in found] == [f"camera:{devices.folder}/{path}" for path in paths]
    assert found[1][1].startswith("Twin, 160x120 yuyv at 30 fps")
    assert [bool(left_out) for _, _, left_out in found] == [False, False, False, True]


def test_only_a_microphone_that_was_plugged_in_for_itself_is_listened_to(tmp_path, monkeypatch):
    monkeypatch.setattr(audio, "CARDS", tmp_path)
    monkeypatch.setattr(audio, "SYSFS", tmp_path / "sound")
    (tmp_path / "pcm").write_text(
        "00-00: ALC295 Analog : ALC295 Analog : playback 1 : capture 1\n00-02: Alt : Alt : capture 1\n"
        "01-03: HDMI 0 : HDMI 0 : playback 1\n"
        "02-00: USB Audio : USB Audio : capture 1\n03-00: USB Audio : USB Audio : capture 1\n"
    )
    for number, name in enumerate(["PCH", "HDMI", "C920", "Mic"]):
        for folder in (f"card{number}", f"sound/card{number}", f"usb{number}/sound"):
            (tmp_path / folder).mkdir(parents=True)
        (tmp_path / f"card{number}/id").write_text(f"{name}\n")
        (tmp_path / f"sound/card{number}/device").symlink_to(tmp_path / f"usb{number}/sound")
        if number > 1:
            (tmp_path / f"card{number}/usbid").touch()
    (tmp_path / "usb2/video/video4linux").mkdir(parents=True)
    assert [(each.endpoint, each.left_out.partition(".")[0]) for each in Microphone.discover("audio:")] == [
        ("audio:plughw:CARD=PCH,DEV=0", "it is a built-in input"),
        ("audio:plughw:CARD=C920,DEV=0", "it is a camera's microphone"),
        ("audio:plughw:CARD=Mic,DEV=0", ""),
    ]


def test_a_host_called_camera_is_still_a_host():
    moved = [load_profile("mosaic").moved(places={"keys": place}) for place in ("camera:5555", "audio:7000")]
    assert [profile.controls.zmq_keys for profile in moved] == ["tcp://camera:5555", "tcp://audio:7000"]
