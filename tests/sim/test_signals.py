"""The simulator sends windows, blocks, pads, poses and calibrations as a profile asks for them."""

import numpy as np
import pytest

from recorder import Dataset
from recorder.capture.streams.receiver import Receiver
from recorder.meta.profile.profile import Profile
from recorder.meta.profile.text import profile_text
from recorder.sim.fields import Tick
from recorder.sim.publications import plan_publications
from recorder.sim.world.motion import PickAndPlace
from recorder.sources.reader import SourceReader
from tests.sim.test_sim import record_simulated
from tests.support.signals import AUDIO, FORCE, PAD, feature


def rig(protocol="msgpack"):
    names = ["cams", "info", "arm", "sensor", "pad", "microphone"]
    sources = {
        name: {"endpoint": f"tcp://127.0.0.1:{port}", "protocol": protocol, "time_field": "t"}
        for port, name in enumerate(names, 27600)
    }
    sources["microphone"]["rate_hz"] = 48_000
    return Profile(
        name="signals",
        fps=30,
        sources=sources,
        cameras={"front": {"source": "cams", "size": [64, 48], "calibration": {"source": "info"}}},
        features={
            "observation.state": feature("arm", field="pose.position.x,y,z", size=3, scale=0.001),
            FORCE: feature("sensor", field="wrench", size=6, window=35),
            PAD: feature("pad", "uint8", field="taxels", shape=[16, 16]),
            AUDIO: feature("microphone", "int16", field="samples", size=1, window=9600),
        },
        controls={
            "buttons": [{"source": "arm", "field": "auto", "action": "intervention", "level": True, "equals": 0}]
        },
    )


@pytest.mark.parametrize("protocol", ["msgpack", "json"])
def test_each_message_fits_its_profile(protocol):
    profile, troubles, tick = rig(protocol), [], Tick(PickAndPlace().at(1), 1e9, 0)
    receiver, sent = Receiver(profile, troubles.append), {}
    for publication in plan_publications(profile):
        [source], frames = publication.sources, [publication.message(tick)]
        assert receiver.receive(source, frames, 10**18).samples
        sent[source] = publication.hz, SourceReader(profile, source).unpack(frames)
    assert not troubles and not list(receiver.signals.warnings()) and not receiver.is_intervening
    assert sent["arm"][1]["pose"]["position"]["y"] == pytest.approx(1000 * tick.world.joints[1])
    assert np.shape(sent["pad"][1]["taxels"]) == (16, 16) and sent["sensor"][0] in (499, 500)
    assert (sent["microphone"][0], np.shape(sent["microphone"][1]["samples"])) == (100, (480, 1))


@pytest.mark.slow
def test_they_are_recorded_through_sockets(root, tmp_path):
    (path := tmp_path / "rig.yaml").write_text(profile_text(rig().model_dump(mode="json", exclude_defaults=True)))
    record_simulated(path, root)
    episode = Dataset(root)[0]
    assert episode.calibration("front").fx == 64 and episode[PAD].shape[1:] == (16, 16)
    times, values = episode.samples(AUDIO)
    assert np.median(np.diff(times)) == pytest.approx(1e9 / 48_000, rel=0.05) and np.ptp(values) > 0
    assert (np.diff(episode[f"capture.{AUDIO}.window_ns"][0, :, 0]) > 0).all()
