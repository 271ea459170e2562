"""Ends `recorder bridge` in each way that the JSON argument lists, and prints what became of it.

Each is a fork of this process, since importing LeRobot takes longer than all of them.
"""

import json
import multiprocessing
import os
import signal
import sys
import tempfile
from pathlib import Path

import zmq
from recorder.apps.main import main

import recorder.bridge.loop  # noqa: F401
from tests.support.command import until


def child(flags, output, closed):
    silent, _held_open = os.pipe()
    sys.stdin = os.fdopen(silent)
    if closed:
        gone, descriptor = os.pipe()
        os.close(gone)
    else:
        descriptor = os.open(output, os.O_WRONLY | os.O_CREAT)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    sys.argv = ["recorder", "bridge", *flags]
    main()


def end(folder, flags=(), signals=(), after="bus step", closed=False, stalled_recorder=False):
    notes, output, endpoint = folder / "notes", folder / "output", f"ipc://{folder}/bridge"
    notes.touch()
    output.touch()
    devices = [
        "--robot.type=bench_arm",
        f"--robot.port={notes}",
        "--teleop.type=bench_leader",
        f"--teleop.port={notes}",
    ]
    arguments = [*devices, "--bind", endpoint, *flags], output, closed
    bridge = multiprocessing.get_context("fork").Process(target=child, args=arguments)
    bridge.start()

    def reach(cue):
        """However many steps it takes, and however slow they are: only standing still is a failure."""
        while cue not in (noted := notes.read_text()):
            until(lambda noted=noted: notes.read_text() != noted, output.read_text)

    with zmq.Context() as context, context.socket(zmq.SUB) as never_read:
        try:
            if stalled_recorder:
                never_read.rcvhwm, never_read.subscribe = 1, b""
                never_read.connect(endpoint)
                until(lambda: never_read.poll(0), output.read_text)
            for name in signals:
                reach(after)
                os.kill(bridge.pid, signal.Signals[name])
                after = "leaving"
            until(lambda: not bridge.is_alive(), output.read_text)
            heard = bool(never_read.poll(0))
        finally:
            bridge.kill()
    parts = dict(line.split(" ", 1) for line in notes.read_text().splitlines())
    return {"status": bridge.exitcode, "parts": parts, "output": output.read_text(), "heard": heard}


results = {}
for case, how in json.loads(sys.argv[1]).items():
    with tempfile.TemporaryDirectory() as scratch:
        results[case] = end(Path(scratch), **how)
print(json.dumps(results))
