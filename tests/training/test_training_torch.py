"""The loader under real torch: beside LeRobot, with a model's collator, and in a `torchrun` job."""

import json
import os
import subprocess

import pytest

from recorder import Dataset
from recorder.training import Normaliser
from tests.support.command import run
from tests.support.components import PROJECT, python_of, run_in
from tests.support.writing import write

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(600)]
LEROBOT = "lerobot-0.7.1"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    root = tmp_path_factory.mktemp("training") / "demo"
    assert run("demo", root).returncode == run("annotate", root).returncode == 0
    return root


@pytest.fixture
def others(request):
    """Only these are left out where the sample datasets are absent."""
    try:
        return [request.getfixturevalue("real_data") / "g1_real_v30"]
    except pytest.skip.Exception:
        return []


def test_samples_equal_lerobots_and_feed_a_models_collator(demo, others):
    found = run_in(LEROBOT, "loader_beside_lerobot.py", demo, *others)
    for most in found["differences"]:
        assert most.pop("resized") < 2 / 255 and most.pop("weight") < 1e-4 and not any(most.values()), most
    batch, joints = found["wallx"], Dataset(demo).features["action"].shape[0]
    assert batch["input_ids"] == batch["attention_mask"] == batch["moe_token_types"]
    assert batch["proprioception"] == batch["agent_pos_mask"] == [3, 1, joints]
    assert batch["action_chunk"] == batch["dof_mask"] == [3, 21, joints]
    assert (batch["frame_index"], batch["dataset_names"], batch["image_grid_thw"][1]) == ([3], ["demo"] * 3, 3)


def test_a_script_without_a_main_guard_has_workers_on_the_newest_python(root):
    write(root, range(20), range(30, 50))
    assert run_in("snapshot", "loader_workers.py", root) == 40


def test_a_batch_holds_its_samples_images(root):
    write(root, range(20))
    assert run_in(LEROBOT, "loader_batches.py", root) == [True] * 13


def test_the_example_trains_in_two_processes(demo):
    """The ranks meet through files, and talk over loopback."""
    folder = demo.parent
    (config := folder / "demo.yaml").write_text("data_groups: {arm: {demo: {path: demo, validation_episodes: [1]}}}")
    meeting = ["--rdzv-backend=c10d", f"--rdzv-endpoint={folder / 'agent'}", "--rdzv-conf=store_type=file"]
    torchrun = [python_of(LEROBOT), "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    example = [PROJECT / "examples/train_policy.py", config, "--output", folder, f"--init-method=file://{folder}/ranks"]
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    done = subprocess.run([*torchrun, *meeting, *example], capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr[-4000:]
    epochs, lengths = list(map(json.loads, done.stdout.splitlines())), list(map(len, Dataset(demo)))
    for epoch in epochs:
        assert epoch["samples"] == epoch["distinct"] == sum(lengths) - lengths[1]
        assert epoch["validation_samples"] == lengths[1] and epoch["steps"] == [-(-epoch["samples"] // 32)] * 2
    assert len(epochs) == 10 and epochs[-1]["loss"] < 0.7 * epochs[0]["loss"]
    assert list(Normaliser.load(folder / "normaliser.json").embodiments) == ["arm"]
