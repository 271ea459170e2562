"""Every sample of a fast sensor reaches the dataset through real sockets, also after a crash."""

import threading
import time

import msgpack
import numpy as np
import pytest
import zmq

from recorder import Dataset
from recorder.meta.profile.profile import load_profile
from recorder.meta.profile.text import profile_text
from tests.support.command import run
from tests.support.scripted import changed
from tests.support.signals import AUDIO, FORCE, feature
from tests.support.upstream import KeyedRecording

pytestmark = pytest.mark.slow

HZ, BLOCK = 2000, 480


@pytest.fixture
def profile(tmp_path):
    stopped, context = threading.Event(), zmq.Context()
    socket = context.socket(zmq.PUB)
    socket.sndhwm = 0
    endpoint = f"tcp://127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}"

    def publish():
        began, number = time.time(), 0
        while not stopped.wait(0.001):
            while (stamp := began + number / HZ) < time.time():
                socket.send_multipart([b"force", msgpack.packb({"t": stamp, "f": [number] * 6})])
                if number % 20 == 0:
                    block = list(range(number * 24 + 1 - BLOCK, number * 24 + 1))
                    socket.send_multipart([b"audio", msgpack.packb({"t": stamp, "samples": block, "rate_hz": 48_000})])
                number += 1

    source = {"endpoint": endpoint, "protocol": "msgpack", "time_field": "t", "outage_after_s": 20}
    features = {
        "observation.state": feature("force", field="f", size=6),
        FORCE: feature("force", field="f", size=6, window=140),
        AUDIO: feature("audio", "int32", field="samples", size=1, window=3360),
    }
    sources = {topic: source | {"topic": topic} for topic in ("force", "audio")}
    (path := tmp_path / "rig.yaml").write_text(
        profile_text({"name": "fast", "fps": 30, "sources": sources, "features": features})
    )
    (thread := threading.Thread(target=publish)).start()
    yield path
    stopped.set()
    thread.join()
    context.destroy(linger=0)


def test_no_sample_is_lost_in_a_take_or_in_its_recovery(root, profile):
    with KeyedRecording(root, profile) as recording:
        assert recording.take(1.5)["problems"] == []
    with KeyedRecording(root, profile) as recording:
        recording.start()
        time.sleep(1.5)
        recording.kill()
    run("recover", root)
    episodes = Dataset(root).everything
    assert [episode.reason for episode in episodes] == [None, "recovered"]
    for episode in episodes:
        for key, hz in ((FORCE, HZ), (AUDIO, 48_000)):
            times, values = episode.samples(key)
            assert (np.diff(values[:, 0]) == 1).all() and len(values) >= hz * (len(episode) - 1) / 30
            assert np.abs(np.diff(times) - 1e9 / hz).max() < 1000


def test_a_changed_scale_stops_a_resume_until_the_takes_are_merged_or_rebuilt(root, profile, tmp_path):
    def record(folder, rig):
        timed = ["--episode-time", 0.5, "--reset-time", 1, "--num-episodes", 1, "--no-speak"]
        return run("record", folder, "--profile", rig, "--task", "task", *timed)

    scaled = tmp_path / "scaled.yaml"
    changes = {"features.observation.state.parts.values.scale": 0.001}
    scaled.write_text(
        profile_text(changed(load_profile(profile), changes).model_dump(mode="json", exclude_defaults=True))
    )
    assert record(root, profile).returncode == 0
    refused = record(root, scaled)
    assert refused.returncode == 1 and len(Dataset(root).everything) == 1
    assert "values of observation.state has no scale or offset in its latest take, but `scale: 0.001`" in refused.stderr
    run("rebuild", root, "--profile", scaled, "--output", rebuilt := tmp_path / "rebuilt")
    assert record(rebuilt, scaled).returncode == 0
    merge = run("merge", root, rebuilt, "--output", tmp_path / "merged")
    assert "takes their units to be the same" in merge.stderr
