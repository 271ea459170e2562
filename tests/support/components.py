"""The heavy components that `make test-all` and `make bench` use, each in an environment of its own under .envs/.

Run this module to set up all of them, or those named.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).parents[2]
# As root, LeRobot's AV1 encoder takes real-time priority, and the tests beside it would get no CPU.
NO_REAL_TIME = ["setpriv", "--bounding-set=-sys_nice"] if sys.platform == "linux" and not os.geteuid() else []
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


def python_of(name):
    python = PROJECT / ".envs" / name / "bin/python"
    assert python.exists(), f"{name} is not set up: run `make components`"
    return python


def run_in(name, script, *arguments, env=None):
    """Runs a script of tests/scripts offline, and returns the JSON on the last line that it prints."""
    command = [*NO_REAL_TIME, python_of(name), PROJECT / "tests/scripts" / script, *map(str, arguments)]
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(PROJECT / ".envs/hf"), "PYTHONPATH": str(PROJECT)}
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | offline | (env or {}))
    assert done.returncode == 0, done.stderr[-4000:]
    return json.loads(done.stdout.splitlines()[-1])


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
    uv("pip", "install", "--compile-bytecode", "--python", python_of(name), *requirements)
    stamp.write_text(wanted)


if __name__ == "__main__":
    for component in sys.argv[1:] or COMPONENTS:
        set_up(component)
