"""`make release-check`: installs the last commit as users would, in new environments outside the checkout.

Run this module for all the steps, or for those named.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock
from urllib.request import ProxyHandler, build_opener

import click

from recorder.extras import installs_on
from tests.support.components import PROJECT, uv

OLDEST = "3.10"
OLDEST_MACOS = "14.0"
WHEELS_ONLY = ("--only-binary", ":all:")
DEMO = "recordings/demo"
PACKAGED = {"recorder": "recorder", "apps": "recorder/apps", "hardware_configs": "recorder/hardware_configs"}
NEEDS_EXTRA = {
    "hub": ["recorder", "push", "nowhere", "lab/blocks"],
    "lerobot": ["recorder", "bridge"],
    "sarm": ["recorder", "annotate", DEMO, "--reward-model-path", "."],
    "snapshot": ["recorder", "snapshot", DEMO, "--output", "snapshot"],
    "training": ["python", "-c", "from recorder.training import make_loaders"],
    "cluster": ["recorder", "annotate", DEMO, "--workers", "2"],
}


def newest_python():
    pythons = json.loads(uv("python", "list", "cpython", "--only-installed", "--output-format", "json"))
    return f"3.{max(python['version_parts']['minor'] for python in pythons if python['version'].startswith('3.'))}"


class Trial:
    """A clone of the last commit, in a scratch folder."""

    def __init__(self, folder):
        self.folder, self.clone = folder, folder / "clone"
        subprocess.run(["git", "clone", "--quiet", PROJECT, self.clone], check=True)
        (folder / "shared").symlink_to(PROJECT.parent / "shared")  # the sample datasets, for tests that use them

    def wheel(self):
        uv("build", "--wheel", "--out-dir", self.folder / "dist", self.clone)
        return next((self.folder / "dist").glob("*.whl"))

    def install(self, python, *requirements):
        """Returns the new environment's bin folder."""
        environment = Path(tempfile.mkdtemp(dir=self.folder))
        uv("venv", "--no-project", "--python", python, environment)
        uv("pip", "install", "--python", environment / "bin/python", *requirements)
        return environment / "bin"

    def lowest(self, *options):
        """Arguments that hold each direct dependency at its lower bound."""
        return "--constraints", self.resolve("--resolution", "lowest-direct", *options)

    def resolve(self, *options, python=OLDEST):
        """Returns a file of the versions that are chosen."""
        pins = self.folder / "versions.txt"
        uv("pip", "compile", self.clone / "pyproject.toml", "--python", python, "--output-file", pins, *options)
        return pins


