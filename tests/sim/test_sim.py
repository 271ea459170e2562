import json
import signal
import socket
import subprocess
import sys
import time
from itertools import groupby, pairwise
from math import dist

import msgpack
import numpy as np
import pytest
import simplejpeg
import zmq

from benchmarks.takes import ImperfectPickAndPlace
from recorder.capture.streams.receiver import Receiver
from recorder.errors import RecorderError
from recorder.meta.profile.profile import Profile, built_in_profiles, load_profile
from recorder.sim.fields import Tick
from recorder.sim.loopback import is_local
from recorder.sim.publications import plan_publications
from recorder.sim.simulator import Simulator
from recorder.sim.world.motion import TARGET_LEAD_S, PickAndPlace
from recorder.sim.world.scene import draw
from recorder.sim.world.timeline import REST_S, Timeline
from recorder.sources.image_transforms import TransformedImage
from recorder.sources.reader import SourceReader
from tests.support.command import run
from tests.support.reading import read_episodes
from tests.support.upstream import KeyedRecording

PLACEHOLDER = "tcp://127.0.0.1:27559"


def receive(simulator, name, count=1):
    source = simulator.profile.sources[name]
    with zmq.Context() as context, context.socket(zmq.SUB) as subscriber:
        subscriber.rcvtimeo, subscriber.linger = 20_000, 0
        subscriber.subscribe(source.topic)
        subscriber.connect(source.endpoint)
        return [msgpack.unpackb(subscriber.recv().removeprefix(source.topic.encode())) for _ in range(count)]


def part(field, size=1, source="arm"):
    return {"source": source, "field": field, "size": size}


def rig(endpoint=PLACEHOLDER, **changes):
    sources = {"arm": {"endpoint": endpoint, "protocol": "msgpack"}}
    features = {"observation.state": {"parts": {"arm": part("q", 5)}}}
    return {"name": "rig", "fps": 30, "sources": sources, "features": features} | changes


def moments(cycle):
    return [cycle.at(seconds) for seconds in np.arange(0, cycle.seconds + 0.1, 0.01)]


def difference(jpeg, image):
    return np.abs(simplejpeg.decode_jpeg(jpeg).astype(int) - image).mean()


@pytest.mark.parametrize("seed", range(8))
def test_a_cycle_moves_smoothly_and_ends_with_the_cube_in_the_bin(seed):
    cycle = PickAndPlace(seed)
    seen = moments(cycle)
    phases = [phase for phase, _ in groupby(moment.phase for moment in seen)]
    assert phases == ["rest", "reach", "grasp", "carry", "release", "return", "rest"]
    assert 3.3 < cycle.seconds < 4.7
    assert (seen[0].progress, seen[-1].progress) == (0, 1)
    for before, after in pairwise(seen):
        assert before.progress <= after.progress
        assert dist(before.joints, after.joints) < 0.1
        assert dist(before.cube, after.cube) < 0.02
    assert dist(seen[-1].cube, seen[-1].bin) < 0.025
    assert cycle.at(1).targets == cycle.at(1 + TARGET_LEAD_S).joints
    assert cycle.at(1) == PickAndPlace(seed).at(1) != PickAndPlace(seed + 1).at(1)


def test_mistakes_and_pauses_show_in_the_true_progress():
    paused = ImperfectPickAndPlace(3, pauses=[1.5])
    assert paused.seconds == pytest.approx(PickAndPlace(3).seconds + 1.5)
    assert len({paused.at(now).progress for now in np.arange(0, paused.seconds, 0.01) if paused.is_paused(now)}) == 1

    retried = moments(ImperfectPickAndPlace(3, failed_grasps=2))
    assert [phase for phase, _ in groupby(moment.phase for moment in retried)].count("grasp") == 3
    assert any(after.progress < before.progress for before, after in pairwise(retried))
    assert retried[-1].progress == 1

    fumbled = moments(PickAndPlace(3, fumble=True))
    assert max(moment.progress for moment in fumbled) < 0.7
    assert dist(fumbled[-1].cube, fumbled[-1].bin) > 0.08


def test_the_arm_loops_or_waits_to_be_asked():
    looping, waiting = Timeline(0, 100, looping=True), Timeline(0, 100, looping=False)
    assert looping.at(101 + REST_S).phase == "reach"
    assert len({looping.at(100 + 10 * step).bin for step in range(5)}) == 5
    assert {waiting.at(100 + step).phase for step in range(20)} == {"rest"}
    seconds = waiting.perform(120)
    assert waiting.at(121).phase == "reach"
    assert waiting.at(119).bin == waiting.at(121).bin
    assert waiting.at(120 + seconds).progress == waiting.at(500).progress == 1


@pytest.mark.parametrize("view", ["front", "side", "above", "wrist"])
@pytest.mark.parametrize("size", [(1, 1), (33, 57), (640, 480)])
def test_images_of_any_size_change_while_the_arm_rests(view, size):
    moment = PickAndPlace().at(0)
    images = [draw(moment, view, size, frame / 30) for frame in range(3)]
    assert images[0].shape == (size[1], size[0], 3)
    assert len({simplejpeg.encode_jpeg(image, 80) for image in images}) == 3


