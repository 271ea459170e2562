"""What every command has in common: paths, errors, exit statuses and completion."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from recorder.apps.main import COMMANDS

from recorder import Dataset, RecorderError
from recorder.extras import MINOR_VERSIONS, installs_on, require_extra
from recorder.meta.profile.profile import load_profile
from tests.support.command import RECORDER, TASK, Recording, run
from tests.support.editing import command
from tests.support.hub import Hub
from tests.support.review import fetch, reviewing
from tests.support.robot import PATIENT
from tests.support.writing import write

AWKWARD = """-é 100%d #1 [a*]: {b} "c" it's $x"""


def pasted(output, start):
    """The arguments that a shell would make of the printed command that begins with `recorder {start}`."""
    line = re.search(rf"recorder {start} .*", output)[0]
    words = subprocess.check_output(["sh", "-c", rf"printf '%s\0' {line}"], text=True)
    return words.split("\0")[1:-1]


@pytest.mark.slow
def test_awkward_paths_work_in_every_command_and_in_those_that_it_prints(tmp_path, robot, monkeypatch):
    (home := tmp_path / AWKWARD).mkdir()
    (home / "link").symlink_to(AWKWARD)
    (home / "tasks é").write_text(TASK)
    monkeypatch.chdir(home)
    monkeypatch.setenv("HOME", str(home))
    patient = {name: source | PATIENT for name, source in robot.profile()["sources"].items()}
    typed, rig = f"./{AWKWARD}/", robot.write_profile(home, sources=patient).rename(f"{AWKWARD}.yaml")

    with Recording(None, None, arguments=["record", typed, f"--profile={rig}", "--tasks=~/tasks é"]) as recording:
        recording.next("ready")
        for folder in ("link/", f"~/{AWKWARD}"):
            command("send", "c", f"--dir={folder}")
            recording.next("started")
            time.sleep(0.5)
            command("send", "c", f"--dir={folder}")
            recording.next("committed")
        assert recording.stop() == 0
    assert run("recover", "--", AWKWARD).returncode == 0
    for edit in (["discard", typed, 0], ["restore", "link", 0], ["relabel", f"~/{AWKWARD}", 1, "--task", "other"]):
        command(*edit)
    with reviewing(typed) as link:
        assert fetch(link, "/").status == 200

    old, trimmed = f"{AWKWARD} old", f"~{AWKWARD}"  # the second names no user
    command(*pasted(command("check", typed), "export")[:2], "--format", "2.1", f"--output={old}")
    refusal = run("export", "--trim-idle", f"--output={trimmed}", "--", old).stderr
    command(*pasted(command(*pasted(refusal, "annotate")), "export"))
    command("export", "--trim-idle", f"--output={trimmed}", "--", old)
    command("merge", "link", trimmed, f"./{old}-train", "--output=~/all/")
    with pytest.raises(RecorderError, match=r"LeRobot reads .* as a pattern"):
        command("snapshot", typed, "--output", "snapshot")
    with Hub(tmp_path / "hf") as hub:
        assert hub.run("push", home / "link", "lab/blocks").ok and hub.run("pull", "lab/blocks", "~/pulled").ok
    for folder, episodes in (("all", 2), ("pulled", 2)):
        assert json.loads(command("info", folder, "--json"))["episodes"] == episodes
        command("check", folder, "--deep")

    probed = run("probe", robot.endpoints["camera"], "--seconds", 1.5, f"--output={AWKWARD} probe").stdout
    (source,) = load_profile(starter := pasted(probed, "record")[3]).sources
    simulated = run("sim", "--profile", starter, f"--endpoint={source}=ipc://{tmp_path}/a b", "--seconds", 0).stdout
    assert pasted(simulated, "record")[3:6] == [starter, "--endpoint", f"{source}=ipc://{tmp_path}/a b"]


@pytest.mark.parametrize("name", ["annotate", "check", "discard", "export", "info", "merge", "restore", "review"])
def test_a_folder_that_is_no_dataset_is_explained_and_left_alone(name, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "empty").mkdir()
    more = {"discard": [0], "restore": [0]} | dict.fromkeys(["export", "merge"], ("--output", tmp_path / "out"))
    for folder, why in {"missing": "does not exist", "file": "is a file", "empty": "has no meta/info.json"}.items():
        with pytest.raises(RecorderError, match=f"{why}. Name the folder"):
            command(name, tmp_path / folder, *more.get(name, ()))
    assert {path.name for path in tmp_path.rglob("*")} == {"file", "empty"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("recrod", 2, "Did you mean 'record'?"),
        ("record '' --profile demo --task t --overwrite", 2, "it is empty"),
        ("record new --profile demo --task t --format v4", 2, "not one of 'v3.0', 'v2.1'"),
        ("record new --profile demo --task t --reset-time nan", 2, "not a finite number"),
        ("record new --profile ~rig --task t", 1, "neither a file nor a built-in profile"),
        ("recover file/inside", 1, "does not exist"),
        ("info n\udce9", 1, "not valid Unicode in this locale"),
        ("info loop", 1, "Error: loop: Too many levels of symbolic links. Check the path."),
    ],
)
def test_a_mistake_gets_a_line(line, status, said, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "loop").symlink_to("loop")
    done = run(*shlex.split(line), cwd=tmp_path)
    assert done.returncode == status and said in done.stderr.splitlines()[-1]


