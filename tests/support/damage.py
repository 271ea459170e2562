"""Faults for the recorder's processes, and checks of what they left."""

import os
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from .reading import ledger, read_episodes
from .robot import TICKS_PER_ROW

older_format_is_heavy = pytest.mark.parametrize("version", ["v3.0", pytest.param("v2.1", marks=pytest.mark.heavy)])


def injected(folder, capture="", builder=""):
    """An environment in which this code runs first in the recorder, and that in each of its builders."""
    folder = folder / "injected"
    folder.mkdir(exist_ok=True)
    codes = textwrap.dedent(builder), textwrap.dedent(capture)
    (folder / "sitecustomize.py").write_text(
        f"import os, sys, threading, time\nexec({codes!r}['recorder.builder.worker' not in sys.orig_argv])"
    )
    return {"PYTHONPATH": str(folder)}


def before_each_frame(statement):
    """Code for `injected`. It spares the trial of the encoder, which is on the main thread."""
    return f"""
        from recorder.media.encode import VideoWriter
        def repeat(self, real=VideoWriter.repeat):
            if threading.current_thread() is not threading.main_thread():
                {statement}
            real(self)
        VideoWriter.repeat = repeat
    """


def processes(recording):
    """Those of its process group that still run."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, group = stat.read_text().rpartition(")")[2].split()[:3]
            if int(group) == recording.process.pid and state != "Z":
                found.append(int(stat.parent.name))
    return found


def builder_of(recording):
    return next((pid for pid in processes(recording) if pid != recording.process.pid), None)


def peak_bytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024


def begin(robot, recording):
    robot.press("c")
    return recording.next("started")["take"]


def saved_take(robot, recording, seconds=0.4):
    take = begin(robot, recording)
    time.sleep(seconds)
    robot.press("c")
    recording.next("stopped", take=take)
    return take


def stored(root):
    """Each take's ledger line and episode, by id, from both folders. None may be there twice."""
    found = {}
    for folder in (root, root / "discarded"):
        episodes = read_episodes(folder)
        for record, episode in zip(ledger(folder) if episodes else [], episodes, strict=True):
            assert record["id"] not in found
            found[record["id"]] = record, episode
    return found


def reasons(root):
    return {take: record.get("reason") for take, (record, _) in stored(root).items()}


def assert_whole(episode):
    """No picture is missing, and each is with its own state."""
    assert set(np.diff(episode.shown())) == {1}
    assert not episode["capture.front.stale"].any() and not episode["capture.arm.stale"].any()
    assert np.abs(episode["observation.state"][:, 0] / TICKS_PER_ROW - episode.shown()).max() <= 1


def zero(path, start, end):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(min(end, os.fstat(file.fileno()).st_size) - start))
