"""Subtasks mean their names, on any kind of hand, and follow a person's corrections."""

import shutil

import cv2
import numpy as np
import pytest

from recorder import Dataset
from recorder.annotate.motion.meanings import boundaries
from recorder.annotate.motion.scorer import MotionScorer
from recorder.annotate.scorer import AnnotationSettings
from tests.annotate.test_annotate import in_force, mark
from tests.annotate.test_annotate_rigs import write
from tests.support.editing import command

pytestmark = pytest.mark.usefixtures("updates_in_process")

FIVE = "reach,grasp,carry,release,return"
ARM = ["x", "y", "z"]
HOME, CUP, ABOVE_CUP, ABOVE_TRAY, TRAY = (0, 0, 1), (1, 1, 0), (1, 1, 0.6), (1, -1, 0.6), (1, -1, 0)
# Each step: its name, its seconds, then where the arm is and how far the hand is closed at its end.
PICK = [("reach", 2, CUP, 0), ("grasp", 0.6, CUP, 0.7), ("lift", 0.8, ABOVE_CUP, 0.7)]
PLACE = [("carry", 1.6, ABOVE_TRAY, 0.7), ("lower", 0.8, TRAY, 0.7), ("release", 0.6, TRAY, 0)]
PLAIN = [("", 0.5, HOME, 0), *PICK, *PLACE, ("return", 1.5, HOME, 0), ("", 0.5, HOME, 0)]
RESTS_CLOSED = [("", 0.5, HOME, 1), ("", 0.6, (0.3, 0.3, 0.7), 0), *PLAIN[1:-2], ("return", 1.5, HOME, 1)]
TWICE = PLAIN[:-2] + [(name and name + "2", *rest) for name, *rest in PLAIN[1:]]


def moved(steps, seed):
    """Returns the arm's position, the hand's closure, and the first row of each step."""
    random = np.random.default_rng(seed)
    shifts = {place: random.normal(0, 0.04, 3) for place in dict.fromkeys(step[2] for step in steps)}
    rows, starts = [np.r_[steps[0][2] + shifts[steps[0][2]], steps[0][3]]], {}
    for name, seconds, place, closure in steps:
        starts[name], start, end = len(rows), rows[-1], np.r_[place + shifts[place], closure]
        share = np.linspace(0, 1, round(30 * seconds * random.uniform(0.8, 1.3)))[1:, None]
        rows += list(start + (end - start) * share**2 * (3 - 2 * share))
    values = np.array(rows) + random.normal(0, 0.0005, (len(rows), 4))
    return values[:, :3], values[:, 3:], starts


def gripper(arm, closure):
    return np.hstack([arm, closure]), [*ARM, "gripper"]


def binary(arm, closure):
    return gripper(arm, closure > 0.35)


def width(arm, closure):
    return gripper(arm, 80 - 80 * closure)


def fingers(arm, closure):
    bent = np.hstack([np.roll(closure, lag) * gain for lag, gain in enumerate([1, 0.8, 1.2, 0.9, -0.5])])
    bent[:5] = bent[5]
    return np.hstack([arm, bent]), [*ARM, *(f"finger_{number}" for number in range(5))]


def two_arms(arm, closure):
    names = [f"{side}_{name}" for side in ("left", "right") for name in (*ARM, "gripper")]
    return np.hstack([0.02 * arm[::-1], 0.03 * closure[::-1], arm, closure]), names


def both_hands(arm, closure):
    return np.hstack([-arm, np.roll(closure, 3), arm, closure]), two_arms(arm, closure)[1]


def recorded(root, scripts, rig=gripper, named=True):
    takes = [moved(steps, seed) for seed, steps in enumerate(scripts)]
    states = [rig(arm, closure) for arm, closure, _ in takes]
    write(root, *(state.astype(np.float32) for state, _ in states), names=states[0][1] if named else None)
    return [starts for _, _, starts in takes]


def found(root, names):
    dataset = Dataset(root)
    scorer = MotionScorer(dataset, AnnotationSettings(subtasks=names.split(",")))
    return [scorer.score(episode).findings for episode in dataset]


def assert_begin_at(root, names, truths, steps, rows=9):
    for findings, truth in zip(found(root, names), truths, strict=True):
        assert [span["name"] for span in findings["subtasks"]] == names.split(","), findings["misfit"]
        starts = [span["start"] for span in findings["subtasks"][1:]]
        np.testing.assert_allclose(starts, [truth[step] for step in steps.split()], atol=rows, err_msg=names)


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("script", [PLAIN, RESTS_CLOSED], ids=["rests open", "rests closed"])
@pytest.mark.parametrize("rig", [binary, width, fingers, two_arms, both_hands])
def test_a_grasp_ends_when_the_object_starts_to_travel(root, rig, script, named):
    truths = recorded(root, [script] * 2, rig, named)
    assert_begin_at(root, FIVE, truths, "grasp lift release return", rows=12 if rig is binary else 9)


