import base64
import json
import pickle
import re
import socket
from contextlib import ExitStack

import cv2
import numpy as np
import pytest
import zmq

from recorder.meta.profile.profile import load_profile
from recorder.probe.endpoints import ProbedEndpoint
from recorder.probe.files import save_profile, save_snapshots
from recorder.probe.listen import listen
from recorder.probe.report import layout_report, report
from recorder.probe.starter_profile import StarterProfile
from recorder.sources.discovery import FoundSource
from tests.sources.test_publisher import publishing
from tests.support import upstream
from tests.support.command import run, until
from tests.support.pictures import has_true_colours, jpeg, numbered
from tests.support.reading import read_episodes
from tests.support.robot import bound
from tests.support.sonic import packed
from tests.support.upstream import KeyedRecording, Playing, packb


def prefixed_topics(tick, stamp):
    state = {"header": {"stamp": stamp, "seq": tick}, "q": [tick, 1], "q_target": [2, 3], "obs": {"elbow.pos": 4}}
    messages = [b"state" + packb(state | ({"rare": 1} if tick % 2 else {})), b"state_debug" + packb({"load": 0.5})]
    return messages + ([b"config" + packb({"gain": 7})] if tick % 20 == 0 else [])


def framed_topics(tick, stamp):
    return [
        [b"/arm/joints", json.dumps({"time_ns": int(stamp * 1e9), "q": [tick]}).encode()],
        [b"eye", jpeg(numbered(tick))],
    ]


def sonic(tick, stamp):
    pose = {"smpl_pose": ("f32", np.zeros((5, 21, 3))), "timestamp_realtime": ("f64", stamp)}
    return [packed("pose", 3, pose), packed("manager_state", 3, {"stream_mode": ("i32", 1)})]


def depth(tick, stamp):
    millimetres = np.full((64, 96), 1000 + tick, np.uint16)
    png = base64.b64encode(cv2.imencode(".png", millimetres)[1]).decode()
    return [packb({"t": stamp, "near": millimetres, "far": png})]


RIGS = {  # what is sent; its protocols; the cameras, and the lengths of the vectors, that are recorded
    "gr00t": (upstream.gr00t_cameras, {"gr00t-camera"}, {"ego_view", "left_wrist"}, {}),
    "lerobot": (upstream.lerobot_image_server, {"lerobot-camera"}, {"head_camera"}, {}),
    "g1": (
        upstream.lerobot_g1_state,
        {"json"},
        set(),
        {"observation.state": 35, "observation.velocity": 35, "observation.effort": 35, "observation.imu": 13}
        | {"observation.settings": 1, "observation.diagnostics": 36},
    ),
    "jpeg": (upstream.bare_jpeg, {"jpeg"}, {"camera_rig"}, {}),
    "xr": (upstream.xr_test_mode, {"jpeg"}, {"camera_rig"}, {}),
    "still": (lambda *_: upstream.bare_jpeg(0, 0), {"jpeg"}, {"camera_rig"}, {}),
    "raw": (upstream.raw_arrays, {"msgpack"}, {"front", "wrist", "grey"}, {"observation.state": 6, "action": 6}),
    "depth": (depth, {"msgpack"}, {"near", "far"}, {}),
    "prefixed": (
        prefixed_topics,
        {"msgpack"},
        set(),
        {"observation.state": 3, "action": 2, "observation.effort": 1, "observation.settings": 1},
    ),
    "framed": (framed_topics, {"json", "jpeg"}, {"eye"}, {"observation.state": 1}),
    "sonic": (sonic, {"sonic-packed"}, set(), {"observation.pose_smpl": 315, "observation.settings": 1}),
}


def heard_from(compose, clock_offset_s=0):
    """With no socket. Every other message is 4 ms late."""
    heard = ProbedEndpoint(FoundSource("ipc://rig"))
    for tick in range(41):
        for message in compose(tick, 1e9 + tick / 30 + clock_offset_s):
            heard.add(message if isinstance(message, list) else [message], 1e9 + tick / 30 + tick % 2 * 0.004)
    return heard


