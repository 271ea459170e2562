"""What to install for the parts that need more than the core."""

import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

from recorder.errors import RecorderError

# The minor versions of Python 3 for the extras that do not install on all. LeRobot needs 3.12. Its `av` 15 has no
# wheels after 3.14, and `rustypot`, its motor driver, none after 3.13. `pyrealsense2` has none after 3.14.
MINOR_VERSIONS = {
    "realsense": range(10, 15),
    "lerobot": range(12, 14),
    "sarm": range(12, 15),
    "snapshot": range(12, 15),
}


def installs_on(extra: str, minor_version: int) -> bool:
    return extra not in MINOR_VERSIONS or minor_version in MINOR_VERSIONS[extra]


def require_extra(extra: str, *modules: str) -> None:
    """Raises, with the install command, if a top-level module is missing."""
    missing = next((module for module in modules if find_spec(module) is None), None)
    if missing is None:
        return
    if not installs_on(extra, minor := sys.version_info.minor):
        oldest, *_, newest = MINOR_VERSIONS[extra]
        raise RecorderError(
            f"This needs {missing}, of the extra [{extra}], which installs on Python 3.{oldest} to 3.{newest} and not "
            f"on 3.{minor}. Make an environment with such a Python, and run this in a clone of the recorder:\n"
            f'  pip install ".[{extra}]"'
        )
    raise RecorderError(
        f"This needs {missing}, of the extra [{extra}]. To install that, run:\n  {_install_line(extra)}"
    )


def _install_line(extra: str) -> str:
    """Names the extra's dependencies, since no registry has this project and its wheel or URL may be gone."""
    from importlib.metadata import requires

    clone = Path(__file__).parents[1]
    if (clone / "hardware_configs").is_dir():  # an editable install, whose metadata ages as the clone changes
        wanted = ["-e", f"{clone}[{extra}]"]
    else:
        wanted = [line.partition(";")[0] for line in requires("teleop-recorder") or () if f'extra == "{extra}"' in line]
    if find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", *wanted])
    return shlex.join(["uv", "pip", "install", "--python", sys.executable, *wanted])
