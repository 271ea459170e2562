"""A ROS 2 node that publishes the named parts of a rig: EPOCH PART...

Each picture shows its number, and each signal's first value is its capture time, in seconds since EPOCH.
"""

import heapq
import sys
import time
from array import array

import numpy as np
import rclpy
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseStamped, Twist, WrenchStamped
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, JointState, Joy
from std_msgs.msg import Float32MultiArray, MultiArrayDimension
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from tests.support.pictures import SIZE, jpeg, numbered

RELIABLE = QoSProfile(depth=100)
BEST_EFFORT = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
ONCE = 1e-6  # Hz
CAMERA_DELAY_S = 0.04


def raw(array_, encoding):
    height, width = array_.shape[:2]
    data = array("B", array_.tobytes())
    return Image(height=height, width=width, encoding=encoding, step=len(data) // height, data=data)


def compressed(number, _):
    return CompressedImage(format="rgb8; jpeg compressed bgr8", data=array("B", jpeg(numbered(number))))


def joints(number, t):
    """In another order each time."""
    order = np.roll([0, 1, 2], number)
    names, values = np.array(["shoulder", "elbow", "wrist"]), np.array([t, 2.0, 3.0])
    return JointState(name=names[order].tolist(), position=values[order].tolist())


def trajectory(_, t):
    return JointTrajectory(
        joint_names=["wrist", "elbow", "shoulder"], points=[JointTrajectoryPoint(positions=[6.0, 5.0, t])]
    )


def wrench(number, t):
    message = WrenchStamped()
    message.wrench.force.x, message.wrench.force.y = t, float(number)
    return message


def pose(_, t):
    message = PoseStamped()
    message.pose.position.x = t
    return message


def twist(_, t):
    message = Twist()
    message.linear.x = t
    return message


def tactile(_, t):
    message = Float32MultiArray(data=[t, *map(float, range(1, 256))])
    message.layout.dim = [MultiArrayDimension(size=16, stride=256), MultiArrayDimension(size=16, stride=16)]
    return message


def info(*_):
    k = [100.0, 0.0, 48.0, 0.0, 101.0, 32.0, 0.0, 0.0, 1.0]
    return CameraInfo(width=SIZE[0], height=SIZE[1], k=k, d=[0.0] * 5, distortion_model="plumb_bob")


PARTS = {  # topic, rate, QoS, and what makes a message from its number and time
    "front": ("/front/image_raw/compressed", 30, RELIABLE, compressed),
    "front raw": ("/front/image_raw", 30, BEST_EFFORT, lambda n, _: raw(numbered(n), "rgb8")),
    "info": ("/front/camera_info", ONCE, LATCHED, info),
    "wrist": ("/wrist/image_raw", 30, BEST_EFFORT, lambda n, _: raw(numbered(n)[..., ::-1], "bgr8")),
    "depth": ("/top/depth/image_raw", 30, RELIABLE, lambda n, _: raw(np.full(SIZE[::-1], 1.5 + n % 2, "f4"), "32FC1")),
    "arm": ("/joint_states", 200, RELIABLE, joints),
    "arm, best effort": ("/joint_states", 200, BEST_EFFORT, joints),
    "gripper": ("/joint_states", 50, RELIABLE, lambda _, t: JointState(name=["finger"], position=[t])),
    "command": ("/arm_controller/joint_trajectory", 200, RELIABLE, trajectory),
    "force": ("/wrench", 200, RELIABLE, wrench),
    "pose": ("/tool_pose", 30, BEST_EFFORT, pose),
    "base": ("/cmd_vel", 30, RELIABLE, twist),
    "tactile": ("/tactile", 30, RELIABLE, tactile),
    "joy": ("/joy", 20, RELIABLE, lambda *_: Joy(axes=[0.0, 0.0], buttons=[0, 0, 0])),
}


def main(epoch, parts):
    rclpy.init()
    node, due, publishers = rclpy.create_node("rig"), [], {}
    for part in parts:
        topic, hz, qos, make = PARTS[part]
        publishers[part] = node.create_publisher(type(make(0, 0.0)), topic, qos)
        due.append((0, int((time.time() - epoch) * hz), part))
    print("publishing", flush=True)
    while True:
        at, number, part = heapq.heappop(due)
        _, hz, _, make = PARTS[part]
        time.sleep(min(max(0, at - time.time()), 1e4))
        message = make(number, number / hz)
        if hasattr(message, "header"):
            seconds, nanoseconds = divmod(epoch * 10**9 + round(number / hz * 1e9), 10**9)
            message.header.stamp = Time(sec=seconds, nanosec=nanoseconds)
        publishers[part].publish(message)
        delay = CAMERA_DELAY_S if isinstance(message, Image | CompressedImage) else 0
        heapq.heappush(due, (epoch + (number + 1) / hz + delay, number + 1, part))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
