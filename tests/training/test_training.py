"""Training samples, without torch. Frame n shows n, with a state of 4 n and an action of -4 n."""

import copy
import hashlib
import re
import shutil

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.takes import simulate, write_takes
from recorder import Dataset, RecorderError
from recorder.dataset.edit.editor import editing
from recorder.dataset.read.scores import write_scores
from recorder.meta.labels import Labels, Span
from recorder.training import Mixture, Normaliser
from recorder.training.config import KeepAspect
from recorder.training.images import size_in_patches
from recorder.training.normaliser import Scale
from recorder.training.samples import Draw, batch_edges
from tests.support.editing import SCORES, command, edit_json, shared_files, with_stills
from tests.support.pictures import has_true_colours, number_on
from tests.support.writing import CAMERA, FEATURES, JOINTS, TASK, create, write

WRIST = "observation.images.wrist"
SMALL = {"image_size": (32, 48), "action_horizon": 4}


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sets")
    write(folder / "a", range(10), range(10, 20), range(20, 25), features=FEATURES | {WRIST: FEATURES[CAMERA]})
    wrist_only = {WRIST: FEATURES[CAMERA], "observation.state": JOINTS, "action": JOINTS}
    write(folder / "b", range(30, 41), range(90, 95), features=wrist_only, format="v2.1")
    edit_json(folder / "b/meta/info.json", discarded_episode_indices=[1])
    return folder


def rgb(image):
    return (image.transpose(1, 2, 0) * 255).round().astype(np.uint8)


def arm(sets, a=(), b=(), **settings):
    a = {"path": sets / "a", "validation_episodes": [2]} | dict(a)
    return Mixture({"data_groups": {"arm": {"a": a, "b": {"path": sets / "b"} | dict(b)}}} | SMALL | settings)


def test_a_typed_config_mixes_formats_and_embodiments(sets):
    (path := sets / "mix.yaml").write_text(
        "max_state_dim: 8\nmax_action_dim: 5\nMax_Views: 3\ndecoder_cache_size: 16\ndata_groups:\n"
        "  zebra:\n    b: {path: b, view_map: {image_2: wrist}, state: [action, observation.state]}\n"
        f"  arm:\n    a: {{path: a, view_map: {{image_3: {CAMERA}, image_1: wrist}}, use_delta_action: False}}\n"
    )
    mixture = Mixture(path, validation_share=0, **SMALL)
    assert len(mixture.train) == 25 + 11
    assert mixture.config.model_dump(warnings="error")["rabc"]["kappa"] == 0.01
    for shown, sample in zip([*range(25), *range(30, 41)], mixture.train, strict=True):
        zebra = shown >= 30
        assert (sample["embodiment_id"], sample["dataset_name"], sample["prompt"]) == (zebra, "ab"[zebra], TASK)
        assert sample["image_mask"].tolist() == [not zebra, zebra, not zebra]
        for image, real in zip(sample["images"], sample["image_mask"], strict=True):
            assert number_on(rgb(image)) == shown and has_true_colours(rgb(image)) if real else not image.any()
        assert sample["state_mask"].sum() == (6 if zebra else 3) and not sample["state"][6:].any()
        assert sample["action_mask"].tolist() == [[True] * 3 + [False] * 2] * 4
        last, steps = next(end for end in (9, 19, 24, 40) if end >= shown), shown + np.arange(4)
        assert (sample["action_is_pad"] == (steps > last)).all()
        raw = mixture.normaliser.invert("action", sample["action"], sample["embodiment_id"])
        np.testing.assert_allclose(raw.T, [-4 * np.minimum(steps, last)] * 3, atol=1e-4)


def test_scales_pool_training_episodes_only_and_can_be_saved(sets, tmp_path):
    mixture = arm(sets, a={"validation_episodes": [0]})
    assert mixture.normaliser.invert("state", [[-1] * 3, [1] * 3])[:, 0].tolist() == [40, 160]
    assert [sample["frame_index"] for sample in mixture.validation] == list(range(10))
    assert mixture.episode(0, "b")[0]["image_mask"].tolist() == [False, True]  # the wrist keeps its slot
    mixture.normaliser.save(path := tmp_path / "new/scale.json")
    assert Normaliser.load(path) == mixture.normaliser
    alone = Mixture({"data_groups": {"arm": {"b": {"path": sets / "b"}}}}, path)
    assert (alone.train[0]["state"] == mixture.episode(0, "b")[0]["state"]).all()
    with pytest.raises(RecorderError, match="discarded"):
        mixture.episode(1, "b")


