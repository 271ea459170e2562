"""The probe on a computer that decodes more slowly than the rig sends."""

import threading
import time

import pytest
import zmq

from recorder.probe import listen
from recorder.probe.endpoints import ProbedEndpoint
from recorder.sources.discovery import FoundSource

HZ = 500


@pytest.fixture
def endpoint():
    stopped, context = threading.Event(), zmq.Context()
    socket = context.socket(zmq.PUB)
    port = socket.bind_to_random_port("tcp://127.0.0.1")

    def publish():
        began, number = time.time(), 0
        while not stopped.wait(0.001):
            while (stamp := began + number / HZ) < time.time():
                socket.send_json({"t": stamp, "seq": number, "wrench": [number / 7] * 6})
                number += 1

    (thread := threading.Thread(target=publish)).start()
    yield f"tcp://127.0.0.1:{port}"
    stopped.set()
    thread.join()
    context.destroy(linger=0)


@pytest.mark.slow
def test_slow_decoding_hides_neither_the_rate_nor_the_stamps(endpoint, monkeypatch):
    add = ProbedEndpoint.add
    monkeypatch.setattr(ProbedEndpoint, "add", lambda *message: (time.sleep(2 / HZ), add(*message)))
    (topic,) = listen.listen([FoundSource(endpoint)], 1.5)[0].topics.values()
    assert (topic.time_field(), topic.timeline().rate_hz) == ("t", pytest.approx(HZ, rel=0.01))


def test_a_full_backlog_loses_no_message_and_keeps_their_order(endpoint, monkeypatch):
    monkeypatch.setattr(listen, "_MOST_BYTES", 200)
    (topic,) = listen.listen([FoundSource(endpoint)], 1)[0].topics.values()
    assert set(topic.fields["seq"].series.steps()) == {1}
