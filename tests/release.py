"""`make release-check`: installs the last commit as users would, in new environments outside the checkout.

Run this module for all the steps, or for those named.
"""

import json
import os
import re
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import click

from tests.support.components import PROJECT, uv

OLDEST = "3.10"
NEEDS_EXTRA = {
    "hub": ["pull", "lab/blocks", "copy"],
    "lerobot": ["bridge"],
    "sarm": ["annotate", "recordings/demo", "--reward-model-path", "."],
    "cluster": ["annotate", "recordings/demo", "--workers", "2"],
    "snapshot": ["snapshot", "recordings/demo", "--output", "snapshot"],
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
        uv("pip", "install", "--compile-bytecode", "--python", environment / "bin/python", *requirements)
        return environment / "bin"

    def lowest(self, *extras):
        """Arguments that hold each direct dependency at its lower bound."""
        return "--constraints", self.resolve("--resolution", "lowest-direct", *(f"--extra={name}" for name in extras))

    def resolve(self, *options):
        """Returns a file of the core's versions for the oldest Python."""
        pins = self.folder / "versions.txt"
        uv("pip", "compile", self.clone / "pyproject.toml", "--python", OLDEST, "--output-file", pins, *options)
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
            yield next(link[0] for line in server.stdout if (link := re.search(r"http://127\.0\.0\.1:\d+", line)))
        finally:
            server.terminate()
            server.communicate()


def try_out(trial, programs):
    run(programs, "recorder", "demo")
    run(programs, "recorder", "check", "recordings/demo")
    listed = {line.split()[0] for line in run(programs, "recorder", "profiles").splitlines()}
    assert listed == {path.stem for path in (trial.clone / "hardware_configs").glob("*.yaml")}, listed
    static, fetch = trial.clone / "recorder/review/static", build_opener(ProxyHandler({})).open
    pages = {
        "review.html": ["review", "recordings/demo", "--port", "0"],
        "live/index.html": ["demo", "live", "--web-port", "0"],
    }
    for page, arguments in pages.items():
        with serving(programs, *arguments) as link:
            assert fetch(link).read() == (static / page).read_bytes(), page
            for file in static.rglob("*.*"):
                assert fetch(f"{link}/static/{file.relative_to(static)}").read() == file.read_bytes(), file


def wheel(trial):
    built = trial.wheel()
    try_out(trial, trial.install(OLDEST, built, *trial.lowest()))  # in `lowest`, the extras raise some of these
    try_out(trial, trial.install(newest_python(), built))


def git(trial):
    for python in (OLDEST, newest_python()):
        try_out(trial, trial.install(python, f"git+{trial.clone.as_uri()}"))


def aarch64(trial):
    trial.resolve("--python-platform", "aarch64-manylinux_2_31", "--only-binary", ":all:")  # Ubuntu 20.04's glibc


def lerobot(trial):
    programs = trial.install(">=3.12,<3.14", trial.wheel(), "lerobot[dataset]==0.7.1")
    run(programs, "recorder", "demo")
    load = "from lerobot.datasets.lerobot_dataset import LeRobotDataset as D; D('local/demo', 'recordings/demo')[0]"
    run(programs, "python", "-c", f"import os; os.environ['HF_HUB_OFFLINE'] = '1'; {load}")


def extras(trial):
    programs = trial.install(newest_python(), trial.wheel())
    run(programs, "recorder", "demo")
    said = {extra: run(programs, "recorder", *arguments, status=1) for extra, arguments in NEEDS_EXTRA.items()}
    said["training"] = run(programs, "python", "-c", "import recorder.training.batches", status=1)
    for extra, text in said.items():
        assert f'pip install ".[{extra}]"' in text, text


def lowest(trial):
    quick_suite(trial, trial.install(OLDEST, "-e", f"{trial.clone}[dev]", *trial.lowest("hub", "cluster")))


def newest(trial):
    quick_suite(trial, trial.install(newest_python(), "-e", f"{trial.clone}[dev]"))


def quick_suite(trial, programs):
    subprocess.run([programs / "pytest", "-q", "-n", "4", "--dist", "worksteal"], cwd=trial.clone, check=True)


STEPS = {step.__name__: step for step in (wheel, git, aarch64, lerobot, extras, lowest, newest)}


@click.command()
@click.argument("steps", nargs=-1, type=click.Choice(list(STEPS)))
def main(steps):
    os.environ["RECORDER_SPEAK"] = "0"
    os.environ.pop("PYTHONPATH", None)
    for name in steps or STEPS:
        with tempfile.TemporaryDirectory() as folder:
            STEPS[name](Trial(Path(folder)))
        click.echo(f"{name}: passed")


if __name__ == "__main__":
    main()
