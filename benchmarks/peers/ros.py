"""Records the plain rig, and the same rig from rclpy publishers. It runs in the `ros2` component's network."""

import json
import sys
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mean
from typing import Any

import rclpy
from builtin_interfaces.msg import Time
from sensor_msgs.msg import CompressedImage, JointState
from std_msgs.msg import Header

from benchmarks import footage
from benchmarks.peers.features import FPS, JOINTS
from benchmarks.rig import STATE_HZ, Rig
from benchmarks.scenes import Scene, Stage

NAMES = [f"joint_{number}" for number in range(JOINTS)]


class RosRig(Rig):
    def send_cameras(self, node: Any) -> None:
        def jpeg(camera: int) -> Callable[[int], dict[str, Any]]:
            return lambda number: {"format": "jpeg", "data": array("B", self._clip.jpeg(number, camera))}

        self.cameras.stop()
        del self.settings["sources"]["cams"]
        self.settings["cameras"] = {name: {"source": f"{name}_topic"} for name in self._names}
        self._send(node, FPS, CompressedImage, {f"{name}_topic": jpeg(n) for n, name in enumerate(self._names)})

    def send_arm(self, node: Any) -> None:
        """The state and the action are two topics."""

        def joints(_: int) -> dict[str, Any]:
            return {"name": NAMES, "position": self._random.normal(size=JOINTS).tolist()}

        self._arm.stop()
        del self.settings["sources"]["arm"]
        for key, source in (("observation.state", "state"), ("action", "target")):
            self.settings["features"][key] = {"parts": {"arm": {"source": source, "field": "position", "names": NAMES}}}
        self._send(node, STATE_HZ, JointState, {"state": joints, "target": joints})

    def _send(self, node: Any, rate_hz: int, kind: type, topics: dict[str, Callable[[int], dict[str, Any]]]) -> None:
        publishers = {topic: node.create_publisher(kind, topic, 10) for topic in topics}
        self.settings["sources"] |= {topic: {"endpoint": f"ros2:/{topic}"} for topic in topics}

        def publish(number: int, stamp: float) -> bytes:
            header = Header(stamp=Time(sec=int(stamp), nanosec=int(stamp % 1 * 1e9)))
            for topic, values in topics.items():
                publishers[topic].publish(kind(header=header, **values(number)))
            return b""  # nothing subscribes to the ZeroMQ side

        self._publish(rate_hz, publish)


class RosStage(Stage):
    @contextmanager
    def rig(self) -> Iterator[Rig]:
        node = rclpy.create_node("rig")
        with RosRig(self.clip, self.folder) as rig:
            rig.send_cameras(node)
            if self.scene.name == "all":
                rig.send_arm(node)
            yield rig
        node.destroy_node()


def main(scratch: str, seconds: str, video: str) -> None:
    rclpy.init()
    pictures = footage.load(Path(video) if video else None, 60)

    def cpu_ms(kind: type[Stage], name: str) -> float:
        return kind.of(Scene(name), pictures, Path(scratch)).recorded(float(seconds)).cpu_ms

    before = cpu_ms(Stage, "plain")
    costs = {name: cpu_ms(RosStage, name) for name in ("cameras", "all")}
    print(json.dumps(costs | {"plain": mean([before, cpu_ms(Stage, "plain")])}))


if __name__ == "__main__":
    main(*sys.argv[1:])
