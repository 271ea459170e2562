"""A field that says who is in control labels the rows."""

import pytest

from recorder import Dataset
from recorder.builder.rebuild.run import rebuild
from tests.support.scripted import WARM_UP_S, ScriptedRig, Sender, camera, changed
from tests.support.signals import recorded

LEVEL = {"source": "pilot", "field": "human", "action": "intervention", "level": True}


def rig_with(*buttons):
    def edit(t, fields):
        human = not 0.5 < t - WARM_UP_S < 1.5
        return fields | {"human": human, "mode": "teleop" if human else "policy", "autonomous": not human}

    senders = {"front": camera(), "arm": Sender(100), "pilot": Sender(200, edit=edit)}
    return ScriptedRig(senders, {"controls.buttons": list(buttons)})


def spans(episode):
    return [(span.start, span.end) for span in episode.labels.interventions]


@pytest.mark.parametrize("field", [{}, {"field": "mode", "equals": "teleop"}, {"field": "autonomous", "equals": False}])
def test_rows_are_labelled_while_it_is_high_also_from_the_start(root, field):
    rig = rig_with(LEVEL | field)
    assert spans(recorded(root, rig)) == [(0, 15), (45, 60)]
    receiver = rig.listen(1)
    assert receiver.is_intervening and not receiver.pressed


def test_the_key_adds_to_it(root):
    marks = [(0.4, "intervention", ""), (0.7, "intervention", "")]
    assert spans(recorded(root, rig_with(LEVEL), marks=marks)) == [(0, 21), (45, 60)]


def test_a_rebuild_can_add_it(root):
    rig = rig_with()
    assert spans(recorded(root, rig)) == []
    rebuild(Dataset(root), changed(rig.profile, {"controls.buttons": [LEVEL]}), again := root.parent / "again")
    assert spans(Dataset(again)[0]) == [(0, 15), (45, 60)]