def starter_of(folder, *heard):
    return load_profile(save_profile(StarterProfile(heard).profile(), folder))


@pytest.mark.parametrize("rig", RIGS)
def test_each_protocol_is_recognised(rig, tmp_path):
    compose, protocols, cameras, vectors = RIGS[rig]
    profile = starter_of(tmp_path, heard_from(compose))
    assert {source.protocol for source in profile.sources.values()} == protocols
    assert (set(profile.cameras), profile.fps) == (cameras, 30)
    assert {key: vector.width for key, vector in profile.features.items()} == vectors


def test_the_report_has_the_figures(tmp_path):
    heard = heard_from(prefixed_topics, clock_offset_s=-7200)
    text = "\n".join(report(heard))
    assert "topic 'state': protocol msgpack, 30.0 Hz, jitter 4.0 ms, clock offset -7200.000 s" in text
    layout = "\n".join(layout_report(StarterProfile([heard])))
    assert re.search(r"2 +state q_target", layout) and "Only 20 of 41 messages have it: rare (state)" in layout
    sources = starter_of(tmp_path, heard).sources
    assert (sources["state"].time_field, sources["state"].counter_field) == ("header.stamp", "header.seq")
    assert sources["config"].latched
    text = "\n".join(report(heard_from(upstream.lerobot_image_server, clock_offset_s=3)))
    assert "clock offset +3.000 s" in text and "head_camera  image 96x64, JPEG, 30.0 Hz" in text


def test_an_odd_message_does_not_hide_the_usual_ones(tmp_path):
    heard = heard_from(lambda tick, stamp: [packb({"t": stamp, "q": [1, 2]} if tick % 10 else {"hello": 1})])
    profile = starter_of(tmp_path, heard)
    assert [part.field for _, _, part in profile.parts()] == ["q"] and profile.sources["state"].time_field == "t"


def probe_and_record(endpoints, folder, seconds):
    done = run("probe", *endpoints, "--seconds", seconds, "--out", folder / "probe")
    assert done.returncode == 0, done.stdout
    with KeyedRecording(folder / "set", folder / "probe/rig.yaml") as recording:
        assert recording.take(1.2)["verdict"] == "kept"
    assert not [event for event in recording.all("warning") if "Skipped" in event["message"]]
    return read_episodes(folder / "set", pictures=False)[0]


@pytest.mark.heavy
@pytest.mark.parametrize("rig", RIGS)
def test_the_starter_profile_of_each_protocol_records_as_it_is(rig, tmp_path):
    compose, _, cameras, vectors = RIGS[rig]
    with Playing(compose, clock_offset_s=3600) as publisher:
        episode = probe_and_record([publisher.endpoint], tmp_path, 2)
    assert {key: episode[key][0].size for key in vectors} == vectors
    assert len(list(tmp_path.glob("set/videos/*"))) == len(list(tmp_path.glob("probe/*.png"))) == len(cameras)


@pytest.mark.slow
def test_a_starter_profile_of_many_publishers_records_as_it_is(tmp_path):
    with ExitStack() as held:
        rigs = ("gr00t", "lerobot", "jpeg", "prefixed", "framed", "sonic")
        ports = [held.enter_context(Playing(RIGS[rig][0])).port for rig in rigs]
        probe_and_record([*ports, held.enter_context(publishing()).endpoint], tmp_path, 3)
    [episode] = read_episodes(tmp_path / "set")
    assert load_profile(tmp_path / "probe/rig.yaml").described == ["robot"]
    assert episode["observation.state"].shape[1] == 2
    assert len(episode.frames) == 8
    for key, frames in episode.frames.items():
        snapshot = cv2.imread(str(tmp_path / f"probe/{key.rpartition('.')[2]}.png"))[..., ::-1]
        tile = np.s_[:64, :96]  # one camera's picture is several side by side
        assert has_true_colours(snapshot[tile]) == has_true_colours(frames[0][tile]) == ("grey" not in key)