def test_the_demo_images_and_joints_agree_with_their_stamps():
    with Simulator(load_profile("demo"), free_ports=True, looping=False) as simulator:
        assert simulator.profile.controls.zmq_keys is None
        simulator.perform()
        time.sleep(0.5)
        states, shots = receive(simulator, "arm", 10), receive(simulator, "cams", 2)
    assert [state["seq"] - states[0]["seq"] for state in states] == list(range(10))
    assert abs(states[0]["t"] - time.time()) < 60
    for state in states:
        truth = simulator.timeline.at(state["t"])
        assert (*state["q"], state["grip"]) == truth.joints
        assert (*state["q_target"], state["grip_target"]) == truth.targets
    for shot in shots:
        for camera in ("front", "wrist"):
            stamp = shot["timestamps"][camera]
            assert difference(shot["images"][camera], draw(simulator.timeline.at(stamp), camera, clock_s=stamp)) < 3


def test_any_profile_is_served():
    shared = {"endpoint": PLACEHOLDER, "protocol": "msgpack"}
    state = {"imu": part("imu.quat", 4), "a": part("motors.0.q"), "b": part("motors.2.q"), "wide": part("wide", 40)}
    profile = rig(
        sources={
            "arm": shared | {"topic": "arm", "time_field": "header.t", "counter_field": "header.n"},
            "twin": shared | {"topic": "arm"},
            "mode": shared | {"topic": "mode", "latched": True},
            "eye": shared | {"topic": "eye", "time_field": "t"},
            "cams": {"endpoint": "tcp://127.0.0.1:27558", "protocol": "gr00t-camera"},
        },
        cameras={
            "wrist": {"source": "cams", "key": "left.eye", "colors": "swapped", "size": [320, 200]},
            "head": {"source": "eye", "key": "image.jpeg", "size": [64, 48]},
        },
        features={
            "observation.state": {"parts": state},
            "contact": {"dtype": "bool", "parts": {"pads": part("pads", 2, "twin")}},
            "teleop.mode": {"dtype": "int32", "parts": {"level": part("level", 1, "mode")}},
        },
    )
    with Simulator(Profile.model_validate(profile), free_ports=True) as simulator:
        (arm,), (mode,), (eye,), (cams,) = (receive(simulator, name) for name in ("arm", "mode", "eye", "cams"))
    assert len({source.endpoint for source in simulator.profile.sources.values()}) == 2
    assert {publication.topic: publication.hz for publication in simulator.publications} == {
        "arm": 100,
        "mode": 2,
        "eye": 30,
        "": 30,
    }
    assert (len(arm["imu"]["quat"]), len(arm["wide"])) == (4, 40)
    values = (arm["header"]["t"], arm["header"]["n"], arm["motors"][2]["q"], arm["pads"][1], mode["level"])
    assert [type(value) for value in values] == [float, int, float, bool, int]
    assert simplejpeg.decode_jpeg(eye["image"]["jpeg"]).shape == (48, 64, 3)
    stamp = cams["timestamps"]["left.eye"]
    image = draw(simulator.timeline.at(stamp), "wrist", (320, 200), stamp)
    jpeg = cams["images"]["left.eye"]
    assert difference(jpeg, image[..., ::-1]) < difference(jpeg, image) / 3


def test_fields_that_no_message_could_hold_are_refused():
    sources = {"arm": {"endpoint": PLACEHOLDER, "protocol": "msgpack", "time_field": "q"}}
    simulator = Simulator(Profile.model_validate(rig(sources=sources)), free_ports=True)
    with pytest.raises(RecorderError, match="single value"), simulator:
        pass


def test_another_host_is_served_on_loopback():
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        if sys.platform != "linux":  # only Linux lets a second socket listen on a port that is bound but idle
            reserved.close()
        with Simulator(Profile.model_validate(rig(f"tcp://robot.invalid:{port}"))) as simulator:
            assert simulator.remote_sources == ["arm"]
            assert simulator.profile.sources["arm"].endpoint == f"tcp://127.0.0.1:{port}"
            assert len(receive(simulator, "arm")[0]["q"]) == 5


