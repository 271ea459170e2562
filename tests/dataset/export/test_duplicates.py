"""A take that is in several datasets is kept once."""

import json
from dataclasses import replace

import pytest

from recorder import Dataset, RecorderError
from recorder.meta.ledger.records import LEDGER
from recorder.training import Mixture
from tests.support import other_tool
from tests.support.editing import command
from tests.support.reading import read_lines
from tests.support.takes import (
    ROWS,
    label,
    numbers_of,
    record,
    said,
    takes_in,
)


def undated(root):
    lines = [{key: value for key, value in line.items() if key != "edited"} for line in read_lines(root / LEDGER)]
    (root / LEDGER).write_text("".join(json.dumps(line) + "\n" for line in lines))


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, -1])
def test_a_merge_keeps_a_take_once_with_the_latest_of_each_label(a, b, out, order):
    ids = [episode.id for episode in Dataset(a)]
    record(b, [4])
    label(a, 0, success=False, note="first")
    label(b, 0, note="second")
    label(b, 1, success=True)
    label(a, 1, success=False)
    label(a, 1, success=None)
    command("relabel", a, 1, "--task", "early")
    command("relabel", b, 1, "--task", "late")
    command("discard", a, ids[2], ids[3])
    command("discard", b, ids[3])
    command("restore", b, ids[3])
    printed = command("merge", *[a, b][::order], "--output", out)
    assert "more than one copy of 4 takes" in printed and "kept in another: 2 takes" in printed
    merged = Dataset(out)
    assert sorted(takes_in(out)) == [0, 1, 3, 4] and said(out)[3] == said(a)[3]
    assert (merged[ids[0]].labels.success, merged[ids[0]].labels.note) == (False, "second")
    assert (merged[ids[1]].labels.success, merged[ids[1]].tasks) == (None, ["late"])
    command("merge", *[a, b][::order], "--output", every := out.with_name("all"), "--include", "all")
    assert sorted(takes_in(every)) == [0, 1, 2, 3, 4]


@pytest.mark.slow
def test_undated_labels_are_joined_unless_they_clash(a, b, out):
    label(a, 0, success=True)
    command("discard", b, 1)
    label(b, 0, note="other")
    undated(a), undated(b), undated(b / "discarded")
    with pytest.raises(RecorderError, match=r"differ in their note.*'note 0'.*'other'.*recorder review"):
        command("merge", a, b, "--output", out)
    label(b, 0, note="settled")
    command("merge", b, a, "--output", out)
    assert takes_in(out) == [0, 2, 3]
    assert (Dataset(out)[0].labels.success, Dataset(out)[0].labels.note) == (True, "settled")


def test_another_tools_copy_is_known_by_its_rows_and_pictures(a, out, tmp_path):
    theirs = other_tool.foreign_copy(a, tmp_path / "theirs")

    def edited(episodes):
        replayed = type(episodes[0])(
            episodes[0].rows, episodes[0].showing(numbers_of(8)).video, episodes[0].listed, None
        )
        return [episodes[2].encoded_again(), episodes[1], replayed, episodes[3].showing(numbers_of(9))]

    other_tool.change(theirs, edited)
    assert "more than one copy of 2 takes" in command("merge", theirs, a, "--output", out)
    assert takes_in(out) == [2, 1, 8, 9, 0, 3] and said(a).items() <= said(out).items()


def test_different_takes_with_one_derived_id_are_both_kept(a, out, tmp_path):
    one, two = (other_tool.foreign_copy(a, tmp_path / name) for name in ("one", "two"))
    other_tool.reorder(one, [1])
    other_tool.change(
        two, lambda episodes: [type(episodes[1])(episodes[1].rows, episodes[2].video, episodes[1].listed, None)]
    )
    assert Dataset(one)[0].id == Dataset(two)[0].id
    command("merge", one, two, "--output", out)
    assert list(said(out)) == [1, 2]


def test_a_shortened_copy_is_the_same_take(a, b, out):
    label(a, 1, subtasks=[{"start": 0, "end": ROWS, "name": "all of it"}], success=True)
    other_tool.change_one(b, 1, lambda each: each.only(range(8)))
    command("merge", a, b, "--output", out)
    merged = Dataset(out)[1]
    assert said(out) == said(a) and (len(merged), merged.labels.success, merged.labels.subtasks) == (8, True, [])


def test_the_loader_never_validates_on_a_copy_of_a_training_take(a, tmp_path):
    theirs = other_tool.foreign_copy(a, tmp_path / "theirs")
    other_tool.reorder(theirs, [0, 1, 2, 3, 0, 1])
    for share in (0.3, 0.5, 0.7):
        groups = {"arm": {"a": {"path": a}, "theirs": {"path": theirs}}}
        mixture = Mixture({"data_groups": groups}, validation_share=share, normalization_type="none", image_size=8)
        train, held = (
            {int(each[n]["state"][0]) // 64 for n in range(0, len(each), ROWS)}
            for each in (mixture.train, mixture.validation)
        )
        assert not train & held and train | held == {0, 1, 2, 3}


@pytest.mark.parametrize("order", [1, -1])
def test_another_tools_trimmed_copy_is_the_same_take_and_a_trimmed_replay_is_not(a, out, tmp_path, order):
    def trimmed(episodes):
        replay = replace(episodes[3], video=episodes[3].showing(numbers_of(8)).video)
        return [each.only(range(3, 10)) for each in (episodes[2], episodes[1], replay)]

    other_tool.change(theirs := other_tool.foreign_copy(a, tmp_path / "theirs"), trimmed)
    command("discard", a, 2)
    assert "more than one copy of 2 takes" in command("merge", *[a, theirs][::order], "--output", out)
    assert sorted(takes_in(out)) == [0, 1, 3, 8] and said(out)[1] == said(a)[1]
