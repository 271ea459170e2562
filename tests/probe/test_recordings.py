"""`recorder probe` on files."""

from itertools import product

import foxglove
import pytest

from recorder.meta.profile.profile import Profile
from recorder.probe.recordings import probe_recording
from recorder.probe.starter_profile import StarterProfile
from recorder.sources.recordings.bags.mcap_storage import McapStorage
from recorder.sources.recordings.search import find_recordings
from tests.support.bags import JOINTS, WRITERS, BagRig, is_ros, write_ros2_mcap, write_rosbag2
from tests.support.command import run
from tests.support.pictures import has_true_colours

KINDS = [
    *product(WRITERS, ["jpeg"]),
    *product(["ros1.bag", "protobuf.mcap", "json.mcap"], ["png", "rgb8", "h264", "depth"]),
    ("ros1.bag", "compressedDepth"),
]


def guessed(path):
    return StarterProfile(probe_recording(find_recordings([path])[0]))


@pytest.mark.parametrize(("name", "images"), KINDS)
def test_every_format_gives_the_same_layout(tmp_path, name, images):
    rig = BagRig(seconds=0.6, images=images)
    starter = guessed(WRITERS[name](tmp_path / name, rig.messages()))
    profile = Profile.model_validate(starter.profile())
    parts = [(key, profile.sources[part.source].endpoint, n) for key, _, part in profile.parts() for n in part.names]
    scheme = "ros2" if is_ros(name) else "file"
    assert parts == [
        *(("observation.state", f"{scheme}:/joint_states", joint) for joint in JOINTS),
        *(("action", f"{scheme}:/leader/joint_states", joint) for joint in JOINTS),
    ]
    (camera,) = starter.cameras
    assert (profile.fps, starter.question, starter.notes) == (30, None, [])
    assert camera.timeline.stamps
    assert camera.probed.is_depth if "depth" in images.lower() else has_true_colours(camera.probed.latest.rgb())
    assert camera.name == "front" + "_depth" * camera.probed.is_depth


@pytest.mark.slow
def test_late_and_single_messages_are_found_without_reading_it_all(tmp_path, monkeypatch):
    calibration = {"width": 96, "height": 64, "k": [90, 0, 48, 0, 90, 32, 0, 0, 1]}
    rig = BagRig(seconds=30, extra=[(29, "/front/camera_info", "sensor_msgs/CameraInfo", calibration)])
    messages = rig.messages()
    first_image = next(message for message in messages if "image" in message.topic)
    late = {"/leader/joint_states": rig.ns(25), first_image.topic: rig.ns(2)}
    kept = [m for m in messages if m is first_image or m.log_ns > late.get(m.topic, 0)]
    path = write_ros2_mcap(tmp_path / "long.mcap", kept, chunk_size=30_000)
    read, original = set(), McapStorage.read
    monkeypatch.setattr(McapStorage, "read", lambda *given: read.add(given[1]) or original(*given))
    monkeypatch.setattr("recorder.probe.recordings._MOST_SPARE_BYTES", 2**21)
    profile = guessed(path).profile()
    assert (profile["fps"], set(profile["features"])) == (30, {"observation.state", "action"})
    assert profile["cameras"]["front"] == {
        "source": "front_source",
        "key": "data",
        "calibration": {"source": "front_camera_info"},
    }
    assert len(read) < len(McapStorage(path, print).chunks) / 2


def test_plain_json_is_dated_by_its_own_stamp_and_logs_are_left_out(tmp_path):
    context, kinds = foxglove.Context(), foxglove.messages
    robot = foxglove.Channel("robot", context=context)
    log = foxglove.channels.LogChannel("/log", context=context)
    with foxglove.open_mcap(tmp_path / "a.mcap", context=context):
        for n in range(90):
            now_ns = BagRig().ns(n / 30)
            robot.log({"timestamp": now_ns / 1e6, "qpos": [n / 30, 0, 1]}, log_time=now_ns + 10**6)
            log.log(kinds.Log(message="moving", line=n), log_time=now_ns)
    sources = guessed(tmp_path).profile()["sources"]
    assert list(sources.values()) == [{"endpoint": "file:/robot", "protocol": "mcap", "time_field": "timestamp"}]


@pytest.mark.slow
def test_the_command_passes_over_a_broken_recording_and_saves_a_profile(tmp_path):
    (tmp_path / "takes").mkdir()
    (tmp_path / "takes/a.mcap").touch()
    write_rosbag2(tmp_path / "takes/b", BagRig(seconds=1).messages())
    done = run("probe", "takes", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Reading takes/b, one of 2 recordings." in done.stdout
    assert "recorder import takes --output DIR --profile probe/rig.yaml" in done.stdout
    assert sorted(path.name for path in (tmp_path / "probe").iterdir()) == ["front.png", "rig.yaml"]
    assert "takes/c.mcap does not exist" in run("probe", "takes/c.mcap", cwd=tmp_path).stderr
