from copy import deepcopy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recorder.builder.episode import labels_of
from recorder.capture.commands import ChooseTask, NewTask
from recorder.capture.takes.effects import Amend, Begin, End, SetVerdict
from recorder.capture.takes.schedule import TaskSchedule, gather_tasks
from recorder.capture.takes.state_machine import TakeStateMachine
from recorder.errors import InputError
from recorder.journal.records import Mark
from recorder.meta.profile.controls import Action

SECOND = 10**9
SAVE = Action.START_OR_SAVE


def machine(**schedule):
    return TakeStateMachine(TaskSchedule({"a": None, "b": None}, **schedule), max_take_ns=900 * SECOND)


def recording(**schedule):
    takes = machine(**schedule)
    assert takes.act(SAVE, 10) == [Begin(10, "a")]
    return takes


def test_redo_discards_and_starts_again_at_the_same_moment():
    assert recording().act(Action.REDO, 20) == [End(20), SetVerdict("redo"), Begin(20, "a")]


def test_an_obstacle_stops_a_start_but_never_a_save():
    takes = recording()
    assert takes.act(SAVE, 20, obstacle="no room") == [End(20), SetVerdict(None)]
    [refusal] = takes.act(SAVE, 30, obstacle="no room")
    assert "no room" in refusal.message and takes.state == "idle"


def test_saving_after_an_outage_sets_the_take_aside_and_says_so():
    takes = recording()
    takes.outage("wrist")
    *effects, told = takes.act(SAVE, 20)
    assert effects == [End(20), SetVerdict("outage")] and told.stream == "wrist"
    takes.act(SAVE, 30)
    assert takes.act(SAVE, 40) == [End(40), SetVerdict(None)]


def test_finishing_ends_the_take_at_once_and_then_asks():
    takes = recording()
    assert takes.act(Action.FINISH, 20, can_ask=True)[0] == End(20)
    assert takes.act(SAVE, 500) == [SetVerdict(None)] and takes.state == "finishing"
    assert recording().act(Action.FINISH, 20) == [End(20), SetVerdict("interrupted")]


def test_a_take_at_its_limit_meets_the_next_exactly_and_hands_on_its_labels():
    takes, limit = recording(subtasks=["reach", "grasp"]), 10 + 900 * SECOND
    for command in (Action.SUBTASK, Action.INTERVENTION, ChooseTask(2)):
        takes.act(command, 20)
    assert takes.tick(limit - 1) == []
    labels = [Mark(kind="subtask", at_ns=limit, name="grasp"), Mark(kind="intervention", at_ns=limit)]
    expected = [End(limit), SetVerdict(None, goes_on=True), Begin(limit, "a"), *labels]
    assert takes.tick(limit + 50)[:5] == expected


@pytest.mark.parametrize(
    ("ending", "verdict", "reversed_verdict"),
    [
        (Action.SUCCESS, SetVerdict(None, True), SetVerdict("operator")),
        (Action.FAILURE, SetVerdict("failure", False), SetVerdict(None)),
        (Action.DISCARD, SetVerdict("operator"), SetVerdict(None)),
    ],
)
def test_undo_goes_both_ways_and_can_itself_be_undone(ending, verdict, reversed_verdict):
    takes = recording()
    assert takes.act(ending, 20)[1] == verdict
    takes.act(SAVE, 30)
    assert [takes.act(Action.UNDO, 40)[0] for _ in range(2)] == [Amend(reversed_verdict), Amend(verdict)]
    assert takes.state == "recording"


@pytest.mark.parametrize("ending", [SAVE, Action.FAILURE, Action.DISCARD])
@pytest.mark.parametrize("then", [Action.UNDO, Action.SUCCESS, Action.FAILURE])
def test_no_key_makes_a_take_with_an_outage_fit_for_training(ending, then):
    takes = recording(reset_time_s=5)
    takes.outage("wrist")
    assert takes.act(ending, 20)[1].reason == ("operator" if ending is Action.DISCARD else "outage")
    [refusal] = takes.act(then, 30)
    assert "outage" in refusal.message and takes.kept == 0


@pytest.mark.parametrize("reason", ["outage", None])
def test_a_run_is_complete_only_once_the_builder_agrees(reason):
    takes = recording(num_episodes=1)
    takes.act(SAVE, 20)
    assert takes.tick(30, all_stored=False) == [] and "all its episodes" in takes.act(SAVE, 30)[0].message
    takes.overruled(reason, was_kept=True, was_last=True)
    assert not any(isinstance(effect, Amend) for effect in takes.act(Action.UNDO, 40))
    assert (takes.tick(50), takes.kept, takes.state) == ([], 0, "idle")
    for command in (SAVE, SAVE):
        takes.act(command, 60)
    takes.tick(70)
    assert takes.state == "finishing" and "recorder discard" in takes.act(Action.UNDO, 80)[0].message


def test_a_task_is_chosen_for_the_next_take():
    takes = recording()
    assert [takes.act(command, 20)[0].event for command in (NewTask(" 杯子 "), NewTask(" "), ChooseTask(4))] == [
        "task",
        "warning",
        "info",
    ]
    assert takes.take_task == "a" and takes.act(Action.REDO, 30)[-1] == Begin(30, "杯子")
    assert takes.act(Action.NEXT_TASK, 40)[0].task == "a"