@pytest.mark.slow
def test_other_names(root):
    truths = recorded(root, [PLAIN] * 3)
    for names, steps in {
        "pick,place": "lift",
        "Picking up the cup,move to the tray,drop,retreat": "lift release return",
        "move,close gripper,move,open gripper,move": "grasp lift release return",
        "approach,grab,lift,move,lower,let go,go home": "grasp lift carry lower release return",
        "reach,grasp,lift,place,retreat": "grasp lift carry return",
        "reach,grasp,carry,place,retreat": "grasp lift lower return",
        "reach,grasp,pour,release,return": "grasp lift release return",
        "anfahren,greifen,tragen,loslassen,zurück": "grasp lift release return",
        "一,二,三": "grasp release",
    }.items():
        assert_begin_at(root, names, truths, steps)


@pytest.mark.slow
def test_two_objects_need_names_for_both(root):
    truths = recorded(root, [TWICE] * 3)
    assert_begin_at(root, "pick cup,place cup,pick lid,place lid", truths, "lift reach2 lift2")
    said = command("annotate", root, "--subtasks", FIVE)
    assert "0, 1, 2: 2 grasps and 2 releases, which do not divide into these 5 subtasks" in said
    assert in_force(root) == [[], [], []]


def test_a_task_may_end_or_start_with_the_object_in_the_hand(root, tmp_path):
    truths = recorded(root, [RESTS_CLOSED[:5]] * 2)
    assert_begin_at(root, "reach,grasp,lift", truths, "grasp lift")
    assert all("1 grasp and no release" in findings["misfit"] for findings in found(root, FIVE))
    truths = recorded(tmp_path / "given", [[("", 0.5, CUP, 0.7), *PLAIN[3:]]] * 2)
    assert_begin_at(tmp_path / "given", "carry,release,return", truths, "release return")


def test_an_object_may_pass_from_hand_to_hand(root):
    middle = (1, 0, 0.6)
    left = [PLAIN[0], *PICK[:2], ("lift", 1.5, middle, 0.7), ("", 2.5, middle, 0.7), ("", 0.5, middle, 0)]
    right = [("", 4.8, HOME, 0), ("", 1.2, middle, 0), ("take", 0.5, middle, 0.7), ("", 3, middle, 0.7)]
    right += [("carry", 1.5, TRAY, 0.7), *PLAIN[-3:]]
    (*giver, gives), (*taker, takes) = moved([*left, ("leave", 1.5, HOME, 0)], 1), moved(right, 1)
    giver = np.pad(np.hstack(giver), ((0, len(taker[0]) - len(giver[0])), (0, 0)), "edge")
    write(root, np.hstack([giver, *taker]).astype(np.float32), names=two_arms(*taker)[1])
    assert_begin_at(root, FIVE, [gives | takes], "grasp lift release return")
    assert_begin_at(
        root, "reach,grasp,carry,handover,carry,release,return", [gives | takes], "grasp lift take leave release return"
    )


@pytest.mark.parametrize("names", ["reach,grasp,release", "reach,grasp,carry", "release,grasp", "a,b,c,d,e,f,g,h,i,j"])
def test_names_that_do_not_fit_give_no_labels(root, names):
    recorded(root, [PLAIN] * 2)
    assert all(findings["misfit"] and not findings["subtasks"] for findings in found(root, names))
    assert boundaries(["reach", "grasp"], "F") is None


def test_an_episode_unlike_its_task_is_named_and_a_slight_release_is_found(root):
    never_closes = [(*step[:3], 0) for step in PLAIN]
    slight = [*PLAIN[:6], ("release", 0.6, TRAY, 0.6), ("return", 1.5, HOME, 1)]
    missed = [*PLAIN[:3], ("", 0.4, (1, 1, 0.2), 0.7), ("", 0.4, (1, 1, 0.2), 0), *PLAIN[1:]]
    truths = recorded(root, [PLAIN, PLAIN, slight, missed, never_closes, PLAIN[:5]])
    said = command("annotate", root, "--subtasks", FIVE)
    assert "4: no grasp that moves anything, where the task has 1 grasp and 1 release" in said
    assert "5: 1 grasp and no release" in said
    for spans, truth in zip(in_force(root)[:4], truths, strict=False):
        np.testing.assert_allclose(spans[2][1:], [truth["lift"], truth["release"]], atol=9)


def test_a_hand_that_only_points_grasps_nothing(root):
    work = [("reach", 1.5, CUP, 1), ("press", 1.5, (1.15, 1, 0), 1), ("return", 1.5, HOME, 1)]
    truths = recorded(root, [[PLAIN[0], ("", 0.5, HOME, 1), *work, ("", 0.5, HOME, 0)]] * 2)
    assert all("no grasp" in findings["misfit"] for findings in found(root, FIVE))
    assert_begin_at(root, "reach,press,return", truths, "press return", rows=12)


