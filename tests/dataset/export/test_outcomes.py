"""An unknown outcome is never exported as a failure."""

import json

import numpy as np
import pytest

from recorder import Dataset
from recorder.dataset.check.run import check
from recorder.meta.ledger.records import LEDGER
from tests.support.editing import command
from tests.support.exporting import exported
from tests.support.reading import read_episodes, read_lines
from tests.support.takes import (
    ROWS,
    label,
    takes_in,
)


@pytest.mark.slow
def test_no_outcome_is_not_written_as_a_failure(a, out):
    label(a, 0, success=True)
    label(a, 1, success=False)
    assert "No outcome is marked for 2 episodes" in command("export", a, "--output", out, "--labels")
    success, failure, *unknown = (episode["next.success"] for episode in read_episodes(out))
    assert success.tolist() == [0] * (ROWS - 1) + [1] and not failure.any() and np.isnan(unknown).all()
    assert check(out).findings == []
    command("export", a, "--output", marked := out.with_name("marked"), "--labels", "--episodes", "0-1")
    assert read_episodes(marked)[0]["next.success"].dtype == bool
    label(out, 2, success=True)
    command("export", out, "--output", again := out.with_name("again"), "--labels")
    assert np.array_equal(
        [episode["next.success"][-1] for episode in Dataset(again)], [1, 0, 1, np.nan], equal_nan=True
    )


def outcomes(root):
    return [None if np.isnan(values := e["next.success"]).all() else values.sum() for e in read_episodes(root)]


@pytest.mark.slow
def test_an_export_of_an_export_does_not_turn_no_outcome_into_a_failure(a):
    label(a, 0, success=True)
    label(a, 1, success=False)
    assert outcomes(exported(exported(a, "once", "--labels"), "twice", "--labels")) == [1, 0, None, None]
    marked = exported(a, "marked", "--labels", "--episodes", "0-1")
    label(marked, 0, success=None)
    assert outcomes(exported(marked, "cleared", "--labels")) == [None, 0]


def test_false_in_an_older_export_is_no_outcome_unless_a_label_says_so(a):
    for number in range(4):
        label(a, number, success=number == 0)
    older = exported(a, "older", "--labels")
    header, *records = read_lines(older / LEDGER)
    for each in records[2:]:
        del each["labels"]["success"], each["edited"]["success"]
    (older / LEDGER).write_text("".join(json.dumps(line) + "\n" for line in (header, *records)))
    assert outcomes(older) == [1, 0, 0, 0] and outcomes(exported(older, "again", "--labels")) == [1, 0, None, None]


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, -1])
def test_outcomes_in_bool_and_in_float32_are_merged(a, out, order):
    for number, success in enumerate((True, False, True)):
        label(a, number, success=success)
    halves = [exported(a, name, "--labels", "--episodes", name) for name in ("0-1", "2-3")]
    assert [Dataset(half).features["next.success"].dtype for half in halves] == ["bool", "float32"]
    command("merge", *halves[::order], "--output", out)
    assert dict(zip(takes_in(out), outcomes(out), strict=True)) == {0: 1, 1: 0, 2: 1, 3: None}
    assert Dataset(out).features["next.success"].dtype == "float32" and check(out).findings == []
