"""A private network for ROS processes, since DDS discovery sends multicast."""

import os
import subprocess
from contextlib import ExitStack, contextmanager

from .components import PROJECT, python_of

# Fast DDS also meets its peers in /dev/shm, and a killed process leaves its files there.
_SET_UP = "ip link set lo up && mount -t tmpfs tmpfs /dev/shm && echo up && read _"


class RosNetwork:
    def __init__(self, holder, home, held):
        inside = ["nsenter", f"--target={holder}", "--user", "--net", "--mount", "--preserve-credentials"]
        settings = [f"ROS_HOME={home}", "ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST", f"PYTHONPATH={PROJECT}"]
        # `recorder` is a Python script, so this prefix runs it in the ROS environment too.
        self.python = [*inside, f"--wd={PROJECT}", "env", *settings, str(python_of("ros2"))]
        self._held = held

    def run(self, *arguments):
        options = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL, "timeout": 200}
        done = subprocess.run([*self.python, *map(str, arguments)], **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def start(self, module, *arguments):
        """Returns once it has printed a line."""
        command = [*self.python, "-m", module, *map(str, arguments)]
        process = self._held.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self._held.callback(process.kill)
        assert process.stdout.readline(), f"{module} has ended"
        return process


@contextmanager
def ros_network(home):
    command = ["unshare", "--map-root-user", "--net", "--mount", "sh", "-c", _SET_UP]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | {"PATH": f"{os.defpath}:/usr/sbin:/sbin"}, **pipes) as holder:
        assert holder.stdout.readline(), "ROS needs a private network: allow unshare, and install iproute2"
        with ExitStack() as held:
            yield RosNetwork(holder.pid, home, held)
