"""The end of a recording reports a camera that lags."""

import re

import pytest

from tests.support import scene
from tests.support.command import Recording
from tests.support.pictures import jpeg
from tests.support.robot import PATIENT, TICK_S, Robot


def test_a_lagging_camera_is_named_at_the_end_with_its_latency(root, tmp_path):
    def joints(tick, message):
        return message | {"q": scene.state_at(tick * TICK_S), "target": scene.action_at(tick * TICK_S)}

    def images(tick, message):
        lags_s = {"front": 0, "wrist": 0.15}
        return message | {"images": {view: jpeg(scene.image_at(tick * TICK_S - lags_s[view], view)) for view in lags_s}}

    def vector(field):
        return {"parts": {"arm": {"source": "arm", "field": field, "names": scene.JOINTS}}}

    robot = Robot(("front", "wrist"))
    robot.arm.edit, robot.camera.edit = joints, images
    sources = {name: source | PATIENT for name, source in robot.profile()["sources"].items()}
    features = {"observation.state": vector("q"), "action": vector("target")}
    with robot, Recording(root, robot.write_profile(tmp_path, sources=sources, features=features)) as recording:
        recording.next("ready")
        for _ in range(2):
            robot.take(10)
            assert recording.next("committed")["verdict"] == "kept"
        assert recording.stop() == 0
    (warning,) = (event for event in recording.all("warning") if "--sync" in event["message"])
    assert warning["stream"] == "wrist"
    assert float(re.search(r"latency_s: (0\.\d+)", warning["message"])[1]) == pytest.approx(0.15, abs=0.012)
