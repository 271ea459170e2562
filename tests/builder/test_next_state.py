"""A feature that holds another's value in the next row."""

import json

import numpy as np
import pytest
from pydantic import ValidationError

from recorder import Dataset
from recorder.builder.rebuild.run import rebuild
from recorder.errors import InputError
from recorder.meta.profile.setup import RecordingSetup
from tests.support.scripted import ScriptedRig, changed, shown
from tests.support.signals import recorded

NEXT = {"features.action": {"dtype": "float64", "next": "observation.state"}}
PART = {"source": "arm", "field": "q", "size": 2}


def assert_follows(episode):
    state = episode["observation.state"]
    assert (
        np.array_equal(episode["action"], [*state[1:], state[-1]])
        and (np.diff(state.reshape(len(state), -1)[:, 0]) > 0).all()
    )


def test_only_the_action_is_added(root):
    grip = {"features.observation.state.parts.grip": {"source": "arm", "field": "force", "names": ["jaw"], "scale": 3}}
    plain = recorded(root.parent / "plain", ScriptedRig(changes=grip))
    episode = recorded(root, ScriptedRig(changes=grip | NEXT))
    assert_follows(episode)
    assert episode.table().drop(["action"]).equals(plain.table()) and shown(episode) == shown(plain)
    assert list(episode.dataset.features["action"].names) == ["arm_0", "arm_1", "jaw"]
    modality = json.loads((root / "meta/modality.json").read_text())
    assert modality["action"] == modality["state"] and list(modality["action"]) == ["arm", "grip"]


@pytest.mark.parametrize("fps", [30, 10])
def test_a_rebuild_can_add_it(root, fps):
    rig = ScriptedRig()
    recorded(root, rig)
    rebuild(Dataset(root), rig.profile.changed(fps=fps).with_next_state_action(), again := root.parent / "again")
    assert len(Dataset(again)[0]) == 2 * fps
    assert_follows(Dataset(again)[0])


def test_it_follows_what_a_hook_makes(root):
    (hook := root.parent / "twice.py").write_text(
        "class Twice:\n    __call__ = lambda self, samples: {'observation.state': samples['arm'].fields['force']}"
    )
    made = {"features.observation.state": {"dtype": "float64", "size": 1}}
    assert_follows(
        recorded(root, ScriptedRig(changes=made | NEXT | {"hook": {"name": f"{hook}:Twice", "sources": ["arm"]}}))
    )


def test_it_replaces_a_commanded_action_also_in_a_typed_modality():
    state = {"shoulder": {"start": 0, "end": 1}, "elbow": {"start": 1, "end": 2}}
    modality = {"state": state, "action": {"all": {"start": 0, "end": 2}}, "video": {}, "annotation": {}}
    profile = changed(ScriptedRig().profile, {"features.action": {"parts": {"arm": PART}}, "modality": modality})
    schema = RecordingSetup(profile=profile.with_next_state_action(), sizes={"front": (64, 48)}).dataset_schema()
    assert schema.modality.action == schema.modality.state
    assert schema.features["action"] == schema.features["observation.state"]


def test_it_needs_a_state():
    with pytest.raises(InputError, match=r"has no observation\.state"):
        changed(ScriptedRig().profile, {"features.observation.state": None}).with_next_state_action()


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"features.action.next": "observation.stat"}, "Did you mean 'observation.state'"),
        ({"features.action.next": "action"}, "a `next` of its own"),
        ({"features.observation.state.parts.arm.window": 3}, "has a `window`"),
        ({"features.action.dtype": "int32"}, "`dtype: float64`"),
        ({"features.action.parts": {"arm": PART}}, "Drop `parts`"),
    ],
)
def test_mistakes_are_named(changes, said):
    with pytest.raises(ValidationError, match=said):
        changed(ScriptedRig().profile, {"features.action": dict(NEXT["features.action"])} | changes)
