"""The heavy components that `make test-all` and `make bench` use, each in an environment of its own under .envs/.

Run this module to set up all of them, or those named.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT = Path(__file__).parents[2]
# LeRobot must leave the CPU to the real-time tests beside it. As root, its AV1 encoder would take real-time priority.
LOW_PRIORITY = ["nice", *(["setpriv", "--bounding-set=-sys_nice"] * (sys.platform == "linux" and not os.geteuid()))]
SCRIPTS = PROJECT / "tests/scripts"
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(PROJECT / ".envs/hf"), "PYTHONPATH": str(PROJECT)}
ROS_PACKAGES = ["ros-rclpy[fastrtps]", "ros-sensor-msgs", "ros-trajectory-msgs"]
COMPONENTS = {  # name: Python versions, requirements
    # Below 3.14, where `lerobot-train` cannot parse its flags. So tests meet the statistics of `datasketches` too.
    "lerobot-0.7.1": (">=3.12,<3.14", ["lerobot[training]==0.7.1", "lerobot[sarm]", "-e", f"{PROJECT}[cluster]"]),
    # Apart, because diffusers needs huggingface_hub 1, and the others are tested with the newest.
    "snapshot": ("3.14", ["lerobot==0.7.1", "-e", f"{PROJECT}[snapshot]"]),
    "lerobot-0.3.3": (">=3.10,<3.13", ["lerobot==0.3.3", "av<16"]),  # its torchvision cannot open a video with av 19
    # A third party's build of Kilted. NumPy is the version that Humble and SONIC need.
    "ros2": ("3.12", [*ROS_PACKAGES, "numpy==1.26.4", "-e", str(PROJECT)]),
}
_idle_servers = {}


def python_of(name):
    python = PROJECT / ".envs" / name / "bin/python"
    assert python.exists(), f"{name} is not set up: run `make components`"
    return python


def run_in(name, script, *arguments, env=None):
    """Runs a script of tests/scripts offline, and returns the JSON on the last line that it prints.

    With `env`, even an empty one, the script gets a new process. Otherwise it may get a fork that has LeRobot imported.
    """
    arguments = [str(each) for each in (SCRIPTS / script, *arguments)]
    if env is None and name.startswith("lerobot"):
        status, output, errors = _run_in_fork(name, arguments)
    else:
        command = [*LOW_PRIORITY, python_of(name), *arguments]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | OFFLINE | (env or {}))
        status, output, errors = done.returncode, done.stdout, done.stderr
    assert status == 0, errors[-4000:]
    return json.loads(output.splitlines()[-1])


def _run_in_fork(name, arguments):
    server = _idle_servers.pop(name, None) or subprocess.Popen(  # it ends when its input closes
        [*LOW_PRIORITY, python_of(name), SCRIPTS / "fork_server.py"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | OFFLINE,
    )
    with tempfile.TemporaryDirectory() as folder:
        output, errors = Path(folder, "output"), Path(folder, "errors")
        print(json.dumps([arguments, str(output), str(errors)]), file=server.stdin, flush=True)
        status = next(int(line.split()[1]) for line in server.stdout if line.startswith("status "))
        _idle_servers[name] = server
        return status, output.read_text(), errors.read_text()


def uv(*arguments):
    """Returns what it prints. It takes a Python from PATH, to which we add pyenv's, and downloads one if none fits."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    folders = sorted(pyenv.glob("versions/3.*/bin"))
    path = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
    env = {"UV_SYSTEM_CERTS": "1"} | dict(os.environ) | {"PATH": path}
    command = [sys.executable, "-m", "uv", "--quiet", *arguments]
    return subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout


def set_up(name):
    versions, requirements = COMPONENTS[name]
    folder = PROJECT / ".envs" / name
    stamp, wanted = folder / "installed.txt", f"{versions}\n{requirements}\n{(PROJECT / 'pyproject.toml').read_text()}"
    installed = stamp.read_text() if stamp.exists() else ""
    if installed == wanted:
        return
    print(f"Setting up {name} in {folder}", flush=True)
    if not (folder / "bin/python").exists() or not installed.startswith(f"{versions}\n"):
        uv("venv", "--clear", "--no-project", "--python", versions, folder)
    uv("pip", "install", "--python", python_of(name), *requirements)
    stamp.write_text(wanted)


if __name__ == "__main__":
    for component in sys.argv[1:] or COMPONENTS:
        set_up(component)
