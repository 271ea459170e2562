"""Each refusal prints a command. Here a shell splits that command, and it is run."""

import json
import re
import subprocess

import numpy as np
import pytest

from recorder import Dataset, RecorderError, export_dataset
from recorder.dataset.check.run import check
from tests.support import depth
from tests.support.editing import command
from tests.support.remedies import Person
from tests.support.reshaping import COLUMNS, GRIP, NAMES, NOTE, STATE, VECTOR, WRIST, complaints, recorded, slices
from tests.support.scripted import ScriptedRig, Sender, camera
from tests.support.writing import CAMERA, add, create

AWKWARD = "it's $HOME; `x`"


def follow(refusal):
    """Runs the command at the end of the message, and returns its words."""
    printed = re.search(r"\n  (recorder .*)$", str(refusal.value))[1]
    split = subprocess.run(["sh", "-c", f"printf '%s\\0' {printed}"], capture_output=True, text=True, check=True)
    words = split.stdout.split("\0")[1:-1]
    command(*words)
    return words


def without(features, *keys):
    return {key: feature for key, feature in features.items() if key not in keys}


def named(*names):
    return COLUMNS | {STATE: VECTOR | {"shape": (len(names),), "names": list(names)}}


DIFFERENT = {  # what the odd dataset has, and the option that mends it
    "camera": ({"features": without(COLUMNS, WRIST) | {"observation.images.wirst": COLUMNS[WRIST]}}, "--rename"),
    "feature": ({"features": without(COLUMNS, GRIP) | {"observation.gripp": COLUMNS[GRIP]}}, "--rename"),
    "value": ({"features": named(AWKWARD, *NAMES[1:])}, "--rename"),
    "order": ({"features": named(*NAMES[::-1])}, "--choose"),
    "one more": ({"features": named(*NAMES, "waist")}, "--choose"),
    "spare": ({"features": COLUMNS | {"observation.images.top": COLUMNS[CAMERA]}}, "--drop"),
    "type": ({"features": COLUMNS | {GRIP: {"dtype": "float32", "shape": (1,)}}}, "--dtype"),
    "fps": ({"fps": 60}, "--fps"),
    "size": ({"features": COLUMNS | {WRIST: COLUMNS[WRIST] | {"shape": (96, 256, 3)}}}, "--resize"),
}
ONLY_MERGES = {
    "codec": ({"vcodec": "hevc"}, "--encoder"),
    "lacking": ({"features": without(COLUMNS, NOTE)}, "--drop"),
    "robot": ({"robot_type": "G1"}, "--robot-type"),
}


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    folder = tmp_path_factory.mktemp("usual")
    return [recorded(folder / str(n), range(10 * n, 10 * n + 4), robot_type="g1") for n in (1, 2)]


@pytest.mark.slow
@pytest.mark.parametrize("case", DIFFERENT | ONLY_MERGES)
def test_a_refused_merge_prints_the_merge_that_works(usual, tmp_path, case):
    (settings, option), out = (DIFFERENT | ONLY_MERGES)[case], tmp_path / "out put"
    odd = recorded(tmp_path / AWKWARD, range(4), **settings)
    with pytest.raises(RecorderError, match="differ") as refusal:
        command("merge", "--output", out, "--", odd, *usual)
    assert option in follow(refusal)
    merged = Dataset(out)
    assert len(merged) == 3 and merged.features[STATE].names == NAMES and WRIST in merged.cameras
    assert merged[0][STATE][0].tolist() == ([4, 3, 2, 1, 0] if case == "order" else [0, 1, 2, 3, 4])
    assert not complaints(out)


def test_of_two_spellings_a_merge_takes_the_known_word_and_tells_of_stretching(tmp_path):
    typo, right = (named(name, *NAMES[1:]) for name in ("elbw", "elbow"))
    typo[WRIST] = COLUMNS[WRIST] | {"shape": (96, 96, 3)}
    sources = [recorded(tmp_path / str(n), range(n, n + 4), features=each) for n, each in enumerate((typo, right))]
    with pytest.raises(RecorderError, match=r"may be stretched(?s:.*)elbw=elbow"):
        command("merge", *sources, "--output", tmp_path / "out")


@pytest.mark.parametrize("names", [None, NAMES])
def test_slices_in_another_order_are_mended_unless_names_contradict_them(tmp_path, names):
    features, out = COLUMNS | {STATE: VECTOR | {"names": names}}, tmp_path / "out"
    orders = {"arm": (0, 3), "hand": (3, 5)}, {"hand": (0, 2), "arm": (2, 5)}
    for n, order in enumerate(orders):
        state = {name: {"start": start, "end": end} for name, (start, end) in order.items()}
        recorded(tmp_path / str(n), range(10 * n, 10 * n + 4), features=features)
        modality = {"state": state, "action": {}, "video": {}, "annotation": {}}
        (tmp_path / f"{n}/meta/modality.json").write_text(json.dumps(modality))
    with pytest.raises(RecorderError, match="is wrong, correct it" if names else "=arm,hand") as refusal:
        command("merge", tmp_path / "0", tmp_path / "1", "--output", out)
    if not names:
        follow(refusal)
        assert (Dataset(out)[1][STATE] == Dataset(tmp_path / "1")[0][STATE][:, [2, 3, 4, 0, 1]]).all()
        assert slices(out) == orders[0]


