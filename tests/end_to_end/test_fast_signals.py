"""Every sample of a fast sensor reaches the dataset through real sockets, also after a crash."""

import threading
import time

import msgpack
import numpy as np
import pytest
import zmq

from recorder import Dataset
from recorder.meta.profile.text import profile_text
from tests.support.command import run
from tests.support.signals import AUDIO, FORCE, feature
from tests.support.upstream import KeyedRecording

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
