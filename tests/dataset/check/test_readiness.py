"""Which trainers `recorder check` calls ready, and that the steps which it names get there."""

import json
import shlex
import shutil

import cv2
import numpy as np
import pytest

from recorder.dataset.check.findings import EVO, GROOT, GROOT_15, LEROBOT, OPENPI
from recorder.dataset.check.run import check
from tests.support import depth, faults, writing
from tests.support.components import run_in
from tests.support.faults import edit_features, edit_json, edit_tables, with_column
from tests.support.pictures import numbered
from tests.support.reading import read_episodes, read_json
from tests.support.remedies import Person, command
from tests.support.writing import CAMERA, FEATURES

TAKES = [range(30), range(100, 130)]
READERS = {"v3.0": {LEROBOT}, "v2.1": {GROOT, GROOT_15, OPENPI, EVO}}
AGE = "observation.img_age"
MORE = {AGE: {"dtype": "float32", "shape": (2,)}, "observation.touch": {"dtype": "float32", "shape": (2, 3)}}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    writing.write(folder / "v3.0", *TAKES, features=FEATURES | MORE)
    assert command("export", folder / "v3.0", "--output", folder / "v2.1", "--format", "v2.1")[0] == 0
    return folder


def ready(root):
    return {name for name, state in check(root).trainers.items() if state.ready}


def camera(**changes):
    return lambda root: edit_features(root, **{CAMERA: changes})


def column(name, values, **declared):
    def plant(root):
        edit_tables(root, lambda table: with_column(table, name, values(len(table))))
        edit_features(root, **{name: declared} if declared else {})

    return plant


def stats(change):
    return lambda root: (root / "meta/stats.json").write_text(json.dumps(change(read_json(root / "meta/stats.json"))))


def only(*names):
    return stats(lambda old: {key: {name: old[key][name] for name in names} for key in ("observation.state", "action")})


def name_like_an_image(root):
    for path in (*root.glob("data/*/*"), *root.glob("meta/episodes/*/*")):
        faults.edit_table(path, lambda t: t.rename_columns([n.replace("img_", "image_") for n in t.column_names]))
    for path in root.glob("meta/*.json*"):
        path.write_text(path.read_text().replace("img_", "image_"))


def cleaned_by_groot(root):
    """It cuts rows and frames out in place, and corrects only the lengths and the totals."""
    kept = [*range(10), *range(15, 30)]
    faults.edit_table(faults.data(root, 0), lambda table: table.take(kept))
    faults.film(faults.video(root, 0), kept)
    faults.edit_list(root, {0: {"length": 25}})
    edit_json(root / "meta/info.json", total_frames=55)


PNG = cv2.imencode(".png", numbered(0))[1].tobytes()
CASES = {  # the format, how to plant it, and the trainers that it stops
    "no names": ("v3.0", camera(names=None), {LEROBOT}),
    "channels called rgb": ("v3.0", camera(names=["height", "width", "rgb"]), {LEROBOT}),
    "channels first, named last": ("v3.0", camera(shape=[3, 64, 96]), {LEROBOT}),
    "channels first": ("v3.0", camera(shape=[3, 64, 96], names=["channels", "height", "width"]), set()),
    "undeclared column": ("v3.0", column("mine", range), {LEROBOT}),
    "numbers named image, v3.0": ("v3.0", name_like_an_image, set()),
    "numbers named image": ("v2.1", name_like_an_image, {OPENPI}),
    "no names, v2.1": ("v2.1", camera(names=None), {GROOT_15}),
    "no video info": ("v2.1", camera(info={}), {GROOT_15}),
    "bare video entry": ("v2.1", lambda root: edit_json(root / "meta/modality.json", video={"front": {}}), {GROOT_15}),
    "float32 time": ("v2.1", column("timestamp", lambda n: np.float32(np.arange(n) / 30)), {GROOT_15, EVO}),
    "late by a hair": ("v2.1", column("timestamp", lambda n: np.arange(n) / 30 + 1e-9), {EVO}),
    "count": ("v2.1", stats(lambda old: {key: each | {"count": [60]} for key, each in old.items()}), {GROOT_15}),
    "Evo-1's statistics": ("v2.1", only("min", "max"), {GROOT, GROOT_15}),  # which cannot make them for two axes
    "no statistics by episode": ("v2.1", lambda root: (root / "meta/episodes_stats.jsonl").unlink(), {OPENPI}),
    "row numbers from 0": ("v2.1", column("index", range), set()),
    "line deleted": ("v2.1", lambda root: faults.unlist(root, 0), {OPENPI, EVO}),
    "cleaned, with old statistics": ("v2.1", cleaned_by_groot, READERS["v2.1"]),
    "plain bytes": ("v2.1", column("image", lambda n: [PNG] * n, **FEATURES[CAMERA] | {"dtype": "image"}), {OPENPI}),
}


