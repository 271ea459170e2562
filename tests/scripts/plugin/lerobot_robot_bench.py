"""A LeRobot plugin: an arm that is put together as an SO-101 is, and its leader. Each part notes what happens to it."""

import time
from dataclasses import dataclass
from pathlib import Path

import gymnasium
import numpy as np
from lerobot.envs import EnvConfig
from lerobot.robots import Robot, RobotConfig
from lerobot.teleoperators import Teleoperator, TeleoperatorConfig
from lerobot.utils.decorators import check_if_not_connected

from tests.support.depth import SHAPE, depth_map
from tests.support.pictures import numbered

JOINTS = {"step.pos": float, "elbow.pos": float}
ELBOW_LIMIT = 5.0


class Part:
    def __init__(self, name, config):
        self.name, self.settings, self.is_connected = name, config, False

    def note(self, what):
        with Path(self.settings.port).open("a") as notes:
            notes.write(f"{self.name} {what}\n")

    def connect(self):
        if self.settings.fault == f"{self.name}_absent":
            raise ConnectionError(f"no {self.name}")
        self.is_connected = True
        self.note("on")

    def disconnect(self, disable_torque=True):
        print(self.name, "is leaving", flush=True)
        self.note("leaving")
        time.sleep(0.1)
        if self.settings.fault == f"{self.name}_clings":
            raise OSError("no answer")
        self.is_connected = False
        self.note("off" if disable_torque else "holding")


@RobotConfig.register_subclass("bench_arm")
@dataclass
class BenchArmConfig(RobotConfig):
    port: str
    fault: str = ""
    disable_torque_on_disconnect: bool = True


class Device:
    is_calibrated = True
    action_features = JOINTS

    def calibrate(self):
        pass

    def configure(self):
        pass

    def __del__(self):
        """Without LeRobot's safety net, which would hide a disconnection that was missed."""


class BenchArm(Device, Robot):
    config_class, name = BenchArmConfig, "bench_arm"
    observation_features = JOINTS | {"front": numbered(0).shape, "front_depth": (*SHAPE, 1)}

    def __init__(self, config):
        super().__init__(config)
        self.config, self.step = config, -1
        self.bus, self.cameras = Part("bus", config), {"front": Part("camera", config)}

    @property
    def is_connected(self):
        return self.bus.is_connected and self.cameras["front"].is_connected

    def connect(self, calibrate=True):
        self.bus.connect()
        if self.config.fault == "asks":
            input("Move the arm to the middle of its range")
        self.cameras["front"].connect()

    def get_observation(self):
        self.step += 1
        if self.step % 50 == 3:
            self.bus.note(f"step {self.step}")
        if self.step == 3 and self.config.fault == "hangs":
            time.sleep(1000)
        if self.step == 3 and self.config.fault == "unplugged":
            self.cameras["front"].is_connected = False
            raise TimeoutError("no picture")
        picture = None if self.step == 2 and self.config.fault == "blinks" else numbered(self.step)
        if self.config.fault == "large":
            picture = np.zeros((480, 640, 3), np.uint8)
        depth = depth_map(self.step)[..., None]
        return {"elbow.pos": 0.25, "step.pos": self.step, "front": picture, "front_depth": depth}

    def send_action(self, action):
        return action | {"elbow.pos": min(action["elbow.pos"], ELBOW_LIMIT)}

    @check_if_not_connected
    def disconnect(self):
        self.bus.disconnect(self.config.disable_torque_on_disconnect)
        self.cameras["front"].disconnect()


@TeleoperatorConfig.register_subclass("bench_leader")
@dataclass
class BenchLeaderConfig(TeleoperatorConfig):
    port: str
    fault: str = ""


class BenchLeader(Device, Teleoperator):
    config_class, name = BenchLeaderConfig, "bench_leader"
    feedback_features = {}

    def __init__(self, config):
        super().__init__(config)
        self.bus, self.step = Part("leader", config), -1

    @property
    def is_connected(self):
        return self.bus.is_connected

    def connect(self, calibrate=True):
        self.bus.connect()

    def get_action(self):
        self.step += 1
        return {"elbow.pos": float(self.step % 10), "step.pos": self.step + 0.5}

    def send_feedback(self, feedback):
        pass

    @check_if_not_connected
    def disconnect(self):
        self.bus.disconnect()


class BenchEnv(gymnasium.Env):
    """A simulator whose first joint counts the steps of its episode."""

    metadata = {"render_modes": [], "render_fps": 30}
    action_space = gymnasium.spaces.Box(-1e6, 1e6, (2,))
    observation_space = gymnasium.spaces.Dict(
        {"agent_pos": action_space, "pixels": gymnasium.spaces.Box(0, 255, numbered(0).shape, np.uint8)}
    )

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        return self.observe(), 0.0, False, False, {}

    def observe(self):
        return {"agent_pos": np.float32([self.steps, 0]), "pixels": numbered(self.steps)}


gymnasium.register("gym_bench/count", BenchEnv, max_episode_steps=5)


@EnvConfig.register_subclass("bench")
@dataclass
class BenchEnvConfig(EnvConfig):
    task: str = "count"

    def sim_settings(self):
        return super().sim_settings() | dict.fromkeys(["state_names", "action_names"], tuple(JOINTS))