@pytest.mark.parametrize("transport", ["tcp", "ipc"])
def test_an_endpoint_in_use_is_left_to_its_owner(transport, tmp_path):
    profile = Profile.model_validate(rig(f"ipc://{tmp_path}/arm"))
    with Simulator(profile, free_ports=transport == "tcp") as owner:
        with pytest.raises(RecorderError, match=r"is in use\. Stop"), Simulator(owner.profile):
            pass
        assert receive(owner, "arm")


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, None])
def test_the_command_says_how_to_record_and_stops_quietly(stop, tmp_path):
    path = tmp_path / "rig.yaml"
    path.write_text(json.dumps(rig(f"ipc://{tmp_path}/arm")))
    command = [sys.executable, "-c", "from recorder.apps.main import main; main()", "sim", "--profile", path]
    command += ["--seconds", "60" if stop else "0.05"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert any(f"recorder record DIR --profile {path} --task" in line for line in process.stdout)
        if stop:
            process.send_signal(stop)
        assert process.wait(30) == 0
        assert process.stderr.read() == ""


@pytest.mark.parametrize("name", [name for name in built_in_profiles() if not load_profile(name).described])
def test_what_is_played_is_what_each_built_in_profile_expects(name):
    profile, troubles = load_profile(name), []
    receiver, tick = Receiver(profile, troubles.append), Tick(PickAndPlace().at(1), 1e9, 0)
    assert all(is_local(source.endpoint) for source in profile.sources.values())
    for publication in plan_publications(profile):
        for source in publication.sources:
            assert set(receiver.receive(source, [publication.message(tick)], 10**18).samples) == set(
                receiver.streams_of[source]
            )
    assert troubles == []


def record_simulated(profile, root):
    with Simulator(load_profile(profile), free_ports=True) as simulator:
        flags = [f"--endpoint={name}={source.endpoint}" for name, source in simulator.profile.sources.items()]
        with KeyedRecording(root, profile, *flags) as recording:
            assert recording.take()["verdict"] == "kept"
    assert not [event for event in recording.all("warning") if "Skipped" in event["message"]]
    return read_episodes(root, pictures=False)[0]


@pytest.mark.heavy
@pytest.mark.parametrize("name", built_in_profiles())
def test_every_built_in_profile_is_played_and_recorded(name, root):
    episode, profile = record_simulated(name, root), load_profile(name)
    cameras = profile.cameras or ["front", "wrist"]
    assert {path.name for path in root.rglob("observation.images.*")} == {f"observation.images.{c}" for c in cameras}
    assert episode.columns.keys() >= set(profile.features)
    if name == "g1_sonic":
        assert set(episode["teleop.stream_mode"]) == {1} and episode["teleop.smpl_pose"].any()


@pytest.mark.heavy
def test_depth_is_played_in_every_protocol_that_can_carry_it(root, tmp_path):
    protocols = ["msgpack", "json", "gr00t-camera", "lerobot-camera", "described"]
    sources = {f"s{n}": {"endpoint": f"tcp://127.0.0.1:{n + 1}", "protocol": p} for n, p in enumerate(protocols)}
    cameras = {f"{source}_depth": {"source": source, "depth": True, "size": [96, 64]} for source in sources}
    (path := tmp_path / "rig.yaml").write_text(json.dumps(rig(sources=sources, cameras=cameras, features={})))
    record_simulated(path, root)
    assert len(list(root.rglob("*.mp4"))) == len(protocols)


@pytest.mark.slow
def test_the_command_that_it_prints_has_the_overrides(tmp_path):
    done = run("sim", "--profile", "lerobot", "--endpoint", f"robot=ipc://{tmp_path}/arm", "--seconds", 0.05)
    assert f"--profile lerobot --endpoint robot=ipc://{tmp_path}/arm --task" in done.stdout


@pytest.mark.slow
def test_it_prints_rounded_rates(tmp_path):
    sources = {"arm": {"endpoint": f"ipc://{tmp_path}/arm", "protocol": "msgpack", "rate_hz": 100 / 3}}
    features = {"observation.state": {"parts": {"a": part("q", 3)}}}
    (path := tmp_path / "rig.yaml").write_text(json.dumps(rig(sources=sources, cameras={}, features=features)))
    assert "msgpack, 33.3 Hz" in run("sim", "--profile", path, "--seconds", 0).stdout


@pytest.mark.parametrize("protocol", ["msgpack", "json"])
def test_ranges_of_fields_and_turned_cameras_are_served(protocol):
    parts = {"a": part("motors.1:.q", 3), "b": part("hand.2,0", 2), "c": part("feet.0:2.force", 6)}
    profile = rig(
        sources={"arm": {"endpoint": PLACEHOLDER, "protocol": protocol}},
        cameras={"front": {"source": "arm", "crop": [600, 0, 240, 320], "rotate": 90}},
        features={"observation.state": {"parts": parts}},
    )
    profile, tick = Profile.model_validate(profile), Tick(PickAndPlace().at(1), 5.0, 0)
    reader = SourceReader(profile, "arm")
    fields = reader.unpack([plan_publications(profile)[0].message(tick)])
    assert (len(fields["motors"]), len(fields["hand"]), len(fields["feet"][1]["force"])) == (4, 3, 3)
    assert reader.parts(fields)["observation.state", "a"] == list(tick.world.joints[:3])
    stored = TransformedImage(reader.image(fields, "front")[0], profile.cameras["front"]).rgb()
    assert np.abs(stored.astype(int) - draw(tick.world, "front", (320, 240), 5.0)).mean() < 4