@pytest.mark.slow
def test_output_survives_a_narrow_encoding_and_a_closed_pipe_or_stream(root):
    write(root, range(3), task="积木 é")
    assert "?? é" in run("info", root, env=os.environ | {"PYTHONIOENCODING": "latin-1"}, encoding="latin-1").stdout
    assert subprocess.run(["sh", "-c", '"$@" <&- >&- 2>&-', "sh", RECORDER, "info", root]).returncode == 0
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as closed:
        done = run("discard", root, 0, capture_output=False, stdout=closed, stderr=subprocess.PIPE)
    assert done.stderr == "" and len(Dataset(root).discarded) == 1


@pytest.mark.slow
def test_ctrl_c_has_a_status_of_its_own(tmp_path):
    arguments = [RECORDER, "probe", f"ipc://{tmp_path}/quiet", "--seconds", "60"]
    heeded = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}  # a shell's background job ignores it
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **heeded) as probe:
        probe.stdout.readline()
        probe.send_signal(signal.SIGINT)
        assert (probe.communicate()[1].strip(), probe.returncode) == ("Interrupted.", 130)


def test_help_loads_nothing_heavy():
    script = """from recorder.apps.main import COMMANDS, cli; import sys
for name in COMMANDS: cli([name, "--help"], standalone_mode=False)
sys.exit(", ".join({"av", "cv2", "numpy", "pyarrow", "pydantic", "rich", "zmq"} & sys.modules.keys()) or 0)"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stderr, done.stdout.count("Usage:")) == ("", len(COMMANDS))


def test_a_missing_extra_names_this_python_and_this_clone():
    require_extra("hub", "json")
    with pytest.raises(RecorderError) as missing:
        require_extra("hub", "json", "not_a_module")
    words = shlex.split(str(missing.value).splitlines()[-1])
    assert sys.executable in words and words[-2:] == ["-e", f"{Path(__file__).parents[2]}[hub]"]


@pytest.mark.parametrize("minors", [range(2, 5), range(97, 100)])
def test_an_extra_that_does_not_install_on_this_python_names_those_that_suit(monkeypatch, minors):
    monkeypatch.setitem(MINOR_VERSIONS, "hub", minors)
    require_extra("hub", "json")
    with pytest.raises(RecorderError, match=f"not_a_module, .* on Python 3.{minors[0]} to 3.{minors[-1]} and not on"):
        require_extra("hub", "not_a_module")


def test_an_extra_has_dependencies_on_just_the_pythons_that_it_is_said_to_install_on():
    pyproject = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    extras = pytest.importorskip("tomllib").loads(pyproject)["project"]["optional-dependencies"]
    for extra, lines in extras.items():
        markers = [Requirement(line).marker for line in lines if extra != "dev"]  # it leaves out what cannot install
        for minor in range(10, 17):
            chosen = all(marker.evaluate({"python_version": f"3.{minor}"}) for marker in markers if marker)
            assert chosen == installs_on(extra, minor), (extra, minor)


@pytest.mark.slow
def test_bash_completes_commands_profiles_and_paths():
    script = """
        eval "$(_RECORDER_COMPLETE=bash_source recorder)"
        compopt() { COMPREPLY=("paths"); }  # where bash would be told to list them itself
        for line; do
            COMP_WORDS=($line) COMPREPLY=()
            COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _recorder_completion recorder
            echo "${COMPREPLY[@]}"
        done
    """
    expected = {
        "recorder reco": "record recover",
        "recorder record data --profile lerobot_": "lerobot_camera lerobot_g1",
        "recorder sim --profile ./my": "paths",
        "recorder check rec": "paths",
    }
    env = os.environ | {"PATH": f"{Path(RECORDER).parent}:{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", script, "bash", *expected], env=env, capture_output=True, text=True)
    assert done.stdout.splitlines() == list(expected.values()), done.stderr
