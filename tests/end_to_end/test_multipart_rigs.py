"""Multipart publishers and video cameras, over real sockets, and through LeRobot."""

import json
import pickle
import threading
import time

import cv2
import numpy as np
import pytest

from recorder import Dataset
from recorder.builder.rebuild.run import rebuild
from recorder.meta.profile.profile import Profile, load_profile
from recorder.sim.simulator import Simulator
from tests.support.command import run, until
from tests.support.components import run_in
from tests.support.pictures import has_true_colours, jpeg, number_on, numbered
from tests.support.scripted import ScriptedRig, Sender, changed, shown
from tests.support.upstream import KeyedRecording, Playing, packb
from tests.support.video import FRAMES, Video, untouched, without_sets

pytestmark = pytest.mark.slow

H264, HEVC = Video(), Video("hevc")


def as_json(**header):
    return json.dumps(header).encode()


def imagezmq(tick, _):
    """`send_image` and `send_jpg` of imagezmq 1.2.0, on one socket."""
    bgr = np.ascontiguousarray(numbered(tick)[..., ::-1])
    array = [as_json(msg="left", dtype="uint8", shape=bgr.shape), bgr.tobytes()]
    return [array, [as_json(msg="right"), jpeg(numbered(tick))]]


def send_array(tick, stamp):
    return [[b"arm", as_json(dtype="float64", shape=[3], t=stamp), np.array([tick, 1.0, np.sin(tick)]).tobytes()]]


def video_camera(video):
    return lambda tick, stamp: [[b"head", packb({"t": stamp, "seq": tick}), video.packets[tick % FRAMES][1]]]


def probed(folder, *publishers):
    done = run("probe", *(each.endpoint for each in publishers), "--seconds", 2.5, "--out", folder)
    assert done.returncode == 0, done.stdout
    return done.stdout, folder / "rig.yaml"


def test_a_probed_rig_of_multipart_and_video_cameras_is_recorded(root, tmp_path):
    with (
        Playing(video_camera(H264)) as head,
        Playing(lambda tick, _: [HEVC.packets[tick % FRAMES][1]]) as bare,
        Playing(imagezmq) as sides,
        Playing(send_array, 120) as arm,
    ):
        said, profile = probed(tmp_path / "probe", head, bare, sides, arm)
        with KeyedRecording(root, profile) as recording:
            assert recording.take(1.5)["verdict"] == "kept"
    assert "H.264" in said and "HEVC" in said
    snapshots = [cv2.imread(str(path))[..., ::-1] for path in tmp_path.glob("probe/*.png")]
    assert len(snapshots) == 4 and all(map(has_true_colours, snapshots))
    episode = Dataset(root)[0]
    assert len(episode.dataset.cameras) == 4 and episode["observation.state"].shape[1] == 3
    for camera in episode.dataset.cameras:
        frames = list(episode.frames(camera))
        assert all(map(has_true_colours, frames)) and len(set(map(number_on, frames))) > 15
    assert sum(untouched(episode, H264, shown(episode, "head"), "head")) > 15

    swapped = changed(load_profile(profile), {"cameras.left.colors": "rgb"})
    rebuild(Dataset(root), swapped, tmp_path / "again")
    assert has_true_colours(Dataset(tmp_path / "again")[0].frame("left", 0)[..., ::-1])


