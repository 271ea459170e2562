"""What the live page costs the process that captures, by who is watching."""

import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

from benchmarks import footage
from benchmarks.footage import Clip
from benchmarks.peers.features import camera_names
from benchmarks.rig import Rig
from benchmarks.rows import Check, Row, attempt
from benchmarks.suites import Options
from tests.support.reading import read_episodes

# Viewers that keep up, and viewers that ask for pictures and never read them.
CASES = {
    "Without `--web`": None,
    "No viewer": (0, 0),
    "1 viewer": (1, 0),
    "5 stalled viewers": (0, 5),
    "30 viewers": (30, 0),
}


@contextmanager
def viewers(link: str, keen: int, stalled: int) -> Iterator[Counter[str]]:
    """They ask as the page does. Yields how often each path was answered."""
    port, root = urlsplit(link).port or 0, urlsplit(link).path.rstrip("/")
    done, answered = threading.Event(), Counter[str]()

    def follow(path: str, pause_s: float) -> None:
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            while not done.wait(pause_s):
                connection.request("GET", root + path)
                answer = connection.getresponse()
                answered[path] += bool(answer.read()) and answer.status == 200

    with ExitStack() as held:
        for _ in range(stalled):
            connection = held.enter_context(socket.create_connection(("127.0.0.1", port)))
            connection.sendall(f"GET {root}/images HTTP/1.1\r\nHost: localhost\r\n\r\n".encode() * 1000)
        for asked in [("/state", 0.2), ("/images", 0)] * keen:
            thread = threading.Thread(target=follow, args=asked)
            thread.start()
            held.callback(thread.join)
        held.callback(done.set)
        yield answered


def cpu_seconds(pid: int) -> np.ndarray:
    """Of the capture thread, and of the process's other threads."""
    spent = {
        int(task.name): int((task / "schedstat").read_text().split()[0]) for task in Path(f"/proc/{pid}/task").iterdir()
    }
    return np.array([spent.pop(pid), sum(spent.values())]) / 1e9


def measure(name: str, rig: Rig, root: Path, seconds: float) -> Row:
    audience = CASES[name]
    flags = ["--web-port", 0] if audience else []
    with rig.record(root, *flags) as program:
        link = program.next("web")["link"] if audience else ""
        program.next("ready")
        keen, stalled = audience or (0, 0)
        with viewers(link, keen, stalled) as answered:
            rig.press("c")
            program.next("started")
            before, answers = cpu_seconds(program.process.pid), answered["/images"]
            time.sleep(seconds)
            capture, others = (cpu_seconds(program.process.pid) - before) / seconds
            rate = f"; {(answered['/images'] - answers) / keen / seconds:.1f} updates a second" if keen else ""
            rig.press("c")
            program.next("committed")
    (episode,) = read_episodes(root)
    steps = np.diff([rig.cameras.number_at(int(at)) for at in episode[f"capture.{camera_names()[0]}.time_ns"]])
    lost = int(np.sum(steps != 1))
    ours = f"{lost}; {capture:.1%} + {others:.1%}{rate}"
    return Row(f"{name}: frames lost; CPU of capture + other threads", ours, Check("none lost", lost == 0))


def run(options: Options) -> Iterator[Row]:
    with Rig(Clip.of(footage.load(options.video, 90)), options.scratch) as rig:
        for number, name in enumerate(CASES):
            yield attempt(name, measure, name, rig, options.scratch / str(number), min(options.take_s, 5))
