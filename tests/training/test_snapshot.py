import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recorder import Dataset
from recorder.errors import RecorderError
from recorder.training.snapshot.compare import compare
from recorder.training.snapshot.data import Request, fingerprint, readable_batch, require_finite_columns
from recorder.training.snapshot.snapshot import PARTS, Facts, Snapshot
from tests.support.components import run_in
from tests.support.editing import command, edit_json
from tests.support.writing import CAMERA, FEATURES, JOINTS, add, create, write

EPISODES = (range(6), range(10, 15), range(20, 27))
NO_ACTION = {CAMERA: FEATURES[CAMERA], "observation.state": JOINTS, "action.wbc": JOINTS | {"dtype": "float64"}}
ACT = ("dim_model=16", "dim_feedforward=16", "n_encoder_layers=1", "chunk_size=4", "policy.n_action_steps=3")
DIFFUSION = ("down_dims=[8,16]", "horizon=8", "n_action_steps=4", "resize_shape=[64,64]", "optimizer_lr=1e-3")


def files_of(root):
    return {path.relative_to(root): path.is_file() and path.read_bytes() for path in root.rglob("*")}


def with_last_action(source, root, value):
    shutil.copytree(source, root)
    path = max(root.glob("data/*/*.parquet"))
    table = pq.read_table(path)
    field, values = table.field("action"), table["action"].to_pylist()
    values[-1][1] = value
    pq.write_table(table.set_column(table.column_names.index("action"), field, pa.array(values, field.type)), path)
    return root


def with_flags(source, root, episodes):
    shutil.copytree(source, root)
    edit_json(root / "meta/info.json", discarded_episode_indices=episodes)
    return root


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    root = tmp_path_factory.mktemp("snapshot") / "set"
    write(root, *EPISODES, format="v3.0")
    return root


def test_what_cannot_train_gets_a_remedy_before_lerobot_is_needed(recorded, tmp_path):
    write(tmp_path / "wbc", range(2), features=NO_ACTION, format="v3.0")
    out = ("--output", tmp_path / "out")
    for arguments, message in [
        ((tmp_path / "wbc", *out), "with --action. Choose from: action.wbc"),
        ((with_flags(recorded, tmp_path / "flagged", [0, 1, 2]), *out), "no kept episode"),
        ((recorded, *out, "--camera", "fron"), "no camera 'fron'"),
        ((recorded, "--output", tmp_path), "exists. Choose a new folder"),
        ((recorded, "--output", recorded / "out"), "inside the dataset"),
    ]:
        with pytest.raises(RecorderError, match=message):
            command("snapshot", *arguments)
    with pytest.raises(RecorderError, match="action is nan in episode 2, frame 6"):
        require_finite_columns(Request(Dataset(with_last_action(recorded, tmp_path / "nan", np.nan))))


def test_the_batch_is_of_kept_frames_and_the_fingerprint_of_all(recorded, tmp_path):
    flagged = Dataset(with_flags(recorded, tmp_path / "flagged", [1]))
    assert Request(flagged, batch_size=13).rows() == [(0, n) for n in range(6)] + [(2, n) for n in range(7)]
    with create(tmp_path / "pictures", format="v3.0") as writer:
        for numbers in EPISODES:
            add(writer, numbers, **({CAMERA: np.zeros(FEATURES[CAMERA]["shape"], np.uint8)} if 10 in numbers else {}))
            writer.save_episode()
    before = fingerprint(Request(Dataset(recorded)))
    for dataset, changed in [
        (flagged, {"episode 1 labels"}),
        (Dataset(with_last_action(recorded, tmp_path / "edited", 0.5)), {"episode 2 rows"}),
        (Dataset(tmp_path / "pictures"), {f"episode 1 {CAMERA}", "meta/stats.json"}),
    ]:
        assert {name for name, digest in fingerprint(Request(dataset)).items() if digest != before[name]} == changed


def test_of_a_v2_set_only_the_batchs_episodes_are_exported_with_the_statistics_of_all(recorded, tmp_path):
    write(tmp_path / "old", range(30, 33), *EPISODES, format="v2.1")
    old = Dataset(with_flags(tmp_path / "old", tmp_path / "flagged", [0]))
    excerpt, rows = readable_batch(Request(old), [(3, 1), (3, 4)], tmp_path / "excerpt")
    (episode,) = Dataset(excerpt)
    assert rows == [(0, 1), (0, 4)] and np.array_equal(episode["action"], old[3]["action"])
    ours, whole = (json.loads((root / "meta/stats.json").read_text()) for root in (excerpt, recorded))
    for name in ("min", "max", "mean", "std"):
        assert ours["action"][name] == pytest.approx(whole["action"][name])


def test_a_camera_that_groot_declares_and_never_stored_is_left_out(real_data):
    dataset = Dataset(real_data / "gr1_sim_v20")
    assert Request(dataset).cameras == ["observation.images.ego_view"]
    assert len(fingerprint(Request(dataset))) == 1 + 3 * len(dataset)


