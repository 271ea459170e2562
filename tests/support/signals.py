"""A scripted rig with a sensor whose samples carry their own numbers."""

import numpy as np

from recorder import Dataset
from tests.support.scripted import EPOCH, ScriptedRig, Sender, camera

FORCE, TIMES = "observation.force", "capture.observation.force.window_ns"
PAD, AUDIO = "observation.pad", "observation.audio"


def feature(source, dtype="float64", **part):
    return {"dtype": dtype, "parts": {"values": {"source": source} | part}}


def rig_with(sender, **part):
    senders = {"front": camera(), "arm": Sender(100), "sensor": sender}
    return ScriptedRig(senders, {f"features.{FORCE}": feature("sensor", **part)})


def in_blocks(rate_hz, block, says_rate=True, lost=(), **more):
    """Sample n is [n, -n], and was captured at n / rate_hz."""

    def edit(t, fields):
        numbers = fields["n"] * block + np.arange(1 - block, 1)
        sent = {"samples": np.column_stack([numbers, -numbers]).tolist()} | ({"rate_hz": rate_hz} if says_rate else {})
        return None if fields["n"] in lost else fields | sent

    return Sender(rate_hz / block, edit=edit, **more)


def rig_of_all_kinds(**changes):
    def with_pad(t, fields):
        return fields | {"pad": (fields["n"] % 200 + np.arange(12).reshape(3, 4)).tolist()}

    rig = rig_with(Sender(500), field="n", size=1, window=35, dtype="float32")
    rig.senders |= {"pad": Sender(60, edit=with_pad), "microphone": in_blocks(4000, 80)}
    rig.changes |= {
        "features.action": feature("arm", field="q", size=2),
        f"features.{PAD}": feature("pad", "uint8", field="pad", shape=[3, 4]),
        "features.observation.pads": feature("pad", "float32", field="pad", shape=[3, 4], window=5),
        f"features.{AUDIO}": feature("microphone", "int16", field="samples", size=2, window=280),
        "cameras.front.calibration": {"fx": 50, "fy": 51, "cx": 31.5, "cy": 23.5},
    }
    rig.changes |= changes
    return rig


def recorded(root, rig, **more):
    rig.record(root, **more)
    return Dataset(root)[-1]


def seconds(times_ns):
    return (times_ns - EPOCH * 10**9) / 1e9
