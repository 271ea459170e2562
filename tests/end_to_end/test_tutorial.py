"""The tutorial's own commands, in the environment that has what its install line asks for."""

import os
import re
import shlex
import subprocess

import numpy as np
import pytest

from tests.support.components import COMPONENTS, LOW_PRIORITY, PROJECT, python_of
from tests.support.reading import read_episodes

COMPONENT = "lerobot-0.7.1"
PAGE = (PROJECT / "docs/start/tutorial.md").read_text("utf-8")
INSTALL, *STEPS = re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL)


def test_the_tutorial_installs_what_it_is_tested_with():
    _, _, project, *wanted = shlex.split(INSTALL[1].splitlines()[-1])
    assert project == "." and wanted and set(wanted) <= set(COMPONENTS[COMPONENT][1])


@pytest.mark.heavy
def test_the_tutorial_gives_a_policy(tmp_path):
    env = os.environ | {
        "PATH": os.pathsep.join([str(python_of(COMPONENT).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(PROJECT),
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(tmp_path / "hf"),
        "OMP_NUM_THREADS": "1",  # idle threads spin, beside other tests
    }
    said = ""
    for language, code in STEPS:
        shortened = re.sub(r"--steps=\d+", "--steps=20", code)
        command = [
            *LOW_PRIORITY * ("demo" not in code),
            *{"sh": ["sh", "-ec"], "python": ["python", "-c"]}[language],
            shortened,
        ]
        done = subprocess.run(command, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.returncode == 0, f"{code}\n{done.stdout[-2000:]}\n{done.stderr[-4000:]}"
        said += done.stdout + done.stderr

    for quoted in ("Finished: 3 kept, 1 discarded", "LeRobot: ready", "Unknown fields in DatasetInfo"):
        assert quoted in PAGE and quoted in said
    root = tmp_path / "recordings/tutorial"
    assert (len(read_episodes(root)), len(read_episodes(root / "discarded"))) == (3, 1)
    first, *_, last = map(float, re.findall(r" loss:(\S+)", said))
    assert last < first / 2
    action = np.array(re.search(r"policy: +\[(.*)\]", said)[1].split(), float)
    assert action.shape == (6,) and np.isfinite(action).all()
