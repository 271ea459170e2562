"""A take that runs past its length limit is several episodes with one verdict."""

import pytest

from recorder import Dataset
from recorder.builder import undo
from recorder.dataset.edit.editor import editing
from recorder.dataset.query.rates import success_of
from recorder.meta.ledger.pending import Amendment
from recorder.meta.profile.controls import Action
from recorder.writers.workspace.journal_names import journal_name
from recorder.writers.workspace.workspace import Workspace
from tests.support.command import run
from tests.support.journals import batches, build, write_journal
from tests.support.virtual_rig import PROFILE, VirtualRig

pytestmark = pytest.mark.slow

SAVE = Action.START_OR_SAVE


def record(root, *steps):
    """Steps are keys and seconds to wait. Returns each episode's reason and outcome, in the order of recording."""
    rig = VirtualRig()

    def script():
        for step in steps:
            if isinstance(step, Action):
                rig.press(step)
            yield 0.01 if isinstance(step, Action) else step

    assert rig.record(root, script(), PROFILE.changed(max_take_s=1)) == 0
    with Dataset(root) as dataset:
        assert rig.named("finished")[0].kept == len(dataset.kept)
        episodes = [dataset.find(started.take) for started in rig.named("started")]
        return [(episode.reason, episode.labels.success) for episode in episodes]


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ([Action.DISCARD], [("operator", None)] * 3),
        ([Action.REDO, 0.3, SAVE], [("redo", None)] * 3 + [(None, None)]),
        ([Action.FAILURE], [("failure", False)] * 3),
        ([Action.SUCCESS, Action.UNDO], [("operator", None)] * 3),
        ([Action.SUCCESS, Action.UNDO, Action.UNDO], [(None, None), (None, None), (None, True)]),
        ([Action.DISCARD, Action.UNDO], [(None, None)] * 3),
        ([Action.FINISH], [(None, None), (None, None), ("interrupted", None)]),
    ],
)
def test_the_operators_verdict_covers_every_part(root, ending, expected):
    assert record(root, SAVE, 2.4, *ending) == expected


@pytest.mark.parametrize(("ending", "counts"), [(Action.FAILURE, (0, 1, 0)), (Action.SUCCESS, (1, 0, 0))])
def test_a_long_take_counts_once_in_the_success_rate(root, ending, counts):
    assert len(record(root, SAVE, 1.4, ending)) == 2
    rate = success_of(Dataset(root).everything)
    assert (rate["successes"], rate["failures"], rate["unmarked"]) == counts


def test_an_undo_during_a_long_take_means_the_take_before_it(root):
    found = record(root, SAVE, 0.3, SAVE, SAVE, 1.3, Action.UNDO, SAVE)
    assert [reason for reason, _ in found] == ["operator", None, None]


@pytest.fixture
def crashed(root):
    """Two parts are stored, and the recorder died just after it wrote their discard."""
    for take in ("aa", "bb"):
        write_journal(root, take, batches(take, 3))
    build(root)
    discard = Amendment(take="bb", earlier_parts=["aa"], reason="operator", success=None, in_place=False)
    Workspace(root).journals.mkdir(parents=True, exist_ok=True)
    (Workspace(root).journals / journal_name(1, "bb", ".json")).write_text(discard.model_dump_json())
    return root


def reasons(root):
    return {episode.id: episode.reason for episode in Dataset(root).everything}


def test_a_crash_between_two_parts_leaves_none_for_training(crashed, monkeypatch):
    def die_at_the_second(wanted, *more, apply=undo._apply):
        if wanted.take == "bb":
            raise KeyboardInterrupt
        apply(wanted, *more)

    assert not Dataset(crashed).kept
    monkeypatch.setattr(undo, "_apply", die_at_the_second)
    with pytest.raises(KeyboardInterrupt):
        build(crashed)
    assert reasons(crashed) == {"aa": "operator", "bb": None} and not Dataset(crashed).kept
    assert run("recover", crashed).returncode == 0
    assert reasons(crashed) == {"aa": "operator", "bb": "operator"}


@pytest.mark.parametrize(("judged", "other"), [("aa", "bb"), ("bb", "aa")])
def test_a_later_edit_overrules_the_waiting_discard_of_its_own_part_only(crashed, judged, other):
    with editing(crashed) as editor:
        editor.apply(restore=[judged])
    build(crashed)
    assert reasons(crashed) == {judged: None, other: "operator"}