@pytest.mark.slow
@pytest.mark.parametrize("case", DIFFERENT)
def test_a_refused_resume_prints_the_command_that_mends_the_dataset(tmp_path, case):
    settings, option = DIFFERENT[case]
    root = recorded(tmp_path / AWKWARD, range(4), range(4, 8), **settings)
    command("discard", root, 0)
    with pytest.raises(RecorderError, match="recorded differently") as refusal:
        recorded(root)
    words = follow(refusal)
    root = root if words[0] == "reshape" else root.with_name(f"{AWKWARD}-mended")
    assert option in words and len(Dataset(recorded(root, range(3)))) == 2 and not complaints(root)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["value", "type", "codec"])
def test_a_refused_gathering_changes_only_the_new_takes(usual, tmp_path, case):
    odd = recorded(tmp_path / "odd", range(4), **(DIFFERENT | ONLY_MERGES)[case][0])
    command("merge", usual[0], "--into", gathered := tmp_path / "all")
    with pytest.raises(RecorderError, match="the new takes differ") as refusal:
        command("merge", odd, "--into", gathered)
    follow(refusal)
    assert len(Dataset(gathered)) == 2 and not complaints(gathered)


@pytest.mark.slow
def test_a_discarded_folder_with_other_names_is_mended_for_a_restore(root):
    recorded(root)
    recorded(root.with_name("odd"), range(20, 23), **DIFFERENT["value"][0]).rename(root / "discarded")
    with pytest.raises(RecorderError, match="differ") as refusal:
        command("restore", root, 0)
    assert follow(refusal)[0] == "reshape"
    command("restore", root, 0)
    assert len(Dataset(root)) == 3 and not complaints(root)


def test_a_misspelt_joint_in_a_profile_is_mended(root):
    def rig(*names):
        part = {"source": "arm", "field": "q", "names": list(names)}
        return ScriptedRig({"front": camera(), "arm": Sender(100)}, {f"features.{STATE}.parts.arm": part})

    rig("pan", "lfit").record(root, 0.3)
    with pytest.raises(RecorderError) as refusal:
        rig("pan", "lift").record(root, 0.3)
    assert follow(refusal)[2:] == ["--rename", f"{STATE}:lfit=lift"]
    rig("pan", "lift").record(root, 0.3)
    assert len(Dataset(root)) == 2 and all(episode.raw for episode in Dataset(root))


def test_left_is_not_offered_as_a_spelling_of_right(tmp_path):
    left, right = (without(COLUMNS, WRIST) | {f"{WRIST}_{side}": COLUMNS[WRIST]} for side in ("left", "right"))
    sources = recorded(tmp_path / "a", features=left), recorded(tmp_path / "b", range(20, 23), features=right)
    with pytest.raises(RecorderError) as refusal:
        command("merge", *sources, "--output", tmp_path / "out")
    assert "--rename" not in follow(refusal)


def test_no_command_is_offered_where_none_mends(root):
    recorded(root, features=without(COLUMNS, GRIP))
    with pytest.raises(RecorderError, match=r"or record into another folder\.$"):
        recorded(root)


def test_an_export_of_depth_to_v21_prints_the_drop(root, tmp_path):
    with create(root, {CAMERA: COLUMNS[CAMERA], depth.KEY: depth.FEATURES[depth.KEY]}) as writer:
        add(writer, range(3), {CAMERA: COLUMNS[CAMERA]}, **{depth.KEY: depth.depth_map(0)})
        writer.save_episode()
    with pytest.raises(RecorderError, match=f"leave it out: --drop {depth.KEY}"):
        export_dataset(root, tmp_path / "out", format="v2.1")
    with pytest.raises(RecorderError) as refusal:
        command("export", root, "--output", tmp_path / "out", "--format", "v2.1")
    follow(refusal)
    assert Dataset(tmp_path / "out").cameras == [CAMERA]


def test_check_makes_the_state_and_action_that_a_trainer_needs(root):
    features = {CAMERA: COLUMNS[CAMERA], "actions": VECTOR, f"{STATE}.left": VECTOR, f"{STATE}.right": VECTOR}
    (person := Person(recorded(root, range(4), features=features))).prepare_for("LeRobot")
    old, new = Dataset(root)[0], Dataset(person.root)[0]
    assert np.array_equal(new[STATE], np.hstack([old[f"{STATE}.left"], old[f"{STATE}.right"]]))
    assert np.array_equal(new["action"], old["actions"]) and check(person.root).sound
