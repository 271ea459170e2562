"""A discard, a restore or a held-out split holds in every copy."""

import re
import shutil

import pytest

from recorder import Dataset, RecorderError
from recorder.meta.ledger.discards import DISCARDS
from recorder.meta.ledger.pending import PENDING
from recorder.training import Mixture
from tests.support import other_tool
from tests.support.editing import command, edit_json
from tests.support.exporting import discard_while_recording, exported
from tests.support.reading import read_json
from tests.support.takes import (
    ROWS,
    record,
    said,
    take_of,
    takes_in,
    wait_as_an_undo,
    wait_in_the_review_page,
)


@pytest.mark.slow
@pytest.mark.parametrize("wait", [wait_in_the_review_page, wait_as_an_undo])
def test_a_discard_that_waits_holds_everywhere(a, b, out, wait):
    name = Dataset(a)[1].id
    wait(a, name, "operator")
    assert [take_of(episode) for episode in Dataset(a).kept] == [0, 2, 3]
    assert len(Mixture(a, validation_share=0).train) == 3 * ROWS
    assert "1 verdict not applied" in command("info", a)
    assert "1 verdict not applied" in command("export", a, "--output", out)
    command("merge", b, a, "--output", merged := out.with_name("merged"))
    assert takes_in(out) == takes_in(merged) == [0, 2, 3]
    command("discard", a, name)
    command("restore", a, name)
    assert len(Dataset(a).kept) == 4


@pytest.mark.parametrize("wait", [wait_in_the_review_page, wait_as_an_undo])
def test_a_restore_that_waits_holds_too(a, out, wait):
    command("discard", a, name := Dataset(a)[1].id)
    wait(a, name, None)
    command("export", a, "--output", out)
    assert takes_in(out) == [0, 2, 3, 1]


def test_a_waiting_discard_follows_another_tools_take_when_that_moves(a, tmp_path):
    theirs = other_tool.foreign_copy(a, tmp_path / "theirs")
    wait_in_the_review_page(theirs, Dataset(theirs)[1].id, "operator")
    other_tool.reorder(theirs, [1, 0, 2, 3])
    assert [take_of(episode) for episode in Dataset(theirs).kept] == [0, 2, 3]


def test_a_damaged_list_of_discards_stops_an_export(a, out):
    (a / PENDING).write_text('{"t1": "opera')
    with pytest.raises(RecorderError, match=r"pending\.json is damaged"):
        command("export", a, "--output", out)


@pytest.mark.slow
@pytest.mark.parametrize("typed", ["0:2", [0, 1]])
def test_a_held_out_episode_never_joins_the_train_split(a, out, typed):
    def trained(root):
        splits = read_json(root / "meta/info.json")["splits"]["train"]
        ranges = (
            [range(*map(int, each.split(":"))) for each in splits.split(",")] if isinstance(splits, str) else [splits]
        )
        return sorted(takes_in(root)[number] for each in ranges for number in each)

    edit_json(a / "meta/info.json", splits={"train": typed})
    ids = [episode.id for episode in Dataset(a)]
    for step in (
        lambda: record(a, [4]),
        lambda: command("relabel", a, 0, "--task", "x"),
        lambda: (command("discard", a, ids[0], ids[2]), command("restore", a, ids[2], ids[0])),
    ):
        step()
        assert trained(a) == [0, 1]
    command("export", a, "--output", out, "--format", "v2.1")
    assert trained(out) == [0, 1]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("how", ["applied", "waiting", "folder deleted"])
def test_an_older_copy_does_not_bring_back_a_take_that_an_export_left_behind(a, b, out, order, how):
    name = Dataset(a)[1].id
    wait_in_the_review_page(a, name, "operator") if how == "waiting" else command("discard", a, name)
    if how == "folder deleted":
        shutil.rmtree(a / "discarded")
    shared = exported(exported(a, "first", "--format", "v2.1"), "second", "--format", "v3.0")
    assert "has discarded 1 take since" in command("merge", *[shared, b][::order], "--output", out)
    assert takes_in(out) == [0, 2, 3]
    command("merge", b, out, "--output", again := out.with_name("again"))
    assert takes_in(again) == [0, 2, 3]


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, -1])
def test_a_later_restore_wins_over_a_discard_that_an_export_carries(a, b, out, order):
    command("discard", a, name := Dataset(a)[1].id)
    shared = exported(a, "shared")
    command("restore", a, name)
    command("merge", *[shared, exported(a, "restored")][::order], "--output", out)
    assert said(out) == said(b) and len(Dataset(out)) == 4
    assert not (a / DISCARDS).exists() and not (out / DISCARDS).exists()


@pytest.mark.slow
def test_an_earlier_restore_loses_to_a_discard_that_an_export_carries(a, b, out):
    command("discard", b, name := Dataset(b)[1].id)
    command("restore", b, name)
    command("discard", a, name)
    command("merge", b, exported(a, "shared"), "--output", out)
    assert takes_in(out) == [0, 2, 3]


def test_a_take_that_was_only_not_chosen_does_not_count_as_discarded(a, b, out):
    command("merge", exported(a, "some", "--episodes", "0,2"), b, "--output", out)
    assert takes_in(out) == [0, 2, 1, 3]


def test_a_discard_of_another_tools_take_is_carried_too(a, out, tmp_path):
    one, two = (other_tool.foreign_copy(a, tmp_path / name) for name in ("one", "two"))
    command("discard", one, 1)
    command("merge", two, exported(one, "shared"), "--output", out)
    assert takes_in(out) == [0, 2, 3]


def test_a_damaged_list_of_discards_stops_a_merge(a, b, out):
    command("discard", a, 1)
    ((shared := exported(a, "shared")) / DISCARDS).write_text("{")
    with pytest.raises(RecorderError, match=r"discards\.json is damaged"):
        command("merge", b, shared, "--output", out)
    assert not out.exists()


def test_the_list_of_discards_holds_no_text_of_the_take(a):
    command("relabel", a, name := Dataset(a)[1].id, "--task", "a private task")
    command("discard", a, name)
    shared = exported(a, "shared")
    ((digest, discard),) = read_json(shared / DISCARDS).items()
    assert discard.keys() == {"rows", "at"} and re.fullmatch("[0-9a-f]+", digest + discard["rows"])
    everything = b"".join(path.read_bytes() for path in shared.rglob("*") if path.is_file())
    assert [text for text in (name, "a private task", "note 1", "op 1") if text.encode() in everything] == []


@pytest.mark.parametrize(("before", "after"), [("0:2", "0:2"), ("0:4", "0:5")])
def test_a_take_discarded_while_recording_is_restored_as_a_new_one_would_be_added(a, before, after):
    edit_json(a / "meta/info.json", splits={"train": before})
    command("restore", a, discard_while_recording(a, 4))
    assert takes_in(a) == [0, 1, 2, 3, 4] and read_json(a / "meta/info.json")["splits"] == {"train": after}