def planted(originals, case, root):
    version, plant, stopped = CASES[case]
    plant(shutil.copytree(originals / version, root))
    return READERS[version] - stopped


@pytest.mark.parametrize("case", CASES)
def test_it_stops_just_these_trainers_and_the_steps_get_each_there(originals, tmp_path, case):
    expected = planted(originals, case, root := tmp_path / "set")
    assert ready(root) == expected
    for trainer in CASES[case][2]:
        person = Person(shutil.copytree(root, tmp_path / trainer / "set"))
        person.prepare_for(trainer)
        assert all(step.startswith("recorder ") for step in person.followed)


def test_groot_makes_its_own_statistics(tmp_path):
    writing.write(tmp_path / "source", *TAKES)
    command("export", tmp_path / "source", "--output", root := tmp_path / "set", "--format", "v2.1")
    only("min", "max")(root)
    assert check(root).findings == [] and ready(root) == READERS["v2.1"]
    (root / "meta/stats.json").unlink()
    assert check(root).findings == [] and ready(root) == READERS["v2.1"]
    cleaned_by_groot(root)
    assert ready(root) == {GROOT}


def test_a_repair_keeps_float64_time_that_is_declared_as_float32(originals, root):
    edit_features(shutil.copytree(originals / "v2.1", root), timestamp={"dtype": "float32"})
    cleaned_by_groot(root)
    command("check", root, "--repair")
    assert ready(root) == READERS["v2.1"]


@pytest.mark.slow
def test_both_groots_read_their_own_sample(real_data):
    assert ready(real_data / "gr1_sim_v20") == {GROOT, GROOT_15}


def test_no_export_has_statistics_that_lerobot_takes_for_a_pictures(originals, root, tmp_path, version):
    name_like_an_image(shutil.copytree(originals / "v3.0", root))
    command("export", root, "--output", out := tmp_path / "out", "--format", version)
    assert check(out).findings == [] and ready(out) == READERS[version]
    assert (
        "image_age" not in (out / f"meta/{'stats.json' if version == 'v3.0' else 'episodes_stats.jsonl'}").read_text()
    )
    assert list(read_episodes(out)[1]["observation.image_age"][0]) == [400, 400]


@pytest.mark.parametrize(("width", "is_ready"), [(24, True), (25, False)])
@pytest.mark.parametrize("key", ["observation.state", "action"])
def test_evo_takes_24_values(root, key, width, is_ready):
    writing.write(root, range(5), features=FEATURES | {key: {"dtype": "float32", "shape": (width,)}}, format="v2.1")
    state = check(root).trainers[EVO]
    assert state.ready == is_ready and (
        is_ready or (f"{key} has 25" in state.why and "max_state_dim" in state.steps[0])
    )


@pytest.mark.parametrize(
    ("key", "shape", "why", "stopped"),
    [
        ("observation.state", None, "needs the column observation.state", {LEROBOT, EVO}),
        ("observation.state", (2, 3), "needs observation.state as one vector", {LEROBOT, EVO}),
        ("action", (2, 3), "needs action as one vector", {LEROBOT, EVO}),
        ("action", (1,), "an action of one value", {LEROBOT}),
        ("action", (2,), "", set()),
        ("observation.state", (1,), "", set()),
    ],
)
def test_state_and_action_must_be_vectors(root, version, key, shape, why, stopped):
    features = FEATURES | {key: shape and {"dtype": "float32", "shape": shape}}
    writing.write(root, range(5), features={name: each for name, each in features.items() if each}, format=version)
    state = check(root).trainers[trainer := LEROBOT if version == "v3.0" else EVO]
    assert state.ready == (trainer not in stopped)
    if trainer in stopped:
        (step,) = state.steps
        assert why in state.why and state.command is None and step.startswith("Record ") and key in step


@pytest.mark.parametrize("key", ["observation.remark", "remark"])
def test_text_among_the_observations_needs_a_choice_of_inputs(root, key):
    writing.write(root, range(5), features=FEATURES | {key: {"dtype": "string", "shape": (1,)}})
    state = check(root).trainers[LEROBOT]
    assert state.ready == (key == "remark")
    if not state.ready:
        (step,) = state.steps
        inputs = json.loads(shlex.split(step)[-1].removeprefix("--policy.input_features="))
        assert f"as numbers, and {key} is not" in state.why and inputs.keys() == {"observation.state", CAMERA}


