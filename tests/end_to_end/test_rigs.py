"""The built-in profiles for other projects' publishers."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from recorder.errors import InputError
from recorder.meta.profile.profile import built_in_profiles, load_profile
from recorder.meta.user_input import explained
from tests.support import upstream
from tests.support.command import run
from tests.support.components import run_in
from tests.support.pictures import has_true_colours, jpeg, number_on, numbered
from tests.support.reading import read_episodes
from tests.support.upstream import KeyedRecording, Playing


def first_frame(episode, camera):
    return episode.frames[f"observation.images.{camera}"][0]


@pytest.mark.slow
def test_lerobots_g1_state_and_image_server_with_its_empty_messages(root):
    with Playing(upstream.lerobot_image_server) as cams, Playing(upstream.lerobot_g1_state, 100) as state:
        places = "--host", "localhost", "--endpoint", f"cams={cams.port}", "--endpoint", f"lowstate=:{state.port}"
        with KeyedRecording(root, "lerobot_g1", *places) as recording:
            assert recording.take()["verdict"] == "kept"
    assert not [event for event in recording.all("warning") if "Skipped" in event["message"]]
    [episode] = read_episodes(root)
    assert set(np.diff(episode.shown("head_camera"))) == {1}
    assert has_true_colours(first_frame(episode, "head_camera"))
    state = episode["observation.state"]
    assert (state - state[:, :1] == np.arange(29) / 64).all()
    assert (episode["observation.velocity"] == -np.arange(29)).all()
    assert (episode["observation.effort"] == 2 * np.arange(29)).all()
    assert (episode["observation.imu"] == [1, 0, 0, 0, 1, 2, 3, 4, 5, 6]).all()


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.slow
def test_raw_arrays_keep_their_colours_and_a_pickled_one_is_refused(root, tmp_path):
    pickled = {b"nd": True, b"type": [["", "|O"]], b"kind": b"O", b"shape": [1]}
    pickled[b"data"] = pickle.dumps(Touches(tmp_path / "ran"))

    def compose(tick, stamp):
        return [*upstream.raw_arrays(tick, stamp), upstream.packb({"t": stamp, "front": pickled})]

    with (
        Playing(compose) as robot,
        KeyedRecording(root, "raw_arrays", "--endpoint", f"robot={robot.port}") as recording,
    ):
        assert recording.take()["verdict"] == "kept"
        recording.next("warning", "not of plain numbers")
    assert not (tmp_path / "ran").exists()
    [episode] = read_episodes(root)
    for camera in ("front", "wrist", "grey"):
        assert np.array_equal(episode.shown(camera), episode["observation.state"][:, 0])
    assert has_true_colours(first_frame(episode, "front")) and has_true_colours(first_frame(episode, "wrist"))
    assert np.ptp(first_frame(episode, "grey").astype(int), axis=2).max() <= 3


@pytest.mark.slow
@pytest.mark.parametrize("stalls", [pytest.param(False, marks=pytest.mark.heavy), True])
def test_teleimager_may_repeat_a_frame_but_a_stalled_camera_is_an_outage(root, stalls):
    stereo = [upstream.side_by_side(n, 2) for n in range(4)]
    with (
        Playing(lambda tick, _: [stereo[tick // 2 % 4]]) as head,
        Playing(lambda tick, _: upstream.bare_jpeg(tick // 3, 0)) as left,
        Playing(upstream.bare_jpeg) as right,
    ):
        ports = {"head_camera": head.port, "left_wrist_camera": left.port, "right_wrist_camera": right.port}
        with KeyedRecording(root, "teleimager", *(f"--endpoint={n}={p}" for n, p in ports.items())) as recording:
            if stalls:
                recording.next("ready")
                right.compose = lambda *_: upstream.bare_jpeg(0, 0)
                recording.next("error", stream="right_wrist")
                assert {event["stream"] for event in recording.all("error")} == {"right_wrist"}
                return
            assert recording.take(1.5)["verdict"] == "kept"
    [episode] = read_episodes(root)
    assert len(set(episode.shown("head_left"))) == 4
    assert np.array_equal(episode.shown("head_left") + 100, episode.shown("head_right"))
    assert has_true_colours(first_frame(episode, "left_wrist"))


@pytest.mark.heavy
def test_a_mosaic_is_cut_into_its_cameras(root):
    mosaics = [upstream.side_by_side(n, 4) for n in range(4)]
    with (
        Playing(lambda tick, _: [mosaics[tick % 4]]) as server,
        KeyedRecording(root, "mosaic", "--endpoint", f"cams={server.endpoint}") as recording,
    ):
        assert recording.take()["verdict"] == "kept"
    [episode] = read_episodes(root)
    for n, camera in enumerate(["head_left", "head_right", "left_wrist", "right_wrist"]):
        assert np.array_equal(episode.shown(camera), episode.shown("head_left") + 100 * n)
        assert first_frame(episode, camera).shape == (480, 640, 3) and has_true_colours(first_frame(episode, camera))


@pytest.mark.slow
def test_a_camera_is_cropped_then_rotated_then_resized(root, tmp_path):
    def compose(tick, _):
        tiles = [np.rot90(numbered(tick + 100 * turns, (96, 96)), turns) for turns in range(4)]
        return [jpeg(np.hstack(tiles))]

    sizes = [(96, 96), (48, 32), (192, 128), (76, 50)]
    cameras = {
        f"c{n}": {"source": "cams", "crop": [96 * n, 0, 96, 96], "rotate": turn, "resize": sizes[n]}
        for n, turn in enumerate([0, 90, 180, -90])
    }
    cameras["tall"] = {"source": "cams", "crop": [0, 0, 96, 64], "rotate": 90}
    with Playing(compose) as server:
        sources = {"cams": {"endpoint": server.endpoint, "protocol": "jpeg"}}
        (path := tmp_path / "rig.yaml").write_text(
            json.dumps({"name": "rig", "fps": 30, "sources": sources, "cameras": cameras})
        )
        with KeyedRecording(root, path) as recording:
            recording.take()
    [episode] = read_episodes(root)
    for n, size in enumerate(sizes):
        assert first_frame(episode, f"c{n}").shape[1::-1] == size and has_true_colours(first_frame(episode, f"c{n}"))
        assert np.array_equal(episode.shown(f"c{n}"), episode.shown("c0") + 100 * n)
    assert first_frame(episode, "tall").shape == (96, 64, 3)
    assert number_on(np.rot90(first_frame(episode, "tall"))) == episode.shown("c0")[0]


@pytest.mark.parametrize(
    ("host", "places", "cams", "lowstate"),
    [
        ("g1.local", {}, "tcp://g1.local:5555", "tcp://g1.local:6001"),
        ("[::1]", {"cams": "7000"}, "tcp://[::1]:7000", "tcp://[::1]:6001"),
        (None, {"cams": "eye", "lowstate": "g1:9"}, "tcp://eye:5555", "tcp://g1:9"),
        ("g1", {"cams": "ipc:///tmp/eye"}, "ipc:///tmp/eye", "tcp://g1:6001"),
    ],
)
def test_hosts_and_ports_are_overridden(host, places, cams, lowstate):
    assert [source.endpoint for source in load_profile("lerobot_g1").moved(host, places).sources.values()] == [
        cams,
        lowstate,
    ]


def test_the_topics_of_one_socket_move_together():
    sources = load_profile("g1_sonic").moved(places={"pose": "7000"}).sources
    assert [name for name in sources if sources[name].endpoint.endswith(":7000")] == [
        "pose",
        "planner",
        "manager_state",
    ]


@pytest.mark.parametrize("places", [{"cam": "1"}, {"cams": "70000"}, {"cams": ""}, {"cams": "a b"}, {"keys": "g1"}])
def test_a_wrong_override_is_refused(places):
    with pytest.raises(InputError, match=r"Did you mean|Write it like"), explained("The command line"):
        load_profile("lerobot_g1").moved(places=places)


def test_profiles_are_listed_and_printed(tmp_path):
    lines = run("profiles").stdout.splitlines()
    assert [line.split()[0] for line in lines] == list(built_in_profiles())
    assert all(line.endswith(".") and len(line) < 130 for line in lines)
    (copy := tmp_path / "rig.yaml").write_text(run("profiles", "Mosaic").stdout)
    assert load_profile(copy) == load_profile("mosaic")
    wrong = run("profiles", "teleimage")
    assert wrong.returncode == 1 and "Did you mean 'teleimager'" in wrong.stderr


@pytest.mark.heavy
def test_lerobots_own_image_server(tmp_path):
    result = run_in("lerobot-0.7.1", "lerobot_image_server.py", tmp_path, env={})
    assert "protocol lerobot-camera" in result["probe"] and "image 96x64" in result["probe"]
    assert result["empty_messages"] > 0
    for folder in ("built_in", "starter"):
        [episode] = read_episodes(tmp_path / folder)
        steps = np.diff(episode.shown("head_camera"))
        assert steps.min() >= 0 and steps.sum() > len(episode) / 3
        assert has_true_colours(first_frame(episode, "head_camera"))