def test_a_normaliser_is_saved_at_home_and_takes_a_batchs_ids(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    scales = {name: {"action": Scale(centre=[n], spread=[1])} for n, name in enumerate(["arm", "g1"])}
    Normaliser(method="bounds", embodiments=scales).save("~/scale.json")
    normaliser = Normaliser.load("~/scale.json")
    assert (tmp_path / "scale.json").exists()
    assert normaliser.invert("action", np.zeros((2, 1)), np.array([1, 1])).tolist() == [[1], [1]]
    with pytest.raises(RecorderError, match="of 2 embodiments"):
        normaliser.invert("action", np.zeros((2, 1)), np.array([0, 1]))


@pytest.mark.parametrize("method", ["bounds", "bounds_q99", "normal"])
def test_each_scaling(method):
    ramp = np.arange(1001.0)
    values = np.column_stack([ramp, np.full(1001, 0.1), ramp == 3, ramp * np.nan])
    scale = Scale.fit(np.array_split(values, 7), 1001, 4, method)
    spread = {"bounds": 500, "bounds_q99": 490, "normal": ramp.std()}[method]
    assert (scale.centre[0], scale.spread[0]) == pytest.approx((500, spread))
    normaliser = Normaliser(method=method, embodiments={"arm": {"state": scale}})
    scaled = normaliser.normalise("state", values)
    assert not scaled[:, [1, 3]].any() and scaled[3, 2] > scaled[4, 2]
    np.testing.assert_allclose(normaliser.invert("state", scaled)[10:991, :3], values[10:991, :3], atol=1e-9)


@pytest.mark.filterwarnings("ignore:.*NaN")
def test_slices_stand_in_for_an_action_column_and_nan_is_masked(root):
    with create(root, {"observation.state": JOINTS, "teleop.pose": JOINTS}) as writer:
        for n in range(3):
            writer.add_frame({"observation.state": [n, n or np.nan, 7], "teleop.pose": [n, 10 * n, 100 * n]})
        writer.save_episode()
    (root / "meta/modality.json").write_text(
        '{"state": {}, "video": {}, "annotation": {}, "action": {"hand": {"start": 2, "end": 3, '
        '"original_key": "teleop.pose"}, "arm": {"start": 0, "end": 2, "original_key": "teleop.pose"}}}'
    )
    first = Mixture(root).train[0]
    assert (first["state"].tolist(), first["state_mask"].tolist()) == ([-1, 0, 0], [True, False, True])
    assert Mixture(root, normalization_type="none").train[1]["action"][0].tolist() == [100, 1, 10]
    assert Mixture(root, normalization_type="none", action="arm").train[1]["action"][0].tolist() == [1, 10]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"max_state_dim": 2}, "needs 3, and max_state_dim is 2"),
        ({"max_views": 1}, "needs 2, and max_views is 1"),
        ({"max_veiws": 1}, "Did you mean 'max_views'"),
        ({"augment": {"crop": 2}}, "augment.crop: should be less"),
        ({"a": {"view_map": {"image_1": "wrist", "image_2": "frnt"}}}, "Did you mean 'front'"),
        ({"a": {"action": ["action", "action"]}}, "have 6 and 3 values"),
        ({"a": {"state": "observation.stat"}}, "Did you mean 'observation.state'"),
        ({"a": {"state": ["action", "index"]}, "b": {"state": ["index", "action"]}}, "in different orders"),
        ({"rabc": {"score": "progress"}}, "no dataset has scores"),
        ({"a": {"use_delta_action": True}}, "as they are stored"),
    ],
)
def test_mistakes_are_named(sets, changes, said):
    with pytest.raises(RecorderError, match=said):
        arm(sets, **changes)