@pytest.mark.parametrize(("shape", "notes"), [((64, 96, 3), 0), ((128, 192, 3), 1)])
def test_cameras_of_two_sizes_are_ready_with_a_note_on_diffusion(root, shape, notes):
    wrist = {"observation.images.wrist": FEATURES[CAMERA] | {"shape": shape}}
    writing.write(root, range(5), features=FEATURES | wrist)
    state = check(root).trainers[LEROBOT]
    assert state.ready and ["cameras of one size" in step for step in state.steps] == [True] * notes


def test_av1_goes_by_the_files_and_stops_only_groot_15(originals, root):
    faults.film(faults.video(shutil.copytree(originals / "v2.1", root), 1), TAKES[1], codec="libsvtav1")
    state = check(root).trainers[GROOT_15]
    assert ready(root) == {GROOT, OPENPI, EVO}
    assert (state.command, state.steps) == (None, ["Train with --video-backend torchcodec"])


def with_depth(root):
    with writing.create(root, FEATURES | {depth.KEY: depth.FEATURES[depth.KEY]}) as writer:
        for number in range(4):
            writer.add_frame(writing.frame(number) | {depth.KEY: depth.depth_map(number)})
        writer.save_episode()
    (step,) = check(root).trainers[LEROBOT].steps
    return shlex.split(step)[-1].removeprefix("--policy.input_features=")


def test_depth_needs_a_choice_of_inputs_or_a_copy_without_it(root):
    assert json.loads(with_depth(root)).keys() == {"observation.state", CAMERA} and not ready(root)
    (person := Person(root)).prepare_for(GROOT)
    assert list(read_episodes(person.root)[0].shown()) == [0, 1, 2, 3]
    assert check(root).sound and depth.read_depth(root).shape[0] == 4


@pytest.mark.parametrize(
    ("stream", "shares", "first_heard", "warned", "stopped"),
    [
        ("front", [0, 0.97], 0, [1], True),
        ("arm", [0, 0.97], 0, [1], True),
        ("front", [0.5, 0.7], 0, [1], False),
        ("battery", [0.97, 0.97], 0, [0, 1], False),
        ("headset", [0, 1], 30, [], False),
    ],
)
def test_a_take_that_is_nearly_all_stale_stops_every_trainer(
    originals, root, stream, shares, first_heard, warned, stopped
):
    shutil.copytree(originals / "v3.0", root)
    keys, rows = [f"capture.{stream}.{name}" for name in ("stale", "time_ns")], np.arange(30)
    edit_features(root, **{key: {"dtype": "int64", "shape": [1]} for key in keys})
    for number, share in enumerate(shares):
        for key, values in zip(keys, (rows >= round(30 * (1 - share)), rows >= first_heard), strict=True):
            faults.edit_table(faults.data(root, number), lambda t, k=key, v=values: with_column(t, k, v.astype(int)))
    report = check(root)
    assert report.sound and [f.episode for f in report.findings if f"{stream} is stale" in f.message] == warned
    assert ready(root) == (set() if stopped else {LEROBOT})
    Person(root).prepare_for(LEROBOT)
    assert len(read_episodes(root)) == 2 - stopped


def test_nan_in_the_action_stops_every_trainer(root):
    with writing.create(root) as writer:
        for spoiler in ({}, {"action": np.full(3, np.nan)}):
            writing.add(writer, range(5), **spoiler)
            writer.save_episode()
    assert "episode 1 would spoil" in check(root).trainers[LEROBOT].why
    (person := Person(root)).prepare_for(OPENPI)
    assert len(read_episodes(person.root)) == 1


@pytest.mark.heavy
@pytest.mark.parametrize(("trainer", "component"), [(LEROBOT, "snapshot"), (OPENPI, "lerobot-0.3.3")])
def test_lerobot_agrees_before_and_after_the_steps(originals, tmp_path, trainer, component):
    expected = {}
    for case in (case for case in CASES if trainer in READERS[CASES[case][0]]):
        root = tmp_path / case / "set"
        expected[str(root)] = trainer in planted(originals, case, root)
        (person := Person(shutil.copytree(root, root.with_name("copy")))).prepare_for(trainer)
        expected[str(person.root)] = True
    if trainer == LEROBOT:
        inputs = with_depth(root := tmp_path / "depth")
        expected |= {str(root): False, f"{root}={inputs}": True}
    assert dict(zip(expected, run_in(component, "lerobot_trains.py", *expected), strict=True)) == expected