def test_timed_mode_runs_by_the_clock_and_the_reset_judges_the_last_take():
    takes = machine(episode_time_s=10, reset_time_s=5, num_episodes=2)
    takes.ready(0)
    assert takes.countdown_ns(SECOND) == 2 * SECOND and "an outage" in takes.tick(3 * SECOND, "an outage")[0].message
    assert takes.tick(4 * SECOND, "an outage") == takes.tick(5 * SECOND) == []  # told once, then a new countdown
    assert takes.tick(8 * SECOND) == [Begin(8 * SECOND, "a")]
    assert takes.tick(18 * SECOND + 7) == [End(18 * SECOND), SetVerdict(None)]
    assert takes.act(Action.REDO, 19 * SECOND)[0] == Amend(SetVerdict("redo")) and takes.kept == 0
    for second in range(20, 50):
        takes.tick(second * SECOND)
    assert takes.is_complete and takes.act(Action.SUCCESS, 50 * SECOND)[0] == Amend(SetVerdict(None, True))
    assert takes.tick(53 * SECOND) == [] and (takes.kept, takes.state) == (2, "finishing")


COMMANDS = st.sampled_from([*Action, SAVE, SAVE, ChooseTask(2), "outage"])
TIMING = st.fixed_dictionaries(
    {}, optional={"episode_time_s": st.just(400), "reset_time_s": st.just(100), "num_episodes": st.just(3)}
)


@given(TIMING, st.lists(st.tuples(COMMANDS, st.integers(0, 600), st.booleans(), st.booleans())))
def test_every_take_that_begins_ends_and_is_judged_once(timing, script):
    takes, now, effects = machine(**timing), 0, []
    takes.ready(0)
    for command, wait, blocked, can_ask in script:
        now += wait * SECOND
        effects += takes.tick(now)
        if command == "outage":
            takes.outage("arm")
        else:
            effects += takes.act(command, now, obstacle="no" if blocked else None, can_ask=can_ask)
    effects += takes.interrupt(now)
    steps, verdicts = [e for e in effects if isinstance(e, Begin | End | SetVerdict)], []
    assert [type(step) for step in steps] == [Begin, End, SetVerdict] * (len(steps) // 3)
    times = [step.at_ns for step in steps if not isinstance(step, SetVerdict)]
    assert times == sorted(times)
    whole_parts = 0
    for effect in effects:
        if isinstance(effect, Amend):
            verdicts[-1] = (effect.verdict, verdicts[-1][1])
        elif isinstance(effect, SetVerdict) and effect.goes_on:
            whole_parts += effect.reason is None
        elif isinstance(effect, SetVerdict):
            verdicts, whole_parts = [*verdicts, (effect, whole_parts)], 0
    earlier = sum(n for last, n in verdicts if last.reason not in ("operator", "redo") and last.success is not False)
    assert takes.kept == earlier + sum(last.reason is None for last, _ in verdicts)


@pytest.mark.slow
@given(TIMING, st.lists(st.tuples(COMMANDS, st.integers(0, 600), st.booleans())))
def test_an_offer_always_has_the_same_effect_and_is_used_up_by_it(timing, script):
    takes, now, meanings = machine(**timing), 0, {}
    takes.ready(0)
    for command, wait, blocked in script:
        now, obstacle = now + wait * SECOND, "no" if blocked else None
        takes.tick(now)
        for action, offer in takes.offers(obstacle).items():
            trial = deepcopy(takes)
            effects = trial.act(action, now, can_ask=True)
            if action is not Action.NEXT_TASK:
                meaning = trial.state == "asking", [e for e in effects if isinstance(e, Amend)], takes.state
                assert meanings.setdefault((action, offer), meaning) == meaning
                assert trial.offers(None).get(action) != offer or effects[0] == Amend(takes._verdict)
        takes.outage("arm") if command == "outage" else takes.act(command, now, obstacle=obstacle, can_ask=True)


def test_marks_become_spans_of_rows():
    marks = [Mark(kind="subtask", at_ns=at, name=name) for at, name in ((0, "reach"), (31, "slip"), (35, "grasp"))]
    marks += [Mark(kind="intervention", at_ns=at) for at in (15, 30, 75)]
    labels = labels_of(marks, range(10, 101, 10))
    assert [(span.name, span.start, span.end) for span in labels.subtasks] == [("reach", 0, 3), ("grasp", 3, 10)]
    assert [(span.start, span.end) for span in labels.interventions] == [(1, 2), (7, 10)] and labels.success is None


def test_a_file_of_tasks_as_people_save_it(tmp_path):
    path = tmp_path / "tasks.txt"
    path.write_bytes("\ufeff# today\r\n  wipe the table |20 \r\n\r\n把杯子放进盒子\r\n#1 bin: left | right".encode())
    assert gather_tasks([], path, [5]) == {"wipe the table": 20, "把杯子放进盒子": 5, "#1 bin: left | right": 5}
    path.write_text("wipe", "utf-16")
    with pytest.raises(InputError, match="not UTF-8"):
        gather_tasks([], path, [])
    with pytest.raises(InputError, match="2 targets for 3 tasks"):
        gather_tasks(["a", "b", "c"], None, [1, 2])