def test_a_comparison_names_the_furthest_first_and_notes_versions():
    def snapshot(torch, **stats):
        results = {part: {} for part in PARTS} | {"grad_stats": {key: np.array(v) for key, v in stats.items()}}
        return Snapshot(results, Facts(settings={"seed": 0}, versions={"torch": torch}, batch=[], dataset={}))

    old = snapshot("1", near=0, big=1000, far=[1, 2], lost=1, wide=[1])
    notes, moved = compare(old, snapshot("2", near=9e-6, big=1000.009, far=[1, 2.0001], wide=[1, 1]), 1e-5)
    assert notes == ["Versions differ:", '  torch was "1", now "2"']
    assert moved == [
        "grad_stats: 3 of 5 moved:",
        "  lost (gone)",
        "  wide had shape [1], now [2]",
        "  far at [1] was 2, now 2.0001",
    ]


@pytest.mark.heavy
def test_real_policies_train_repeat_and_notice_changes(recorded, tmp_path):
    edited = with_last_action(recorded, tmp_path / "edited-set", 0.5)
    write(wbc := tmp_path / "wbc-set", *EPISODES, features=NO_ACTION, format="v3.0")
    write(old := tmp_path / "old-set", *EPISODES, format="v2.1")
    shutil.copytree(recorded, unscalable := tmp_path / "stats-set")
    stats = json.loads((recorded / "meta/stats.json").read_text())
    edit_json(unscalable / "meta/stats.json", action=stats["action"] | {"std": [np.nan] * 3})
    act, diffusion = ([word for pair in pairs for word in ("--set", pair)] for pairs in (ACT, DIFFUSION))
    diffusion += ["--policy", "diffusion"]
    against = ["--against", tmp_path / "act", "--seed", 1]
    cases = {
        "act": [recorded, *act, "--seed", 1],
        "again": [recorded, *act, *against, "--tolerance", 0],
        "v2.1": [old, *act, "--seed", 1],
        "edited": [edited, *act, *against],
        "faster": [recorded, *act, *against, "--set", "optimizer_lr=0.01"],
        "diffusion": [recorded, *diffusion],
        "diffusion again": [recorded, *diffusion, "--against", tmp_path / "diffusion"],
        "wbc": [with_flags(wbc, tmp_path / "flagged-set", [0]), *act, "--action", "action.wbc"],
        "loss": [recorded, *act, "--set", "kl_weight=1e39"],
        "gradient": [recorded, *act],
        "stats": [unscalable, *act],
        "typo": [recorded, "--set", "chunksize=4"],
        "type": [recorded, "--set", "chunk_size=many"],
        "clash": [recorded, "--set", "chunk_size=4"],
        "weights": [recorded, "--set", "pretrained_backbone_weights=ResNet18_Weights.IMAGENET1K_V1"],
        "no old": [recorded, "--against", recorded],
    }
    typed = {name: [*map(str, words), "--output", str(tmp_path / name)] for name, words in cases.items()}
    before, home = files_of(recorded), tmp_path / "home"
    online = {"HF_HUB_OFFLINE": "0", "HF_HOME": str(home), "TORCH_HOME": str(home), "OMP_NUM_THREADS": "1"}
    report = run_in("snapshot", "snapshots.py", json.dumps(typed), env=online)
    found = report["cases"]
    assert report["contacts"] == []
    assert files_of(recorded) == before
    assert not any(files_of(home).values())

    for name, steps in {"act": 3, "again": 3, "diffusion": 4, "diffusion again": 4, "wbc": 3}.items():
        assert not found[name]["error"], name
        files = found[name]["files"]
        assert files.keys() == set(PARTS)
        assert np.shape(files["actions"]["actions"]) == (steps, 3)
        assert files["output_dict"]["loss"] > 0 and files["output_dict"]["grad_norm"] > 0
        assert files["grad_stats"].keys() == files["param_stats"].keys()
    outputs = found["act"]["files"]["output_dict"]
    assert outputs["loss"] == pytest.approx(outputs["l1_loss"] + 10 * outputs["kld_loss"])
    assert files_of(tmp_path / "act") == files_of(tmp_path / "again")
    assert files_of(tmp_path / "diffusion") == files_of(tmp_path / "diffusion again")
    assert found["v2.1"]["files"] == found["act"]["files"]
    assert "1 flagged episode" in found["wbc"]["told"]

    assert found["edited"]["files"] == found["act"]["files"], "the change must lie outside the batch"
    assert "The dataset changed:\n  episode 2 rows (different)\n" in found["edited"]["output"]
    faster = found["faster"]["output"]
    assert "optimizer_lr was 1e-05, now 0.01" in faster
    assert [part for part in PARTS if f"\n{part}: " in faster] == ["param_stats", "actions"]
    for name, message in {
        "edited": "at a tolerance of 1e-05",
        "faster": "This differs",
        "loss": "loss is not finite",
        "gradient": "gradient of model.action_head.bias is not finite",
        "stats": "input action is not finite",
        "typo": "Did you mean 'chunk_size'?",
        "type": "chunk_size takes int",
        "clash": "n_action_steps",
        "weights": "offline",
        "no old": "snapshot.json is missing",
    }.items():
        assert message in found[name]["error"]
        assert (tmp_path / name).exists() == (name in ("edited", "faster"))
