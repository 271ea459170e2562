"""The end of a recording reports a camera that lags, and the remedy mends it."""

import re
import shlex

import numpy as np
import pytest

from recorder import Dataset
from tests.support import scene
from tests.support.command import Recording, run
from tests.support.pictures import jpeg
from tests.support.robot import PATIENT, TICK_S, Robot


@pytest.mark.slow
def test_a_lagging_camera_is_named_at_the_end_and_the_printed_remedy_mends_it(root, tmp_path):
    def joints(tick, message):
        return message | {"q": scene.state_at(tick * TICK_S), "target": scene.action_at(tick * TICK_S)}

    def images(tick, message):
        lags_s = {"front": 0.15, "wrist": 0}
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
    assert warning["stream"] == "front"
    assert float(re.search(r"latency_s: (0\.\d+)", warning["message"])[1]) == pytest.approx(0.15, abs=0.012)

    remedy = run("check", root, "--sync").stdout
    profile = re.search(r"recorder profiles (.*) > rebuild.yaml", remedy)[1]
    line = re.search(r"camera front this line: (latency_s: [\d.]+)", remedy)[1]
    printed = run("profiles", *shlex.split(profile)).stdout
    (tmp_path / "rebuild.yaml").write_text(printed.replace("front: {", f"front: {{{line}, "))
    command = shlex.split(re.search(r"recorder (rebuild .*)", remedy)[1])
    assert run(*command, cwd=tmp_path).returncode == 0
    skews_s = []
    for old, new in zip(Dataset(root), Dataset(tmp_path / command[-1]), strict=True):
        # The first rows are cut, because the wrist camera has no frames for them.
        assert np.array_equal(list(new.frames("front")), list(old.frames("front"))[-len(new) :])
        true_ns = old["capture.front.time_ns"][-len(new) :] - 150_000_000
        skews_s += list(abs(true_ns - new["capture.arm.time_ns"]) / 1e9)
    assert len(skews_s) > 500 and np.percentile(skews_s, 99) < 0.01
