"""Passes ROS 2 topics on to `recorder record DIR --profile publisher --task TEXT`. Set JOINTS, and remap the topics:

    python ros2_node.py --ros-args -r image:=/camera/color/image_raw

It is tested against stand-ins for rclpy, sensor_msgs and cv_bridge, and not against ROS itself.
"""

from contextlib import suppress
from functools import partial

import rclpy
from cv_bridge import CvBridge
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image, JointState

from recorder import Publisher

JOINTS = ["shoulder", "elbow", "gripper"]
FEATURES = {"joint_states": "observation.state", "joint_commands": "action"}


def seconds(message: Image | JointState) -> float | None:
    """None, which means now, where the sender left the stamp at zero."""
    return message.header.stamp.sec + message.header.stamp.nanosec / 1e9 or None


class RecorderNode(Node):
    def __init__(self, publisher: Publisher) -> None:
        super().__init__("recorder")
        self.publisher, self.pictures = publisher, CvBridge()
        self.create_subscription(Image, "image", self.on_image, qos_profile_sensor_data)
        for topic in FEATURES:
            self.create_subscription(JointState, topic, partial(self.on_joints, topic), qos_profile_sensor_data)

    def on_image(self, message: Image) -> None:
        rgb = self.pictures.imgmsg_to_cv2(message, "rgb8")
        self.publisher.send({"front": rgb}, captured_at=seconds(message), topic="camera")

    def on_joints(self, topic: str, message: JointState) -> None:
        positions = dict(zip(message.name, message.position, strict=False))  # ROS promises no order
        if positions.keys() >= set(JOINTS):  # other nodes may publish other joints here
            values = {FEATURES[topic]: [positions[name] for name in JOINTS]}
            self.publisher.send(values, captured_at=seconds(message), topic=topic)


if __name__ == "__main__":
    rclpy.init()
    names, topics = dict.fromkeys(FEATURES.values(), JOINTS), ["camera", *FEATURES]
    with Publisher("tcp://127.0.0.1:5590", names=names, topics=topics) as publisher, suppress(KeyboardInterrupt):
        rclpy.spin(RecorderNode(publisher))
    rclpy.try_shutdown()
