"""Teleoperates with GELLO, and publishes for `recorder record DIR --profile publisher --task TEXT`.

This moves the robot. Start GELLO's robot node, hold the leader in the robot's pose, and run:

    python gello_loop.py /dev/serial/by-id/YOUR_GELLO

It is tested against a stand-in for the gello package, and not against GELLO itself.
"""

import sys
import time
from contextlib import suppress

import numpy as np
from gello.agents.gello_agent import GelloAgent
from gello.env import RobotEnv
from gello.zmq_core.robot_node import ZMQClientRobot

from recorder import Publisher

CAMERAS = {}  # such as {"wrist": ZMQClientCamera(port=5000, host="127.0.0.1")}
MAX_START_GAP = 0.2  # radians; the robot jumps this far on the first step

env = RobotEnv(ZMQClientRobot(port=6001, host="127.0.0.1"), control_rate_hz=100, camera_dict=CAMERAS)
agent = GelloAgent(port=sys.argv[1])
observed = env.get_obs()
if (gap := np.abs(agent.act(observed) - observed["joint_positions"]).max()) > MAX_START_GAP:
    sys.exit(f"A joint of the leader is {gap:.2f} rad from the robot's. Match the robot's pose, and start again.")

with Publisher("tcp://127.0.0.1:5590", fps=30) as publisher, suppress(KeyboardInterrupt):
    while True:
        captured_at, action = time.time(), agent.act(observed)
        pictures = {name: observed[f"{name}_rgb"] for name in CAMERAS}
        values = {"observation.state": observed["joint_positions"], "action": action, **pictures}
        publisher.send(values, captured_at=captured_at)
        observed = env.step(action)
