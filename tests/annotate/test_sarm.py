"""SARM scores beside LeRobot's own, and on a real SLURM."""

import os
import re
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recorder import Dataset
from tests.support import components, slurm, writing
from tests.support.command import until

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(600)]
LEROBOT = "lerobot-0.7.1"
EPISODES = (range(23), range(30, 31), range(40, 54))


def write(root):
    random = np.random.default_rng(0)
    with writing.create(root) as writer:
        for numbers, task in zip(EPISODES, ("stack", "wipe the table", "pour é"), strict=True):
            for number in numbers:
                state = random.standard_normal(3)
                writer.add_frame(writing.frame(number) | {"observation.state": state, "task": task})
            writer.save_episode()
    return root


def scores(path):
    return {name: np.array(values) for name, values in pq.read_table(path).to_pydict().items()}


def assert_same(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_allclose(ours[name], theirs[name], rtol=0, atol=1e-5, equal_nan=False, err_msg=name)


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sarm")
    root, home = write(folder / "set"), folder / "hf"
    torn, not_finite = (shutil.copytree(root, folder / name) for name in ("torn", "not finite"))
    videos = [torn / episode.entry.videos[writing.CAMERA].path for episode in Dataset(torn)]
    shutil.copy(videos[2], videos[0])
    table = pq.read_table(rows := not_finite / Dataset(not_finite)[2].entry.data)
    states = table["observation.state"].to_pylist()
    states[5][1] = np.nan
    column = table.schema.get_field_index("observation.state")
    pq.write_table(table.set_column(column, table.field(column), pa.array(states, table.field(column).type)), rows)
    env = {"HF_HOME": str(home), "HF_HUB_CACHE": str(home / "hub"), "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    found = components.run_in(LEROBOT, "sarm_scores.py", root, torn, not_finite, writing.CAMERA, env=env)
    return SimpleNamespace(root=root, env=env, found=found)


def test_scores_equal_lerobots_from_one_embedding_a_frame_and_faults_are_named(compared):
    found, frames = compared.found, sum(map(len, EPISODES))
    for stride in (1, 6):
        ours, theirs = (scores(compared.root / f"scores/{who}-{stride}.parquet") for who in ("ours", "theirs"))
        assert_same(ours, theirs)
        assert np.ptp(ours["sarm.dense_progress"]) > 1e-3
    assert_same(scores(compared.root / "scores/sarm.parquet"), ours)  # no failed run has touched it
    old = scores(compared.root / "sarm_progress.parquet")
    assert all(np.array_equal(old[f"progress_{head}"], ours[f"sarm.{head}_progress"]) for head in ("sparse", "dense"))
    assert found["embedded-1"] == frames > found["embedded-6"] > found["again"] == 0
    assert found["labels"]["sarm.dense_stage"] == ["reach", "carry", "place"]
    assert found["torn"].startswith("Frame 14 of episode 0 cannot be scored")
    assert found["not finite"].startswith("Frame 5 of episode 2 cannot be scored: observation.state")
    assert found["diverged"].startswith("Frame 0 of episode 0 cannot be scored: the model's answer")
    assert "cannot load" in found["incomplete"] and "'cuda:99' cannot be used" in found["device"]


def test_a_slurm_job_equals_one_process_after_a_task_was_killed(compared, tmp_path):
    text = """a "b" 'c' $(touch ran) `touch ran` %j #é"""
    root = write(tmp_path / text / "data set")
    shutil.copytree(compared.found["folder"], root.with_name("the model"))
    model = ["--reward-model-path", "the model", "--head-mode", "both", "--repo-id", "me/mine"]
    cluster_flags = ["--workers", "2", "--cpus-per-task", "1", "--mem-per-cpu", "3000M", "--time", "10"]

    with slurm.cluster() as cluster:

        def submit(*flags):
            command = [components.python_of(LEROBOT).with_name("recorder"), "annotate", root.name, "--slurm"]
            env = os.environ | compared.env | cluster.env
            words = [*command, *model, *cluster_flags, "--job-name", text, *flags]
            return subprocess.run(words, capture_output=True, text=True, cwd=root.parent, env=env).stderr

        refused = submit("--partition", "absent", "--logs-dir", tmp_path / "refused")
        assert "sbatch refused" in refused and "Traceback" not in refused

        cluster.set_partition("DOWN")
        array, _ = re.findall(r"Submitted job (\d+)", submit("--partition", "cpu"))
        assert set(cluster.ask("squeue", "-h", "--format=%j").splitlines()) == {text, f"{text}-merge"}
        (logs,) = root.parent.glob(".*.annotate/logs/*")
        os.mkfifo(logs / "worker-0.done")  # holds that task up until it is killed
        cluster.set_partition("UP")
        until((logs / "logs/task_00000.log").exists, cluster.logs)
        cluster.ask("scancel", "--batch", "--signal=KILL", f"{array}_0")
        cluster.wait()
        (merge_log,) = logs.glob("merge/*.out")
        assert f"missing: {Dataset(root)[0].id}.shard (episode 0)\n" in merge_log.read_text()
        assert not (root / "scores").exists()

        assert "1 of 3 episodes need scoring" in submit()
        cluster.wait()

    assert_same(scores(root / "scores/sarm.parquet"), scores(compared.root / "scores/ours-1.parquet"))
    assert b"me/mine" in pq.read_schema(root / "scores/sarm.parquet").metadata[b"lerobot.scores.dataset"]
    assert not list(tmp_path.rglob("ran"))
