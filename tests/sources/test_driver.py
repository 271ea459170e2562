"""Drivers in a process of their own, and transports that stay readable."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
import pytest

from recorder import DriverTransport, RecorderError, Transport
from recorder.capture.inputs import Inputs
from recorder.meta.profile.profile import Profile
from recorder.meta.profile.rig import Source
from recorder.plugins import TRANSPORTS
from recorder.sources.clocks import SECOND, Clock
from recorder.sources.transports.connection import Connection
from tests.support.command import until

LARGE = bytes(range(256)) * 12_000


class Scripted(DriverTransport):
    """Does what the file at its endpoint says."""

    PROTOCOL, TIME_FIELD, HUNG_AFTER_S = "msgpack", "t", 2

    @classmethod
    def drive(cls, source, outbox):
        while True:
            order = Path(source.endpoint.partition(":")[2]).read_text()
            print("chatter " * 2000, "\nlast words", flush=True)
            if order == "raise":
                raise RecorderError("it is unplugged.")
            if order == "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            outbox.send([b"%d" % os.getpid(), b"%d" % time.time_ns(), LARGE if order == "large" else b""])
            time.sleep(0.02)
            if order == "hang":
                ctypes.PyDLL(None).sleep(100)  # holds the GIL


class AtItsEnd(Transport):
    reads = 0

    def __init__(self, source, has_images):
        self.pollable = os.open(os.devnull, os.O_RDONLY)

    def receive(self, now, at_most):
        AtItsEnd.reads += 1
        return []

    def close(self):
        os.close(self.pollable)


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(TRANSPORTS._built_in, "scripted", f"{__name__}:Scripted")
    monkeypatch.setitem(TRANSPORTS._built_in, "ended", f"{__name__}:AtItsEnd")


@pytest.fixture
def order(tmp_path):
    (path := tmp_path / "order").write_text("send")
    return path


@contextmanager
def listening(**source):
    """Gives a function that waits as capture does, and the warnings."""
    profile = Profile(name="rig", fps=30, sources={"it": source}, cameras={"front": {"source": "it"}})
    clock, warnings = Clock(), []
    with closing(Connection(profile.sources["it"], True, warnings.append)) as connection:
        inputs = Inputs(profile, {"it": connection}, [], clock)
        yield lambda: inputs.wait(0, clock.now() + SECOND // 10), warnings


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_messages_keep_their_arrival_times_while_capture_stalls(order, capfd):
    order.write_text("large")
    with listening(endpoint=f"scripted:{order}") as (wait, warnings):
        until(wait)
        time.sleep(0.6)
        arrivals = wait()
        while len(arrivals) <= 5:  # only on a busy machine
            arrivals += until(wait)
    assert len(arrivals) > 5 and not warnings and all(frames[2] == LARGE for _, frames, _ in arrivals)
    delays = sorted(abs(received - int(frames[1])) for _, frames, received in arrivals)
    assert delays[len(delays) // 2] < SECOND // 100
    until(lambda: has_ended(int(arrivals[0][1][0])))
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "said"),
    [("raise", ": it is unplugged. Trying"), ("crash", "its driver stopped: Killed"), ("hang", "does not answer")],
)
def test_each_fault_gives_one_warning_and_messages_resume(order, fault, said):
    with listening(endpoint=f"scripted:{order}") as (wait, warnings):
        until(wait)
        for count in (1, 2):
            order.write_text(fault)
            until(lambda count=count: not wait() and len(warnings) == count)
            order.write_text("send")
            until(wait)
    assert len(warnings) == 2 and all(said in warning for warning in warnings)


@pytest.mark.slow
def test_a_hung_driver_is_out_of_reach_of_ctrl_c_and_dies_with_a_killed_recorder(order):
    order.write_text("hang")
    script = f"""
import time
from {__name__} import Scripted, Source
transport = Scripted(Source.model_construct(endpoint="scripted:{order}", protocol="msgpack"), False)
while not (messages := transport.receive(time.time_ns, 1)):
    time.sleep(0.01)
print(int(messages[0][0][0]), flush=True)
time.sleep(100)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]) as it:
        try:
            driver = int(it.stdout.readline())
            assert os.getsid(driver) != os.getsid(it.pid)
            time.sleep(0.3)
        finally:
            it.kill()
    until(lambda: has_ended(driver))


def test_a_transport_names_the_default_protocol_and_time_field():
    source = Source(endpoint="scripted:x")
    assert (source.protocol, source.time_field) == ("msgpack", "t")
    assert Source(endpoint="scripted:x", protocol="json").time_field is None
    for each in (source, Source(endpoint="scripted:x", time_field=""), Source(endpoint="scripted:x", protocol="json")):
        assert Source(**each.model_dump(mode="json", exclude_defaults=True)) == each


@pytest.mark.slow
def test_a_transport_that_stays_readable_is_not_read_without_pause():
    with listening(endpoint="ended:", protocol="json") as (wait, _):
        end = time.monotonic() + 1
        while time.monotonic() < end:
            wait()
    assert 64 <= AtItsEnd.reads < 2500
