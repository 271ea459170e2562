"""Probes and records LeRobot's image server. It binds every interface, so all this runs in a network namespace."""

import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

if sys.argv[-1] != "inside":
    os.execvp("unshare", ["unshare", "--map-root-user", "--net", sys.executable, *sys.argv, "inside"])

import cv2
import zmq

from tests.support.command import run
from tests.support.pictures import SIZE, numbered
from tests.support.upstream import KeyedRecording

CAMERA_HZ = 25  # slower than the server's loop, which therefore sends empty messages too


class Webcam:
    """Stands in for cv2.VideoCapture."""

    def __init__(self, *_):
        self.settings, self.frames = {}, 0

    def isOpened(self):  # noqa: N802
        return True

    def set(self, name, value):
        self.settings[name] = value
        return True

    def get(self, name):
        return self.settings.get(name, 0)

    def read(self):
        time.sleep(1 / CAMERA_HZ)
        self.frames += 1
        return True, numbered(self.frames)[..., ::-1].copy()

    def release(self):
        pass


subprocess.run(["ip", "link", "set", "lo", "up"], check=True, env={"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"})
cv2.VideoCapture = Webcam

from lerobot.cameras.zmq.image_server import ImageServer  # noqa: E402

folder = Path(sys.argv[1])
server = ImageServer({"fps": 30, "cameras": {"head_camera": {"shape": SIZE[::-1]}}})
threading.Thread(target=server.run, daemon=True).start()
with zmq.Context() as context, context.socket(zmq.SUB) as subscriber:
    subscriber.subscribe("")
    subscriber.connect("tcp://127.0.0.1:5555")
    empty = sum(not subscriber.recv_json()["images"] for _ in range(40))
probe = run("probe", "5555", "--out", folder, "--seconds", 2)
for name, profile in (("built_in", "lerobot_camera"), ("starter", folder / "rig.yaml")):
    with KeyedRecording(folder / name, profile) as recording:
        recording.take(1)
print(json.dumps({"probe": probe.stdout, "empty_messages": empty}), flush=True)
os._exit(0)  # the server has no way to stop but Ctrl-C
