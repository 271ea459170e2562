"""Runs an example on another address, with small stand-ins for ROS 2 and GELLO: SCRIPT ENDPOINT [ARGUMENTS]"""

import itertools
import sys
import time
from pathlib import Path
from types import SimpleNamespace as Bag

import numpy as np

from tests.support.pictures import numbered


class Node:
    def __init__(self, name):
        self.callbacks = {}

    def create_subscription(self, kind, topic, callback, qos):
        self.callbacks[topic] = callback


def spin(node):
    """Joints come in another order than the example's, and the camera starts late."""
    began = time.monotonic()
    for step in itertools.count():
        time.sleep(max(0, began + step / 30 - time.monotonic()))
        header = Bag(stamp=Bag(sec=100 + step // 30, nanosec=step % 30 * 10**9 // 30))
        names = ["gripper", "elbow", "shoulder"]
        node.callbacks["joint_states"](Bag(header=header, name=["wheel"], position=[7]))
        node.callbacks["joint_states"](Bag(header=header, name=names, position=[3, 2, step]))
        node.callbacks["joint_commands"](Bag(header=header, name=names, position=[6, 5, 4]))
        if step > 45:
            node.callbacks["image"](Bag(header=header, rgb8=numbered(step)))


class RobotEnv:
    def __init__(self, robot, control_rate_hz, camera_dict):
        self.period, self.joints = 1 / control_rate_hz, np.zeros(7)

    def get_obs(self):
        return {"joint_positions": self.joints}

    def step(self, joints):
        self.joints = joints
        time.sleep(self.period)
        return self.get_obs()


def gello_agent(port):
    return Bag(act=lambda observed: observed["joint_positions"] + (1 if port == "far" else 0.125))


sys.modules |= {
    "rclpy": Bag(init=lambda: None, spin=spin, try_shutdown=lambda: None),
    "rclpy.node": Bag(Node=Node),
    "rclpy.qos": Bag(qos_profile_sensor_data=None),
    "cv_bridge": Bag(CvBridge=lambda: Bag(imgmsg_to_cv2=getattr)),
    "sensor_msgs.msg": Bag(Image=Bag, JointState=Bag),
    "gello.env": Bag(RobotEnv=RobotEnv),
    "gello.agents.gello_agent": Bag(GelloAgent=gello_agent),
    "gello.zmq_core.robot_node": Bag(ZMQClientRobot=Bag),
}
_, script, endpoint, *arguments = sys.argv
sys.argv = [script, *arguments]
source = Path(script).read_text()
assert source.count("tcp://127.0.0.1:5590") == 1
exec(compile(source.replace("tcp://127.0.0.1:5590", endpoint), script, "exec"), {"__name__": "__main__"})
