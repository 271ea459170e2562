import json
import shutil

import pytest

from recorder import Dataset
from recorder.dataset.query.rates import wilson_interval
from recorder.errors import InputError
from recorder.web.review.dataset_cache import DatasetCache
from recorder.web.review.listing import overview_of
from recorder.web.review.quality import QualityResults
from tests.support.editing import command
from tests.support.takes import label, record


def facts_of(*arguments):
    return json.loads(command("info", *arguments, "--json").splitlines()[-1])


@pytest.mark.parametrize(("successes", "trials"), [(81, 263), (0, 20), (1, 29), (5, 5)])
def test_the_intervals_ends_are_where_the_score_test_begins_to_reject(successes, trials):
    low, high = wilson_interval(successes, trials)
    assert 0 <= low <= successes / trials <= high <= 1 and low < high
    for end in (low, high):
        assert (successes / trials - end) ** 2 == pytest.approx(1.959964**2 * end * (1 - end) / trials)


@pytest.mark.slow
def test_a_failure_that_was_set_aside_counts_here_and_on_the_review_page(week):
    for facts in (facts_of(week), overview_of(DatasetCache(week).current(), QualityResults())):
        assert [facts[key] for key in ("successes", "failures", "unmarked", "success_rate")] == [3, 1, 1, 0.75]
    assert "75%  (3 of 4; 95% interval 30% to 95%)" in command("info", week)


def test_an_export_owns_up_to_the_failures_that_it_left_out(week, root):
    command("export", week, "--output", root)
    said = command("info", root)
    assert "left out 1 failure" in said and f"Made from  {week}" in said


@pytest.mark.slow
def test_there_is_no_rate_where_only_failures_were_marked(root):
    command("discard", record(root, range(3)), 0, "--reason", "failure")
    assert facts_of(root)["success_rate"] is None and "no rate: 1 failure" in command("info", root)
    label(root, 0, success=True)
    assert facts_of(root)["success_rate"] == 0.5
    label(root, "discarded/0", success=True)
    assert facts_of(root)["success_rate"] == 1


def test_groups(week):
    def groups(*arguments, keys=("takes", "kept", "success_rate")):
        return [(*each["by"].values(), *map(each.get, keys)) for each in facts_of(week, *arguments)["groups"]]

    assert groups("--by", "operator") == [("Ana", 3, 2, 1), ("Émile", 2, 1, 0.5), (None, 1, 1, None)]
    assert groups("--by", "lot #", keys=()) == [("9",), ("10",), ("n/a",), (None,)]
    assert groups("--by", "warning", keys=["takes"]) == [("arm jumped", 1), ("front camera froze", 1), (None, 5)]
    paces = groups("--by", "policy,date", "--where", "policy = 'pi0'", keys=("takes_per_hour", "kept_per_hour"))
    assert paces == [
        ("pi0", "2027-01-05", pytest.approx(60), pytest.approx(60)),
        ("pi0", "2027-01-06", pytest.approx(60), 0),
    ]
    assert "50% of 2" in command("info", week, "--by", "policy")
    with pytest.raises(InputError, match="Did you mean 'policy'"):
        command("info", week, "--by", "polcy")


def test_the_list_has_every_field(week):
    listed = facts_of(week, "--episodes")["episode_list"]
    released = {"number": 0, "folder": "discarded", "frames": 12, "task": "pour", "reason": "failure", "warnings": []}
    new = {"outcome": "failure", "operator": "Émile", "time": "2027-01-06 00:00:00", "info": {"policy": "pi0"}}
    assert listed[4].items() >= (released | new).items()
    lines = command("info", week, "--episodes").splitlines()
    assert all(word in lines[-5] for word in ("success", "ana", "policy=act", "it's 100% fine", "2027-01-05 23:58"))


def test_a_take_in_several_folders_counts_once_with_its_latest_verdict(week, own_week, tmp_path):
    command("discard", own_week, 0, "--reason", "failure")
    shutil.rmtree(own_week / "discarded")
    label(own_week, 0, success=False)
    facts = facts_of(week, own_week, record(tmp_path / "other", [9]), week, "--episodes")
    assert [facts[key] for key in ("takes", "kept", "copies", "successes", "failures")] == [7, 4, 3, 2, 2]
    assert len({each["id"] for each in facts["episode_list"]}) == 7 and facts["root"] is None


def test_other_tools_datasets(real_data):
    facts = facts_of(*(real_data / name for name in ("g1_real_v21", "gr1_sim_v20")), "--by", "robot")
    assert [group["takes"] for group in facts["groups"]] == [len(Dataset(real_data / "gr1_sim_v20")), 4]
    assert facts["takes_per_hour"] is None and facts["success_rate"] is None
