"""Edits take turns; a recording refuses them."""

import json
import subprocess
import sys

import pytest

from recorder import Dataset
from recorder.dataset.edit import editing
from recorder.errors import BusyError
from tests.support.command import RECORDER, run
from tests.support.writing import create, write

pytestmark = pytest.mark.slow

TURNS = """
import json, sys, time
from pathlib import Path
from recorder.dataset.edit import editing
root, counter = map(Path, sys.argv[1:])
print(flush=True)
sys.stdin.read()
for turn in range(40):
    with editing(root) as editor, editor.plan() as plan:
        count = json.loads(counter.read_text())
        time.sleep(0.002)
        plan.write(counter, json.dumps(count + 1).encode())
    time.sleep(0.01 * (turn % 3))
"""


def test_edits_from_several_processes_all_run_and_one_at_a_time(root):
    write(root, [1])
    (counter := root / "count").write_text("0")
    command, pipes = [sys.executable, "-c", TURNS, root, counter], dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    editors = [subprocess.Popen(command, **pipes) for _ in range(4)]
    for editor in editors:
        editor.stdout.readline()
    for editor in editors:
        editor.stdin.close()
    assert [editor.wait() for editor in editors] == [0] * 4
    assert json.loads(counter.read_text()) == 160 and not (root / ".recorder").exists()


def test_an_edit_says_whom_it_waits_for_and_then_runs(root):
    write(root, [1], [2])
    with editing(root):
        waiting = subprocess.Popen([RECORDER, "discard", root, "0"], stderr=subprocess.PIPE, text=True)
        assert "Waiting for `" in waiting.stderr.readline()
        assert len(Dataset(root)) == 2
    waiting.communicate()
    assert waiting.returncode == 0 and len(Dataset(root)) == 1


def test_a_writer_refuses_an_edit_and_a_long_edit_refuses_a_recovery(root):
    write(root, [1])
    with create(root):
        assert "is in use by `" in run("discard", root, 0).stderr
    with editing(root):
        assert "is in use by `" in run("recover", root).stderr
        with pytest.raises(BusyError), editing(root):  # it would wait for itself
            pass


def test_an_edit_that_waits_keeps_the_episode_that_its_number_meant(root):
    write(root, [1], [2], [3])
    ids = [episode.id for episode in Dataset(root)]
    with editing(root) as editor:
        waiting = subprocess.Popen([RECORDER, "discard", root, "1"], stderr=subprocess.PIPE, text=True)
        assert "Waiting" in waiting.stderr.readline()
        editor.apply(discard={ids[0]: "operator"})
    waiting.communicate()
    assert [episode.id for episode in Dataset(root)] == ids[2:]
