"""Protocols and transports from another package: the examples of CONTRIBUTING.md."""

import re
import socket
import textwrap
from pathlib import Path

import numpy as np
import pytest

from tests.support.command import TASK, Recording, run, until
from tests.support.reading import read_episodes
from tests.support.robot import Ticking, bound

pytestmark = pytest.mark.slow

PROJECT = Path(__file__).parents[2]
EXAMPLE = PROJECT / "examples/plugin"
BLOCKS = dict(re.findall(r"```(\w+)\n(.*?)```", (PROJECT / "CONTRIBUTING.md").read_text(), flags=re.DOTALL))
ENTRY_POINTS = "".join(
    f"[{group}]\n{name} = {target}\n"
    for group, name, target in re.findall(
        r'entry-points\."(.*)"]\n(\w+) = "(.*)"', (EXAMPLE / "pyproject.toml").read_text()
    )
)


def installed(folder, *entry_points):
    """An environment with a package for each text, as pip would leave them."""
    for number, text in enumerate(entry_points):
        (info := folder / f"site/lab{number}-1.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: lab{number}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(text)
    return {"PYTHONPATH": f"{folder / 'site'}:{EXAMPLE}", "PYTHONDONTWRITEBYTECODE": "1"}


class Sensor(Ticking):
    """Sends 120 lines a second, and one that is no CSV now and then."""

    def __init__(self, scheme):
        super().__init__(120)
        self.keys, self.keys_endpoint = bound(self._context)
        self._zmq, self.endpoint = bound(self._context)
        if scheme == "udp":
            with socket.socket(type=socket.SOCK_DGRAM) as free:
                free.bind(("127.0.0.1", 0))
                self._address = free.getsockname()
            self.endpoint = "udp://{}:{}".format(*self._address)

    def profile(self, folder):
        text = BLOCKS["yaml"].replace("tcp://127.0.0.1:5560", self.endpoint)
        (path := folder / "rig.yaml").write_text(f"{text}controls: {{zmq_keys: '{self.keys_endpoint}'}}\n")
        return path

    def _publish(self, tick, stamp):
        for line in [f"{stamp},{tick},{-tick},0.5".encode(), *([b"calibrating"] if tick % 50 == 0 else [])]:
            if self.endpoint.startswith("udp"):
                with socket.socket(type=socket.SOCK_DGRAM) as sender:
                    sender.sendto(line, self._address)
            else:
                self._zmq.send(line)


def test_the_guide_shows_the_example_as_it_is():
    assert BLOCKS["python"] == (EXAMPLE / "csv_protocol.py").read_text() and BLOCKS["python"].count("\n") < 40
    assert BLOCKS["toml"] in (EXAMPLE / "pyproject.toml").read_text()


def test_a_format_of_its_own_is_probed(tmp_path):
    (log := tmp_path / "take.log").write_text("".join(f"{1.8e9 + n / 50},{n},{-n}\n" for n in range(100)))
    done = run("probe", log, "--output", tmp_path, env=installed(tmp_path, ENTRY_POINTS))
    assert done.returncode == 0 and "observation.state: float32 [2]" in done.stdout and "50.0 Hz" in done.stdout


@pytest.mark.parametrize("scheme", ["tcp", "udp"])
def test_a_take_survives_a_crash_and_the_removal_of_its_plugin(root, tmp_path, scheme):
    env = installed(tmp_path, ENTRY_POINTS)
    with Sensor(scheme) as sensor, Recording(root, sensor.profile(tmp_path), env=env) as recording:
        recording.next("ready")
        recording.next("warning", "protocol csv cannot decode it (ValueError", stream="sensor")
        for ending in ("c", None):
            sensor.keys.send_string("c")
            take = recording.next("started")["take"]
            until(
                lambda take=take: sum(path.stat().st_size for path in root.glob(f".recorder/journal/*{take}*")) > 35_000
            )
            if ending:
                sensor.keys.send_string(ending)
                recording.next("committed", verdict="kept")
    refused = run("recover", root)
    assert refused.returncode == 1 and "The protocol 'csv' is not installed" in refused.stdout + refused.stderr
    with Recording(root, None, arguments=["recover", root], env=env) as recovery:
        assert recovery.wait() == 0
    for folder in (root, root / "discarded"):
        [episode] = read_episodes(folder)
        x, y, z = episode["observation.state"].T
        assert len(x) > 10 and np.median(np.diff(x)) == 4 and (y == -x).all() and (z == 0.5).all()


@pytest.mark.parametrize(
    ("entry_points", "said"),
    [
        ([], "there is no protocol 'csv'"),
        (["[recorder.protocols]\ncsv = no_such_module:Csv"], "cannot be loaded from no_such_module:Csv"),
        ([ENTRY_POINTS, "[recorder.protocols]\nCSV = other:Csv"], "Both csv_protocol:Csv and other:Csv"),
        (["[recorder.protocols]\ncsv = json:JSONDecoder"], "is not a subclass of recorder.WireProtocol"),
    ],
)
def test_a_missing_or_broken_plugin_is_named(root, tmp_path, monkeypatch, entry_points, said):
    for name, value in installed(tmp_path, *entry_points).items():
        monkeypatch.setenv(name, value)
    with Sensor("tcp") as sensor:
        done = run("record", root, "--profile", sensor.profile(tmp_path), "--task", TASK)
    assert done.returncode == 1 and said in done.stderr and not root.exists()


def with_faulty_transport(folder, receive):
    """`receive` is the body of that method in a subclass of the UDP example."""
    env = installed(folder, ENTRY_POINTS.replace("udp_transport:Udp", "faulty:Faulty"))
    head = "import os, time\nfrom udp_transport import Udp\nclass Faulty(Udp):\n def receive(self, now, at_most):\n"
    (folder / "site/faulty.py").write_text(head + textwrap.indent(receive, "  "))
    return env


def test_a_transport_that_raises_is_an_outage_and_is_opened_again(root, tmp_path):
    flag = tmp_path / "unplugged"
    receive = f"if os.path.exists({str(flag)!r}): raise OSError(5, 'gone')\nreturn super().receive(now, at_most)"
    env = with_faulty_transport(tmp_path, receive)
    with Sensor("udp") as sensor, Recording(root, sensor.profile(tmp_path), env=env) as recording:
        recording.next("ready")
        sensor.keys.send_string("c")
        recording.next("started")
        flag.touch()
        recording.next("error", "silent", stream="sensor")
        flag.unlink()
        recording.next("info", "is back", stream="sensor")
        sensor.keys.send_string("c")
        assert recording.next("committed")["reason"] == "outage" and recording.stop() == 0
    [warning] = [event["message"] for event in recording.all("warning") if "Cannot read" in event["message"]]
    assert sensor.endpoint in warning and "gone" in warning


@pytest.mark.parametrize(
    ("receive", "said"),
    [
        ("super().receive(now, at_most)", "not iterable"),
        ("return [(frames[0], at) for frames, at in super().receive(now, at_most)]", "a list of bytes"),
        ("return super().receive(time.time, at_most)", "from `now()`"),
    ],
)
def test_a_transport_that_returns_the_wrong_thing_is_named(root, tmp_path, receive, said):
    env = with_faulty_transport(tmp_path, receive)
    with Sensor("udp") as sensor, Recording(root, sensor.profile(tmp_path), env=env) as recording:
        recording.next("warning", said, stream="sensor")
        assert recording.stop() == 0 and not recording.all("ready")
