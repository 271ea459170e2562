"""What to install for the parts that need more than the core."""

import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

from recorder.errors import RecorderError


def require_extra(extra: str, *modules: str, python: str = "3.10") -> None:
    """Raises, with the install command, if a top-level module is missing. `python` is the extra's oldest Python."""
    missing = next((module for module in modules if find_spec(module) is None), None)
    if missing is None:
        return
    if sys.version_info < tuple(map(int, python.split("."))):
        raise RecorderError(
            f"This needs {missing}, and so Python {python} or newer. Make an environment with that Python, "
            f'and run this in a clone of the recorder:\n  pip install ".[{extra}]"'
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
