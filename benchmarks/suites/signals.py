"""What a window costs for a 2 kHz sensor and for 48 kHz audio. The messages are computed, so no socket is timed."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgpack
import numpy as np

from benchmarks.computed import START_NS, store_take
from benchmarks.rows import Row, ratio
from benchmarks.suites import MOST_GROWTH, Options
from recorder.capture.streams.receiver import Receiver
from recorder.meta.profile.profile import Profile
from recorder.sources.clocks import SECOND
from recorder.sources.windows import window_for

FPS = 30


class Sensor(NamedTuple):
    name: str
    hz: int
    block: int
    size: int
    dtype: str

    def message(self, time_ns: int, random: np.random.Generator) -> bytes:
        values = random.normal(0, 1000, (self.block, self.size)).astype(self.dtype)
        block = {b"nd": True, b"type": values.dtype.str, b"shape": values.shape, b"data": values.tobytes()}
        return bytes(
            msgpack.packb(
                {"t": time_ns, "joint": random.random(), "values": block if self.block > 1 else values[0].tolist()}
            )
        )


SENSORS = Sensor("2 kHz force", 2000, 1, 6, "float32"), Sensor("48 kHz audio", 48_000, 480, 1, "int16")


def cpu_seconds(sensor: Sensor, seconds: int, root: Path) -> tuple[float, float]:
    """Of capture's checks and dating, and of the builder with its commit."""
    part = {"source": "sensor", "field": "values", "size": sensor.size, "window": window_for(sensor.hz, FPS)}
    profile = Profile(
        name="signals",
        fps=FPS,
        sources={"sensor": {"endpoint": "ipc://sensor", "protocol": "msgpack", "time_field": "t"}},
        features={
            "observation.sensor": {"dtype": sensor.dtype, "parts": {"values": part}},
            "observation.state": {"parts": {"joint": {"source": "sensor", "field": "joint", "size": 1}}},
        },
    )
    period_ns, random = sensor.block * SECOND // sensor.hz, np.random.default_rng(0)
    stop_ns = START_NS + seconds * SECOND
    sent = [(at, sensor.message(at, random)) for at in range(START_NS - SECOND, stop_ns + SECOND // 10, period_ns)]
    receiver, began = Receiver(profile, print), time.process_time()
    heard = [message for at, frame in sent if (message := receiver.receive("sensor", [frame], at + 10**6))]
    captured = time.process_time()
    store_take(receiver, heard, seconds, root)
    return captured - began, time.process_time() - captured


def run(options: Options) -> Iterator[Row]:
    for sensor in SENSORS:
        cpu_seconds(sensor, 1, options.scratch / f"{sensor.hz}-warm")
        short = 0.0
        for seconds in (options.take_s, 10 * options.take_s):
            capture, builder = cpu_seconds(sensor, seconds, root := options.scratch / f"{sensor.hz}-{seconds}")
            size = sum(path.stat().st_size for path in (root / "data").rglob("*.parquet"))
            yield Row(
                f"{sensor.name}, {seconds} s: share of a core; rows on disk",
                f"capture {capture / seconds:.1%}, builder {builder / seconds:.1%}; {size / seconds / 1e3:.0f} kB/s",
                *([ratio((capture + builder) / short, "≤", MOST_GROWTH)] if short else []),
            )
            short = capture + builder