def test_a_take_is_recovered_from_parameter_sets_and_a_keyframe_before_its_start(root, tmp_path):
    video, to_send = Video(interval=30), threading.Event()

    def compose(tick, stamp):
        data = video.packets[tick % FRAMES][1]
        if tick % 30 or not to_send.is_set():
            return [[as_json(t=stamp), without_sets(data, "h264")]]
        to_send.clear()
        return [[as_json(t=stamp), data]]

    with Playing(compose) as head:
        source = {"endpoint": head.endpoint, "protocol": "multipart", "time_field": "t", "outage_after_s": 60}
        state = {"parts": {"time": {"source": "cam", "field": "t", "size": 1}}, "dtype": "float64"}
        settings = {"sources": {"cam": source}, "cameras": {"front": {"source": "cam"}}, "raw": "none"}
        settings |= {"name": "rig", "fps": 30, "features": {"observation.state": state}}
        (profile := tmp_path / "rig.yaml").write_text(json.dumps(settings))
        with KeyedRecording(root, profile) as recording:
            recording.next("info", "parameter sets")
            to_send.set()
            until(lambda: recording.all("ready"))
            time.sleep(2.2)
            recording.start()
            time.sleep(1.5)
    assert run("recover", root).returncode == 0
    [episode] = Dataset(root).everything
    numbers = shown(episode)
    assert episode.reason == "recovered" and len(numbers) > 20 and set(np.diff(numbers) % FRAMES) == {1}
    assert all(
        np.abs(episode.frame("front", row) - video.pictures[n].astype(int)).mean() < 3 for row, n in enumerate(numbers)
    )


def test_a_recorder_that_gets_pickles_gives_the_line_to_use(root, tmp_path):
    with Playing(lambda tick, _: [pickle.dumps({"q": np.zeros(2)})]) as arm:
        state = {"parts": {"arm": {"source": "arm", "field": "q", "size": 2}}}
        settings = {"name": "rig", "fps": 30, "features": {"observation.state": state}}
        settings["sources"] = {"arm": {"endpoint": arm.endpoint, "protocol": "msgpack"}}
        (profile := tmp_path / "rig.yaml").write_text(json.dumps(settings))
        with KeyedRecording(root, profile) as recording:
            recording.next("warning", "`socket.send(msgpack.packb(obj, default=msgpack_numpy.encode))`")


def test_the_simulator_sends_multipart_sources(root, tmp_path):
    source = {"endpoint": "tcp://127.0.0.1:1", "protocol": "multipart", "time_field": "t"}
    small = {"source": "cams", "size": [96, 64]}
    profile = Profile(
        name="rig",
        fps=30,
        sources={"cams": source | {"topic": "cams"}, "arm": source | {"topic": "arm"}},
        cameras={"left": small, "right": small, "range": small | {"key": "payload_2", "depth": True}},
        features={"observation.state": {"parts": {"arm": {"source": "arm", "field": "payload", "size": 6}}}},
    )
    with Simulator(profile, free_ports=True) as simulator:
        (path := tmp_path / "rig.yaml").write_text(simulator.profile.model_dump_json(exclude_defaults=True))
        with KeyedRecording(root, path) as recording:
            assert recording.take()["verdict"] == "kept"
    assert len(Dataset(root).cameras) == 3 and Dataset(root)[0]["observation.state"].any()


@pytest.mark.heavy
@pytest.mark.parametrize(("version", "lerobot"), [("v3.0", "lerobot-0.7.1"), ("v2.1", "lerobot-0.3.3")])
def test_lerobot_reads_each_frame_of_stored_packets(tmp_path, version, lerobot):
    """Each dataset has a take with a skip and a loss, and a take that was encoded again as a whole."""
    expected = {}
    for video in (H264, HEVC, Video(colours=(1, 1))):
        root = tmp_path / str(len(expected))
        for camera in (video.camera(30.7, lost=[140]), Video(video.codec, 250).camera(), video.camera()):
            ScriptedRig({"front": camera, "arm": Sender(120)}, {"format": version}).record(root)
        expected[str(root)] = np.stack([frame for episode in Dataset(root) for frame in episode.frames("front")])
    for root, reads in run_in(lerobot, "lerobot_pixels.py", *expected).items():
        assert {"pyav", "torchcodec"} <= reads.keys()
        for way, path in reads.items():
            read = np.load(path).astype(int)
            assert list(map(number_on, read)) == list(map(number_on, expected[root])), (root, way)
            limit = 3 if way == "pyav" and root.endswith("2") else 1.5  # av 15 reads BT.709 as BT.601
            assert np.abs(read - expected[root]).mean(axis=(1, 2, 3)).max() < limit, (root, way)
