"""Runs an example on another address, with a small stand-in for GELLO: SCRIPT ENDPOINT [ARGUMENTS]"""

import sys
import time
from pathlib import Path
from types import SimpleNamespace as Bag

import numpy as np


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
    "gello.env": Bag(RobotEnv=RobotEnv),
    "gello.agents.gello_agent": Bag(GelloAgent=gello_agent),
    "gello.zmq_core.robot_node": Bag(ZMQClientRobot=Bag),
}
_, script, endpoint, *arguments = sys.argv
sys.argv = [script, *arguments]
source = Path(script).read_text()
assert source.count("tcp://127.0.0.1:5590") == 1
exec(compile(source.replace("tcp://127.0.0.1:5590", endpoint), script, "exec"), {"__name__": "__main__"})