def test_what_is_no_config_or_normaliser_is_refused(sets):
    with pytest.raises(RecorderError, match="data_groups"):
        Mixture([sets / "a", sets / "b"])
    with pytest.raises(RecorderError, match="There is no"):
        Mixture("~recordings/demo")
    with pytest.raises(RecorderError, match="is not a normaliser"):
        Normaliser.load({})


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ({"head": "front", "hand": "wrist"}, {"hand": "wrist"}),
        ({"image_0": "front", "image_1": "wrist"}, {"image_1": "wrist"}),
        ({"image_2": "wrist", "head": "front"}, None),
    ],
)
def test_a_camera_keeps_its_slot_in_all_datasets_of_a_robot(sets, a, b):
    mixture = arm(sets, a={"view_map": a}, b={"view_map": b})
    assert mixture.episode(0, "b")[0]["image_mask"].tolist() == [False, True]


def test_a_lost_camera_of_another_tools_dataset_raises(sets, root):
    shutil.copytree(sets / "a", root)
    shutil.rmtree(root / "videos" / CAMERA)
    (root / "meta/recorder/ledger.jsonl").unlink()
    with pytest.raises(RecorderError, match=f"{CAMERA}.* is missing"):
        Mixture(root).train[0]


def test_a_copy_of_a_held_out_episode_never_trains(sets):
    again = {"path": sets / "a", "validation_episodes": 1}
    mixture = arm(sets, b=again)
    assert [take.episode.index for take in mixture.train.episodes] == [0, 0]


def test_chance_never_holds_out_a_whole_dataset_through_its_copies(root):
    """Each dataset draws one of the two takes, and they are different takes."""

    def draw(name):
        return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "big") / 2**64

    low, other_low, *_, high, other_high = sorted((f"t{n:012x}" for n in range(20)), key=draw)
    for name, ids in {"a": (low, high), "b": (other_high, other_low)}.items():
        write(root / name, range(3), range(10, 13), features={"observation.state": JOINTS, "action": JOINTS})
        ledger = root / name / "meta/recorder/ledger.jsonl"
        for episode, new in zip(Dataset(root / name), ids, strict=True):
            ledger.write_text(ledger.read_text().replace(episode.id, new))
    for b in ({}, {"validation_episodes": [1]}):
        groups = {"arm": {"a": {"path": root / "a"}, "b": {"path": root / "b"} | b}}
        mixture = Mixture({"data_groups": groups}, validation_share=0.5)
        assert [each.episode.index for each in mixture.train.episodes] == [0, 0]
        assert [each.episode.index for each in mixture.validation.episodes] == [1, 1]


def test_without_torch_it_says_what_to_install():
    with pytest.raises(RecorderError, match=r"pip install .*\[training\]"):
        from recorder.training import make_loaders  # noqa: F401


def test_weights_caps_and_ranks(sets):
    train = arm(sets, a={"max_samples_per_episode": 3}, b={"weight": 2}).train
    counts = np.bincount(train.order(0), minlength=31)
    assert (counts[:10].sum(), counts[10:20].sum(), counts[:20].max(), set(counts[20:])) == (3, 3, 1, {2})
    assert set(train.order(0)) != set(train.order(1))
    drawn = [draw.number for rank in range(3) for batch in train.batches(5, 4, rank, 3) for draw in batch]
    assert sorted(drawn) == sorted(train.order(5))


@given(st.integers(0, 200), st.integers(1, 9), st.integers(1, 8), st.booleans())
def test_ranks_take_equal_steps_and_every_sample_once(extra, size, ranks, training):
    samples = extra + ranks * training
    sizes = [np.diff(batch_edges(samples, size, rank, ranks, training)) for rank in range(ranks)]
    assert all(1 <= each <= size for rank in sizes for each in rank)
    assert sum(map(sum, sizes)) == samples - (samples % ranks if training and size == 1 else 0)
    assert len(set(map(len, sizes))) == 1 or (not training and (size == 1 or samples < ranks))


