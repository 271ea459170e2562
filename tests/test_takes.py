from hypothesis import given
from hypothesis import strategies as st

from recorder.session.events import Notice
from recorder.session.takes import Action, Begin, End, Judge, Takes


def recording():
    takes = Takes(max_take_ns=900)
    assert takes.act(Action.START_OR_SAVE, 10) == [Begin(10)]
    return takes


def test_redo_discards_and_starts_again_at_the_same_moment():
    assert recording().act(Action.REDO, 20) == [End(20), Judge("redo"), Begin(20)]


def test_an_obstacle_stops_a_start_but_never_a_save():
    takes = recording()
    assert takes.act(Action.START_OR_SAVE, 20, obstacle="no room") == [End(20), Judge(None)]
    [refusal] = takes.act(Action.START_OR_SAVE, 30, obstacle="no room")
    assert "no room" in refusal.message and takes.state == "idle"


def test_saving_after_an_outage_sets_the_take_aside_and_says_so():
    takes = recording()
    takes.outage("wrist")
    *effects, told = takes.act(Action.START_OR_SAVE, 20)
    assert effects == [End(20), Judge("outage")] and told.stream == "wrist"
    takes.act(Action.START_OR_SAVE, 30)
    assert takes.act(Action.START_OR_SAVE, 40) == [End(40), Judge(None)]


def test_finishing_ends_the_take_at_once_and_then_asks():
    takes = recording()
    assert takes.act(Action.FINISH, 20, can_ask=True)[0] == End(20)
    assert takes.act(Action.START_OR_SAVE, 500) == [Judge(None)] and takes.state == "finishing"
    assert recording().act(Action.FINISH, 20) == [End(20), Judge("interrupted")]


def test_a_take_at_its_limit_meets_the_next_exactly():
    assert recording().tick(909) == []
    assert recording().tick(950)[:3] == [End(910), Judge(None), Begin(910)]


@given(st.lists(st.tuples(st.sampled_from([*Action, "outage"]), st.integers(0, 600), st.booleans(), st.booleans())))
def test_every_take_that_begins_ends_and_is_judged_once(script):
    takes, now, effects = Takes(max_take_ns=900), 0, []
    for action, wait, blocked, can_ask in script:
        now += wait
        effects += takes.tick(now)
        if action == "outage":
            takes.outage("arm")
        else:
            effects += takes.act(action, now, obstacle="no" if blocked else None, can_ask=can_ask)
    effects = [effect for effect in effects + takes.interrupt(now) if not isinstance(effect, Notice)]
    assert [type(effect) for effect in effects] == [Begin, End, Judge] * (len(effects) // 3)
    times = [effect.at_ns for effect in effects if not isinstance(effect, Judge)]
    assert times == sorted(times)
