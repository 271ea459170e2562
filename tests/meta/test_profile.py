import re
from pathlib import Path

import pytest

from recorder.errors import InputError
from recorder.meta.profile.controls import Controls
from recorder.meta.profile.profile import built_in_profiles, load_profile
from recorder.meta.profile.setup import RecordingSetup

PROFILE = """\
name: bench_arm
fps: 30
format: v2.1
sources:
  cams: {endpoint: "tcp://127.0.0.1:5555", protocol: gr00t-camera}
  arm:  {endpoint: "tcp://127.0.0.1:5557", protocol: msgpack, topic: state, time_field: t}
cameras:
  front_image: {source: cams}
features:
  observation.eef:
    parts:
      arm: {source: arm, field: pose, size: 2}
  observation.state:
    parts:
      arm:     {source: arm, field: q, names: [x, y, no, "épaule"]}
      gripper: {source: arm, field: grip, size: 1}
"""


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "rig.yaml").write_bytes(text.encode(encoding))
    return load_profile(tmp_path / "rig.yaml")


def test_names_and_modality_follow_from_the_parts(tmp_path):
    schema = RecordingSetup(profile=load(tmp_path, PROFILE), sizes={"front_image": (64, 48)}).dataset_schema()
    assert schema.features["observation.state"].names == ["x", "y", "no", "épaule", "gripper"]
    assert "capture.front_img.time_ns" in schema.features and "capture.cams.stale" not in schema.features
    assert schema.modality.slices() == {
        "state.arm": ("observation.state", 0, 4),
        "state.gripper": ("observation.state", 4, 5),
        "state.eef_arm": ("observation.eef", 0, 2),
    }


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (PROFILE.replace("\n", "\r\n"), "utf-8-sig"),
        (PROFILE, "utf-16"),
        ("\n\n" + PROFILE.replace("\n", "  \n\n") + "controls:\n", "utf-8"),
        (
            PROFILE.replace("fps", "FPS").replace("v2.1", "V2.1").replace("msgpack", "MsgPack").replace("tcp", "TCP"),
            "utf-8",
        ),
        (PROFILE.replace("v2.1", "2.1").replace("30", "30.0"), "utf-8"),
    ],
)
def test_as_people_save_and_type_it(tmp_path, text, encoding):
    assert load(tmp_path, text, encoding) == load(tmp_path, PROFILE)


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("time_field", "time_feild", "sources.arm: unknown field 'time_feild'. Did you mean 'time_field'?"),
        (
            "{source: cams}",
            "{source: cam}",
            "cameras.front_image.source: there is no source 'cam'. Did you mean 'cams'?",
        ),
        (
            "gr00t-camera",
            "groot-camera",
            "sources.cams.protocol: there is no protocol 'groot-camera'. Did you mean 'gr00t-camera'?",
        ),
        ("fps: 30", "", "fps: is missing"),
        ("fps: 30", "fps: 29.97", "fps: should be a valid integer"),
        ("fps: 30", "fps: 30\nalign_to: frnt_image", "Did you mean 'front_image'?"),
        ("fps: 30", "fps: 30\nfps: 15", "line 3"),
        ("tcp://127.0.0.1:5555", "tcp://*:5555", "sources.cams.endpoint: 'tcp://*:5555' is not an address"),
        (", size: 1", "", "parts.gripper: its length is unknown"),
        ("  front_image:", "\tfront_image:", "Indent with spaces"),
        ("fps: 30", "fps:\xa030", "line 2: it has a non-breaking"),
        ("  front_image:", "\xa0\xa0front_image:\n    size: [2, 2]\n  x:", "non-breaking"),
        ("fps: 30", "fps: 30  # note:\xa0pasted\nfps: 15", "line 3: found duplicate"),
        ("  front_image:", "  ../up:", "cannot be a name"),
        ("  front_image:", "  arm:", "two streams would share the name 'arm'"),
        ("observation.eef", "timestamp", "reserved"),
        ("observation.eef", "image_age", "LeRobot would treat"),
        (PROFILE, "", "expected `name: value` entries"),
        (PROFILE, "!!python/object/apply:os.getcwd []", "line 1"),
    ],
)
def test_a_mistake_gets_its_file_its_field_and_a_suggestion(tmp_path, right, wrong, said):
    with pytest.raises(InputError, match=r"rig\.yaml.*" + re.escape(said)):
        load(tmp_path, PROFILE.replace(right, wrong))


def test_another_encoding_is_named_as_the_cause(tmp_path):
    with pytest.raises(InputError, match="UTF-8"):
        load(tmp_path, PROFILE, "cp1252")


def test_an_unknown_name_gets_the_nearest_built_in():
    with pytest.raises(InputError, match="Did you mean 'demo'"):
        load_profile("dmeo")


def test_built_in_and_documented_profiles_are_valid(tmp_path):
    assert all(load_profile(name).name == name for name in built_in_profiles())
    first_example = (
        (Path(__file__).parents[2] / "docs/reference/profile.md").read_text().split("```yaml")[1].split("```")[0]
    )
    assert load(tmp_path, first_example).cameras


def test_accepted_keys_may_be_digits_or_capitals():
    assert Controls(zmq_only=[1, " C", "Prompt:"]).zmq_only == ["1", "c", "prompt:"]