def test_a_push_after_a_long_aim_is_no_part_of_the_return(root):
    aim = [("", 2, (0.85, 1, 0), 1), ("", 0.4, (1.2, 1, 0), 1), ("push", 1, (1.35, 1, 0), 1)]
    steps = [PLAIN[0], ("", 0.5, HOME, 1), ("reach", 1.5, CUP, 1), *aim, ("return", 1.5, (0.5, 0, 1), 1)]
    truths = recorded(root, [steps] * 3)
    starts = [findings["subtasks"][2]["start"] for findings in found(root, "reach,press,return")]
    np.testing.assert_allclose(starts, [truth["return"] for truth in truths], atol=12)


@pytest.mark.slow
def test_without_a_gripper_one_marked_episode_is_enough(root):
    truths = recorded(root, [PLAIN] * 3, lambda arm, _: (arm, ARM))
    assert "no gripper or hand" in command("annotate", root, "--subtasks", "pick,place")
    mark(root, 0, ("pick", 0, truths[0]["carry"]), ("place", truths[0]["carry"], len(Dataset(root)[0])))
    command("annotate", root)
    np.testing.assert_allclose([spans[1][1] for spans in in_force(root)], [t["carry"] for t in truths], atol=6)


def with_boundary(spans, number, row):
    spans = [list(span) for span in spans]
    spans[number - 1][2] = spans[number][1] = row
    return [tuple(span) for span in spans]


@pytest.mark.slow
def test_each_corrected_episode_moves_its_own_boundary_in_the_rest(root):
    truths = recorded(root, [PLAIN] * 5)
    command("annotate", root, "--subtasks", FIVE)
    before = in_force(root)
    marks = [with_boundary(before[0], 2, truths[0]["carry"]), with_boundary(before[1], 3, truths[1]["lower"])]
    for number, spans in enumerate(marks):
        mark(root, number, *spans)
    command("annotate", root)
    assert in_force(root)[:2] == marks
    for old, new, truth in list(zip(before, in_force(root), truths, strict=True))[2:]:
        np.testing.assert_allclose(new[2][1:], [truth["carry"], truth["lower"]], atol=5)
        assert (new[0], new[4]) == (old[0], old[4])


@pytest.mark.slow
def test_mending_one_odd_episode_leaves_the_rest(root):
    early = [PLAIN[0], ("reach", 1, (0.5, 0.5, 0.5), 0), ("", 0.3, (0.6, 0.6, 0.4), 0.7), ("", 1, CUP, 0.7), *PLAIN[2:]]
    truths = recorded(root, [early, *[PLAIN] * 4])
    command("annotate", root, "--subtasks", FIVE)
    before, truth = in_force(root), truths[0]
    assert before[0][2][1] < truth["grasp"]
    mark(root, 0, *with_boundary(with_boundary(before[0], 2, truth["lift"]), 1, truth["grasp"]))
    assert in_force(root)[1:] == before[1:]


@pytest.mark.slow
def test_a_new_name_carries_from_one_episode_and_a_new_subtask_from_two(root):
    def names():
        command("annotate", root)
        return ",".join(name for name, _, _ in in_force(root)[-1])

    def split(number):
        spans, row = before[number], truths[number]["carry"]
        mark(root, number, *spans[:2], ("lift", spans[2][1], row), ("carry", row, spans[2][2]), *spans[3:])

    truths = recorded(root, [PLAIN] * 3)
    command("annotate", root, "--subtasks", FIVE)
    before = in_force(root)
    mark(root, 0, *((name.replace("carry", "bring"), a, b) for name, a, b in before[0]))
    assert names() == FIVE.replace("carry", "bring")
    split(0)
    assert names() == FIVE
    split(1)
    assert names() == FIVE.replace("carry", "lift,carry")
    command("annotate", root, "--subtasks", "pick,place")
    assert names() == "pick,place"


@pytest.mark.slow
def test_numbered_subtasks_are_removed_by_two_episodes_and_return_when_the_marks_are_undone(root):
    def last():
        command("annotate", root)
        return in_force(root)[-1]

    recorded(root, [PLAIN] * 3)
    own, before = last(), in_force(root)
    for number, count in enumerate((len(own), len(own) - 1)):
        first, second, *rest = before[number]
        mark(root, number, (first[0], first[1], second[2]), *rest)
        assert len(last()) == count
    mark(root, 1)
    mark(root, 0, ("reach", *before[0][0][1:]), *before[0][1:])
    assert last()[0][0] == "reach"
    mark(root, 0)
    assert last() == own


def can_position(image):
    yellow = cv2.inRange(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), (17, 110, 70), (36, 255, 255))
    return np.argwhere(yellow).mean(axis=0)


def test_the_real_can_travels_during_carry(real_data, root):
    shutil.copytree(real_data / "g1_real_v21", root, copy_function=shutil.copyfile)
    for episode, findings in zip(Dataset(root), found(root, FIVE), strict=True):
        rows = [span["start"] for span in findings["subtasks"]] + [len(episode) - 1]
        places = [can_position(episode.frame(episode.dataset.cameras[0], row)) for row in rows]
        travels = np.linalg.norm(np.diff(places, axis=0), axis=1)
        assert travels[2] > travels.sum() / 2