def test_batches_of_one_leave_out_other_samples_in_each_epoch(sets):
    train = arm(sets).train
    epochs = [[draw.number for rank in range(4) for (draw,) in train.batches(n, 1, rank, 4)] for n in range(200)]
    assert len(train) == 31 and all(len(drawn) == len(set(drawn)) == 28 for drawn in epochs)
    assert np.abs(np.bincount(np.concatenate(epochs)) / 200 - 28 / 31).max() < 0.07


def test_the_split_is_stable_as_another_tools_dataset_grows(root):
    def held_out():
        (root / "meta/recorder/ledger.jsonl").unlink()
        mixture = Mixture(root, validation_share=0.5, normalization_type="none")
        return {sample["state"][0] // 4 for sample in mixture.validation}

    features = {"observation.state": JOINTS, "action": JOINTS}
    write(root, *([n] for n in range(8)), features=features)
    before = held_out()
    shutil.rmtree(root)
    write(root, *([n] for n in (0, 9, 7, 6, 5, 8, 4, 3, 2, 1)), features=features, format="v2.1")
    assert 0 < len(before) < 7 and held_out() - {8, 9} == before


def test_the_split_outlasts_discards_and_a_change_of_columns(root):
    def held_out(**settings):
        return {take.episode.index for take in Mixture(root, validation_share=0.5, **settings).validation.episodes}

    write(root, *([n] for n in range(8)), features={"observation.state": JOINTS, "action": JOINTS})
    (root / "meta/recorder/ledger.jsonl").unlink()
    before = held_out()
    assert before and held_out(state="action") == before
    first = min(before - {0})
    edit_json(root / "meta/info.json", discarded_episode_indices=list(range(first)))
    assert held_out() == before - {0}
    edit_json(root / "meta/info.json", discarded_episode_indices=[n for n in range(8) if n != first])
    assert not held_out()  # a lone episode trains


def test_augmentation_is_seeded_and_for_training_only(sets):
    plain, mixture = arm(sets), arm(sets, augment=True)
    first = mixture.train[Draw(3)]["images"]
    assert (first == copy.deepcopy(mixture).train[Draw(3)]["images"]).all()  # as a spawned worker gets it
    for other in (plain.train[3], mixture.train[Draw(3, epoch=1)], arm(sets, augment=True, seed=1).train[3]):
        assert (first != other["images"]).any()
    assert (mixture.validation[0]["images"] == plain.validation[0]["images"]).all()
    still = dict.fromkeys(("rotation", "brightness", "contrast", "saturation", "hue"), 0) | {"crop": 1}
    assert (arm(sets, augment=still).train[3]["images"] == plain.train[3]["images"]).all()


def test_images_can_keep_their_aspect(sets):
    rule = {"long_side": {"wrist": 48}, "patch": 16, "min_pixels": 1}
    images = Mixture(sets / "a", keep_aspect=rule, max_views=3, image_dtype="uint8").episode(0)[5]["images"]
    assert [image.shape for image in images] == [(3, 64, 96), (3, 32, 48), (3, 16, 16)]
    assert number_on(images[1].transpose(1, 2, 0)) == 5
    assert size_in_patches((640, 480), 256, KeepAspect()) == (252, 196)
    assert size_in_patches((640, 480), None, KeepAspect(max_pixels=20_000)) == (140, 112)
    assert size_in_patches((30, 20), 256, KeepAspect()) == (84, 56)


@pytest.mark.slow
def test_shared_decoders_give_the_right_frames_in_any_order(sets, root, monkeypatch):
    monkeypatch.setattr("recorder.training.samples.OPEN_VIDEOS", 2)
    shared_files(root / "b-frames", "libx264")
    with_stills(root / "stills", "v3.0")
    group = {path.name: {"path": path, "view_map": {"image_1": "front"}} for path in (sets / "a", *root.iterdir())}
    train = Mixture({"data_groups": {"arm": group}}, normalization_type="none", validation_share=0, **SMALL).train
    for number in [*train.order(0), *range(len(train))]:
        assert number_on(rgb((sample := train[number])["images"][0])) == sample["state"][0] / 4


def test_a_damaged_file_or_an_edit_raises(sets, root):
    shutil.copytree(sets / "a", root)
    mixture, entry = Mixture(root, validation_share=0), Dataset(root)[2].entry
    (root / entry.videos[WRIST].path).write_bytes(b"no video")
    with pytest.raises(RecorderError, match=re.escape(str(entry.videos[WRIST].path))):
        mixture.train[-1]
    (root / entry.data).write_bytes(b"no table")
    with pytest.raises(RecorderError, match=re.escape(str(entry.data))):
        Mixture(root)
    shutil.copytree(sets / "a", root, dirs_exist_ok=True)
    command("discard", root, 0)
    with pytest.raises(RecorderError, match="was edited"):
        mixture.train[0]


def test_subtasks_and_weights_and_stale_scores(root):
    def score(first_row):
        rows, progress = np.arange(5), np.array([0, 0.5, 0.25, 0.25, 1], np.float32)
        table = pa.table({"index": first_row + rows, "episode_index": 0 * rows, "frame_index": rows})
        table = table.append_column("progress", [progress])
        write_scores(root / "scores/progress.parquet", table.schema, [table])

    write(root, range(5))
    with editing(root) as editor:
        editor.amend({editor.dataset[0].id: {"labels": Labels(subtasks=[Span(start=1, end=3, name="lift")])}})
    (root / "scores").mkdir()
    score(0)
    samples = list(Mixture(root, action_horizon=1).train)
    assert [sample["subtask"] for sample in samples] == ["", "lift", "lift", "", ""]
    flat = 0.5 - 0.2 / (4 * np.std([0.5, -0.25, 0, 0.75, 0]))
    weights = np.array([1, 0, flat, 1, flat])
    np.testing.assert_allclose([sample["rabc_weight"] for sample in samples], weights / weights.mean(), rtol=1e-4)
    score(2)
    with pytest.raises(RecorderError, match=r"progress\.parquet is out of date"):
        Mixture(root)
    assert "rabc_weight" not in Mixture(root, rabc=False).train[0]
    score(0)
    write(root, range(3))
    with pytest.raises(RecorderError, match="has no scores for 1 episode, such as 1"):
        Mixture(root)


@pytest.mark.slow
def test_episodes_recorded_after_annotating_are_weighted_as_if_it_had_run_again(root, monkeypatch):
    monkeypatch.setattr("recorder.writers.workspace.workspace.update_scores", lambda *_, **__: None)

    def weights():
        samples = Mixture(root, action_horizon=15).episode(4)
        return np.array([sample["rabc_weight"] for sample in samples])

    late = next(take for take in map(simulate, range(5004, 5020)) if take.paused.any())
    command("annotate", write_takes(root, [simulate(seed) for seed in range(5000, 5004)]))
    scores = (write_takes(root, [late]) / SCORES).read_bytes()
    caught_up = weights()
    assert caught_up[late.paused].mean() < 0.55 * caught_up[~late.paused & ~late.resting].mean()
    assert (root / SCORES).read_bytes() == scores
    command("annotate", root)
    np.testing.assert_allclose(caught_up, weights(), atol=0.02)


def test_the_gr1_set_loads(real_data):
    mixture = Mixture(real_data / "gr1_sim_v20", action=["left_arm", "action.waist"], image_size=256)
    sample, episode = mixture.episode(3)[7], Dataset(real_data / "gr1_sim_v20")[3]
    assert len(mixture.train) + len(mixture.validation) == 2096 and sample["action"].shape == (50, 10)
    assert sample["prompt"].startswith("pick the") and sample["image_mask"].tolist() == [True]
    assert (rgb(sample["images"][0]) == episode.frame("ego_view", 7)).all()


def test_the_g1_set_gives_the_same_in_both_formats(real_data):
    """LeRobot 0.7.1 reads only the newer, which test_training_torch.py compares with it."""
    old, new = (Mixture(real_data / name, image_size=(480, 640)).train for name in ("g1_real_v21", "g1_real_v30"))
    for number in old.order(0)[:8]:
        np.testing.assert_equal(old[number] | {"dataset_name": ""}, new[number] | {"dataset_name": ""})