@pytest.mark.slow
def test_names_from_the_wire_stay_text_and_no_file_is_overwritten(tmp_path):
    keys = ["../../up", "/up", "UP", "a: b # c\"'", "眼", "x" * 500, "no"]

    def compose(tick, _):
        message = dict.fromkeys(keys, jpeg(numbered(tick))) | {"\x1b[2J": 1, "{q}, [🦾]": 2, "note": "\x1b]0;x\x07"}
        return [[b"\x1b[31m\nhook: x", packb(message)]]

    (out := tmp_path / "deep/er").mkdir(parents=True)
    (out / "rig.yaml").write_text("mine")
    (out / "up.png").symlink_to(tmp_path / "elsewhere")
    with Playing(compose) as publisher:
        done = run("probe", publisher.endpoint, "--seconds", 1.5, "--out", out)
    assert done.stdout.replace("\n", "").isprintable()
    assert (out / "rig.yaml").read_text() == "mine" and not (tmp_path / "elsewhere").exists()
    assert {path.parent for path in tmp_path.rglob("*.png")} == {out}
    assert len({path.name.lower() for path in out.glob("*.png")}) == len(keys) + 1
    profile = load_profile(out / "rig-2.yaml")
    assert [camera.key or name for name, camera in profile.cameras.items()] == keys
    assert [part.field for _, _, part in profile.parts()] == ["{q}, [🦾]"]
    assert [source.topic for source in profile.sources.values()] == ["\x1b[31m\nhook: x"]


def test_gr00ts_ruined_depth_is_shown_but_not_recorded(tmp_path):
    starter = StarterProfile([heard_from(lambda *now: [packb(upstream.camera_maps(*now, ["head", "head_depth"]))])])
    assert list(starter.profile()["cameras"]) == ["head"] and "ruins it: head_depth" in " ".join(layout_report(starter))
    assert len(save_snapshots(starter.snapshots, tmp_path)) == 2


@pytest.mark.parametrize(
    ("message", "told"), [(pickle.dumps({"q": 1}), "pickle"), (b"c", "keys"), (b"", "does not know its protocol")]
)
def test_what_cannot_be_read_is_named(message, told):
    heard = heard_from(lambda *_: [message])
    assert told in list(report(heard))[1] and StarterProfile([heard]).profile() is None


@pytest.mark.slow
def test_silence_is_explained_and_nothing_is_taken_or_sent(tmp_path):
    with ExitStack() as held:
        context = zmq.Context()
        held.callback(context.destroy)
        closed = held.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        (quiet, at_quiet), (push, at_push), (rep, at_rep) = (
            bound(context, kind=kind) for kind in (zmq.XPUB, zmq.PUSH, zmq.REP)
        )
        expected = {
            f"tcp://127.0.0.1:{closed.getsockname()[1]}": "Nothing listens",
            f"ipc://{tmp_path}/none": "Nothing listens",
            at_quiet: "was silent",
            at_push: "not a PUB",
            at_rep: "not a PUB",
        }
        told = {}

        def explained():
            told.update(
                {heard.endpoint: list(report(heard))[1] for heard in listen([*map(FoundSource, expected)], 0.3)}
            )
            return all(expected[endpoint] in line for endpoint, line in told.items())

        until(explained, lambda: told, timeout=15)
        assert quiet.recv() == b"\x01"  # a subscription
        assert not rep.poll(0) and not push.poll(0, zmq.POLLOUT)
        done = run("probe", at_quiet, "--seconds", 0.2, "--out", tmp_path / "probe")
    assert done.returncode == 1 and "Check" in done.stdout and not (tmp_path / "probe").exists()


def test_a_command_in_a_fault_stays_on_its_own_line():
    probed = ProbedEndpoint(FoundSource("realsense:1"))
    probed.faults.append("To install that, run:\n  pip install pyrealsense2")
    assert list(report(probed))[1:3] == ["  To install that, run:", "    pip install pyrealsense2"]
