"""Shards, their fingerprints and the merge, and scoring in several processes."""

import json
import os
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recorder import Dataset
from recorder.annotate.cluster.shards import ShardStore
from recorder.annotate.digests import method_digest, video_digest
from recorder.annotate.sarm.scorer import SarmScorer
from recorder.annotate.scorer import AnnotationSettings, EpisodeScores
from recorder.cluster.job import split_evenly
from recorder.dataset.edit.editor import editing
from recorder.errors import DatasetError, InputError
from tests.support import writing
from tests.support.command import RECORDER, run, until


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    writing.write(root := tmp_path_factory.mktemp("shards") / "set", range(8), range(10, 19), range(20, 30), range(7))
    return root


@pytest.fixture
def copy(recorded, root):
    return shutil.copytree(recorded, root)


def shards_of(root, setting="a"):
    scorer = SimpleNamespace(
        describe=lambda: {"first": {}},
        fingerprint=lambda episode: setting + video_digest(episode, writing.CAMERA),
        score=lambda episode: EpisodeScores({"first": episode["action"][:, 0]}, {"task": episode.task}),
    )
    return ShardStore(root.with_name("shards"), Dataset(root), scorer)


def catch_up(root):
    shards = shards_of(root)
    for episode in (outdated := shards.outdated()):
        shards.compute(episode)
    scores_of = shards.merged()
    for episode in Dataset(root):
        assert np.array_equal(scores_of(episode).signals["first"], episode["action"][:, 0])
        assert scores_of(episode).findings == {"task": episode.task}
    return [episode.index for episode in outdated]


@pytest.mark.slow
def test_a_rerun_does_only_what_changed_and_the_merge_names_each_bad_shard(copy, monkeypatch):
    assert catch_up(copy) == [0, 1, 2, 3]
    assert catch_up(copy) == []
    assert len(shards_of(copy, setting="b").outdated()) == 4
    with monkeypatch.context() as upgraded:
        upgraded.setattr("recorder.annotate.digests.version", lambda _: "99")
        upgraded.setattr("recorder.annotate.cluster.shards.method_digest", method_digest.__wrapped__)
        assert len(shards_of(copy).outdated()) == 4
    ids = [episode.id for episode in Dataset(copy)]
    with editing(copy) as editor:
        editor.apply(discard={ids[0]: "operator"}, relabel={ids[2]: "another task"})
    assert catch_up(copy) == [1]
    with editing(copy) as editor:
        editor.apply(restore=[ids.pop(0)])
    assert catch_up(copy) == []

    dataset, folder = Dataset(copy), copy.with_name("shards")
    names = [f"{episode.id}.shard" for episode in dataset]
    shutil.copy(*(copy / dataset[number].entry.videos[writing.CAMERA].path for number in (1, 0)))
    (folder / names[1]).unlink()
    shutil.copy(folder / names[2], folder / "z.shard")
    os.truncate(folder / names[3], 100)
    with pytest.raises(DatasetError) as refusal:
        shards_of(copy).merged()
    assert str(refusal.value).splitlines()[1:-1] == [
        f"  stale: {names[0]} (episode 0)",
        f"  missing: {names[1]} (episode 1)",
        f"  overlapping: {names[2]} and z.shard (episode 2)",
        f"  damaged: {names[3]} (episode 3)",
    ]
    (folder / "z.shard").unlink()
    assert catch_up(copy) == [0, 1, 3]


def test_video_has_one_digest_in_a_shared_file_and_in_its_own(real_data):
    own, shared = (Dataset(real_data / name) for name in ("g1_real_v21", "g1_real_v30"))
    digests = [[video_digest(each, own.cameras[0]) for each in dataset.episodes[:3]] for dataset in (own, shared)]
    assert digests[0] == digests[1] and len(set(digests[0])) == 3


@given(st.lists(st.integers(0, 500), max_size=20), st.integers(1, 9))
def test_each_episode_goes_to_one_worker_and_loads_are_even(lengths, workers):
    shares = split_evenly(dict(enumerate(lengths)), workers)
    assert sorted(n for share in shares for n in share) == list(range(len(lengths)))
    assert all(shares) and len(shares) == min(workers, len(lengths))
    loads = [sum(lengths[n] + 1 for n in share) for share in shares] or [0]
    assert max(loads) - min(loads) <= max(lengths, default=0) + 1


@pytest.mark.heavy
def test_workers_equal_one_process_after_one_was_killed(copy):
    command = [RECORDER, "annotate", copy, "--workers", "2"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as first:
        until(lambda: [child for child in first.children() if "-m" in child.cmdline()])[0].kill()
        assert "was killed by signal 9" in first.stderr.read() and first.wait() == 1
    assert "missing: " in run("annotate", copy, "--stage", "aggregate").stderr and not (copy / "scores").exists()
    assert "2 of 4 episodes need scoring" in run(*command[1:]).stderr
    in_workers = pq.read_table(copy / "scores/progress.parquet")
    shutil.rmtree(copy / "scores")
    assert run("annotate", copy).returncode == 0
    assert pq.read_table(copy / "scores/progress.parquet").equals(in_workers, check_metadata=True)
    assert not [*copy.rglob("*.shard"), *copy.rglob("job.json")]


@pytest.mark.parametrize(
    ("config", "weights", "message"),
    [
        ({}, "pytorch_model.bin", "has no model.safetensors"),
        ({"type": "act"}, "model.safetensors", "does not describe a SARM model"),
        ({"image_key": "top"}, "model.safetensors", f"has only {writing.CAMERA}"),
        ({"annotation_mode": "single_stage"}, "model.safetensors", "without a dense head"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused_without_torch(recorded, tmp_path, config, weights, message):
    fitting = {"type": "sarm", "annotation_mode": "dual", "image_key": writing.CAMERA}
    for name in ("config.json", "policy_preprocessor.json", weights):
        (tmp_path / name).write_text(json.dumps(fitting | config))
    with pytest.raises(InputError, match=message):
        SarmScorer(Dataset(recorded), AnnotationSettings(reward_model_path=str(tmp_path), head_mode="dense"))
