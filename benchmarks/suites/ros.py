"""Recording from ROS 2, beside the plain rig in the same environment. The recorder's node is counted."""

import json
from collections.abc import Iterator

from benchmarks.processes import run_to_end
from benchmarks.rows import Row, ratio
from benchmarks.suites import Options
from tests.support.ros import ros_network

RIGS = {"cameras": "ROS JPEG cameras", "all": "ROS JPEG cameras and two 200 Hz joint topics"}


def run(options: Options) -> Iterator[Row]:
    with ros_network(options.scratch / "ros") as ros:
        arguments = options.scratch, options.take_s, options.video.resolve() if options.video else ""
        costs = json.loads(run_to_end(*ros.python, "-m", "benchmarks.peers.ros", *arguments).printed)
    for rig, name in RIGS.items():
        check = ratio(costs[rig] / costs["plain"], "≤", 1.5)
        yield Row(f"{name}: CPU per image", f"{costs[rig]:.2f} ms", check, beside=f"plain {costs['plain']:.2f} ms")