def run(programs, name, *arguments, status=0):
    """Runs a program of an environment, in that environment's folder, and returns all that it prints."""
    command = [programs / name, *arguments]
    done = subprocess.run(command, cwd=programs.parent, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == status, f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr


@contextmanager
def serving(programs, *arguments):
    """Runs a command that serves a page, and gives the link that it prints."""
    command = [programs / "recorder", *arguments]
    with subprocess.Popen(
        command, cwd=programs.parent, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield next(link[0] for line in server.stdout if (link := re.search(r"http://\S+", line)))
        finally:
            server.terminate()
            server.communicate()


def try_out(trial, programs):
    site = next(programs.parent.glob("lib/*/site-packages"))
    for name in subprocess.check_output(["git", "ls-files", *PACKAGED], cwd=trial.clone, text=True).splitlines():
        folder, _, rest = name.partition("/")
        assert (site / PACKAGED[folder] / rest).is_file(), f"{name} is not installed: list it in pyproject.toml"
    run(programs, "recorder", "demo")
    run(programs, "recorder", "check", DEMO)
    assert "g1_sonic" in run(programs, "recorder", "profiles")
    static, fetch = trial.clone / "recorder/web/static", build_opener(ProxyHandler({})).open
    pages = {"review.html": ["review", DEMO], "live/index.html": ["demo", "live"]}
    for page, arguments in pages.items():
        with serving(programs, *arguments, "--web-port", "0") as link:
            assert fetch(link).read() == (static / page).read_bytes(), page


def add_extras(programs):
    """Every line that is printed must resolve from wheels, or be for another Python.

    One is run as it stands, and its command must then work.
    """
    lines = {extra: run(programs, *command, status=1).splitlines()[-1] for extra, command in NEEDS_EXTRA.items()}
    minor = int(run(programs, "python", "-c", "import sys; print(sys.version_info.minor)"))
    for extra, line in lines.items():
        if not installs_on(extra, minor):
            assert line.strip() == f'pip install ".[{extra}]"', line
            continue
        requirements = [word for word in shlex.split(line) if ">=" in word]
        assert requirements and "pip install" in line, line
        uv("pip", "install", "--dry-run", "--python", programs / "python", *WHEELS_ONLY, *requirements)
    subprocess.run(lines["cluster"], shell=True, check=True, capture_output=True)
    run(programs, *NEEDS_EXTRA["cluster"])


def wheel(trial):
    built = trial.wheel()
    try_out(trial, trial.install(OLDEST, built, *trial.lowest()))  # in `lowest`, the extras raise some of these
    try_out(trial, programs := trial.install(newest_python(), built))
    built.unlink()
    add_extras(programs)  # with uv, as there is no pip


def git(trial):
    for python in (OLDEST, newest_python()):
        try_out(trial, programs := trial.install(python, f"git+{trial.clone.as_uri()}", "pip"))
    add_extras(programs)


def extras(trial):
    for extra in NEEDS_EXTRA:
        for minor in range(int(OLDEST[2:]), int(newest_python()[2:]) + 1):
            if installs_on(extra, minor):
                compiled = ("--no-binary", "lz4") if minor >= 15 else ()
                trial.resolve("--upgrade", f"--extra={extra}", *WHEELS_ONLY, *compiled, python=f"3.{minor}")


def aarch64(trial):
    trial.resolve("--python-platform", "aarch64-manylinux_2_31", *WHEELS_ONLY)  # Ubuntu 20.04's glibc


def macos(trial):
    """Apple silicon. uv takes the oldest macOS to support from this variable."""
    with mock.patch.dict(os.environ, MACOSX_DEPLOYMENT_TARGET=OLDEST_MACOS):
        for python in (OLDEST, (trial.clone / ".python-version").read_text().strip()):
            trial.resolve("--upgrade", "--python-platform", "aarch64-apple-darwin", *WHEELS_ONLY, python=python)


def numpy1(trial):
    """As beside ROS 2 Jazzy or SONIC: NumPy 1.26, and the newest of all else."""
    try_out(trial, programs := trial.install("3.12", trial.wheel(), "numpy==1.26.4"))
    run(programs, "recorder", "annotate", DEMO)
    run(programs, "recorder", "export", DEMO, "--output", "exported", "--format", "v2.1")
    run(programs, "recorder", "check", "exported", "--deep")


def lerobot(trial):
    programs = trial.install(">=3.12,<3.15", trial.wheel(), "lerobot[dataset]==0.7.1")
    run(programs, "recorder", "demo")
    load = f"from lerobot.datasets.lerobot_dataset import LeRobotDataset as D; D('local/demo', {DEMO!r})[0]"
    run(programs, "python", "-c", f"import os; os.environ['HF_HUB_OFFLINE'] = '1'; {load}")


def lowest(trial):
    (numpy := trial.folder / "numpy.txt").write_text("numpy==1.26.0")  # datatrove, which some tests use, asks for 2
    forced = "--overrides", numpy
    pins = trial.lowest("--extra=hub", "--extra=cluster", *forced)
    programs = trial.install(OLDEST, "-e", f"{trial.clone}[dev]", *pins, *forced)
    assert run(programs, "python", "-c", "import numpy; print(numpy.__version__)").startswith("1.26.")
    run_tests(trial, programs, "not (heavy or exhaustive)")


def newest(trial):
    programs = trial.install(newest_python(), "-e", f"{trial.clone}[dev]")
    run_tests(trial, programs, "not (slow or heavy or exhaustive)")  # CI runs the slow ones with the newest libraries


def run_tests(trial, programs, marks):
    os.sync()  # or the install's files would keep the disk busy during timed tests
    command = [programs / "pytest", "-q", "-n", "4", "--dist", "worksteal", "-m", marks]
    subprocess.run(command, cwd=trial.clone, check=True)


STEPS = {step.__name__: step for step in (wheel, git, extras, aarch64, macos, numpy1, lerobot, lowest, newest)}


@click.command()
@click.argument("steps", nargs=-1, type=click.Choice(list(STEPS)))
def main(steps):
    os.environ["RECORDER_SPEAK"] = "0"
    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)  # for uv
    os.environ.setdefault("UV_SYSTEM_CERTS", "1")
    os.environ.pop("PYTHONPATH", None)
    for name in steps or STEPS:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["RECORDER_SOCKETS"] = f"{folder}/sockets"
            os.environ["RECORDER_TOKEN_FILE"] = f"{folder}/token"
            STEPS[name](Trial(Path(folder)))
        click.echo(f"{name}: passed")


if __name__ == "__main__":
    main()
