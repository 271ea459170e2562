import re
import sqlite3
import time
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recorder import Dataset, export_dataset, select_episodes
from recorder.dataset.query.choice import matching
from recorder.dataset.query.rates import success_of
from recorder.errors import InputError
from recorder.training.mixture import Mixture
from tests.support.editing import command
from tests.support.takes import label, record, take_of, takes_in, wait_in_the_review_page
from tests.support.writing import CAMERA, create, frame


@pytest.fixture(scope="module")
def takes(week):
    return sorted(Dataset(week).everything, key=take_of)


def chosen(takes, where, tell=lambda _: None):
    return "".join(str(n) for n, fits in enumerate(matching(takes, where, tell)) if fits)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("operator = 'ANA'", "015"),
        ('Operator == "émile"', "23"),
        ("operator != 'ana'", "234"),
        ("not operator in ('ana')", "234"),
        ("operator is null", "4"),
        ("task like '%TOWEL' and verdict = 'kept'", "01"),
        ("task not like 'p_ur'", "015"),
        ("outcome = 'failure'", "3"),
        ("outcome <> 'failure'", "01245"),
        ("reason = 'outage'", ""),
        ("date = '2027-01-05'", "012"),
        ("date = 2027-1-6", "345"),
        ("date <= 2027-01-05", "012"),
        ("date > '2027-01-05'", "345"),
        ("date = '2027-01' and date != 2026", "012345"),
        ("date between '2026-12' and '2027-01-05 23:58'", "01"),
        ("hour = 0 and weekday = 'wednesday'", "345"),
        ("0.3 < length and frames = 12", "012345"),
        ("quality < 0.5", "4"),
        ("not quality < 0.5", "01235"),
        ("warning", "4"),
        ("warnings = 0", "01235"),
        ("warning = 'arm jumped'", "4"),
        ("warning != 'arm jumped'", "01235"),
        ("intervention and intervention_seconds = 0.2", "2"),
        ("intervention is null", "01345"),
        ("note like 'it''s%'", "1"),
        ("policy = 'act' or info.task = 'own'", "012"),
        ('"lot #" != \'n/a\' and "lot #" > 9', "1"),
        ('info."lot #" = 9.0', "0"),
        ('"lot #" = 9 or "lot #" = \'n/a\'', "04"),
        ("info.2 = 'x'", "0"),
        ("policy = 'pi0' -- a comment", "23"),
    ],
)
def test_conditions(takes, where, expected):
    assert chosen(takes, where) == expected


@pytest.mark.parametrize(
    ("where", "said"),
    [
        ("opertor = 'ana'", "no field 'opertor'. Did you mean 'operator'?"),
        ("\"opertor\" != 'ana'", "no field 'opertor'"),
        ("info.polcy = 'act'", "Did you mean 'policy'?"),
        ("operator != 'anna'", "No take's operator is 'anna'. Did you mean"),
        ("operator = ana", "as in 'ana'"),
        ("operator = \u2018ana\u2019", "as in 'ana'"),
        ("task = 'towel'", "LIKE '%towel%'"),
        ("task like 'towel'", "% stands for"),
        ("outcome = 'sucess'", "Did you mean 'success'?"),
        ("outcome = true", "success, failure"),
        ("success", "outcome = 'success'"),
        ("policy", "Compare info.policy"),
        ("quality > 80", "never true. quality is from 0 to 1"),
        ("seconds < 0", "never true"),
        ("seconds between 9 and 3", "lower end first"),
        ("seconds > 'long'", "is a number"),
        ("1 < seconds < 3", "BETWEEN"),
        ("operator > 'a'", "no order"),
        ("operator = 'ana' and seconds > 0 and operator = 'émile'", "Did you mean OR?"),
        ("operator != 'ana' or operator != 'émile'", "always true. Did you mean AND?"),
        ("date > '2027-01-05' and date < '2027-01-06'", "never true"),
        ("operator = 'ana' or 'émile'", "not a comparison"),
        ("operator != null", "IS NULL"),
        ("date = '05/01/2027'", "not a date"),
        ("date = '2027-02-30'", "not a date"),
        ("date > 5", "not a date"),
        ("time > '14:00'", "hour >= 14"),
        ("robot_id != 'x'", "No take's robot_id"),
        ('"lot #" > 9', "'n/a', which is no number"),
        ("2 = 'x'", "not a field"),
        ("lot-no = 3", "not a field"),
        ("", "Write it like"),
        ("seconds >", "at its end"),
        ("seconds > 1 && hour = 1", "at '&&'"),
        ("task = 'pour", "quotes"),
        ("hour = 1); select (1", "not one condition"),
        ("id in (select 1)", "not a comparison"),
        ("__import__('os').getpid()", "Write it like"),
        ("(" * 900 + "note" + ")" * 900, "Cannot read"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_named(takes, where, said):
    with pytest.raises(InputError, match=re.escape(said)):
        chosen(takes, where)


def test_missing_values_and_idle_patterns_are_told(takes):
    told = []
    assert chosen(takes, "quality > 0.5 and warning not like '%blak%'", told.append) == "0"
    told = [text for text in told if not text.startswith("Finding the warnings")]
    assert "quality has no value in 4 takes" in told[0] and "like '%blak%'" in told[1]


ATOMS = ["hour = 23", "number < 2", "task = 'pour'", "task LIKE '%tow_l'", "policy IN ('act')", "quality >= 0.5"]
CONDITIONS = st.recursive(
    st.sampled_from(ATOMS).map("<{}>".format),
    lambda inner: (
        st.builds("NOT ({})".format, inner)
        | st.builds("({}) {} {}".format, inner, st.sampled_from(["AND", "OR"]), inner)
    ),
    max_leaves=6,
)


@given(CONDITIONS)
def test_sqlite_chooses_the_same_once_a_missing_value_compares_as_false(takes, condition):
    def spelt(form):
        return re.sub("<({})>".format("|".join(map(re.escape, ATOMS))), form, condition)

    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE takes (n, hour, number, task, policy, quality)")
        for n, e in enumerate(takes):
            row = n, 23 if n < 3 else 0, e.index, e.task, e.collection.extra.get("policy"), {0: 0.9, 4: 0}.get(n)
            database.execute("INSERT INTO takes VALUES (?, ?, ?, ?, ?, ?)", row)
        query = "SELECT n FROM takes WHERE " + spelt(r"coalesce(\1, 0)")
        expected = "".join(str(n) for (n,) in database.execute(query))
    try:
        assert chosen(takes, spelt(r"\1")) == expected
    except InputError as error:
        assert re.search("is (always|never) true", str(error))


@pytest.mark.slow
def test_every_command_chooses_alike(own_week, tmp_path):
    where = "policy = 'pi0' or operator = 'ana'"
    wait_in_the_review_page(own_week, Dataset(own_week)[0].id, "operator")
    assert [take_of(episode) for episode in select_episodes(own_week, where)] == [1, 2]
    assert len(select_episodes(own_week, where, discarded=True)) == 5
    assert "Left out 3 discarded" in command("export", own_week, "--where", where, "--output", tmp_path / "a")
    command("merge", own_week, tmp_path / "a", "--where", where, "--output", tmp_path / "b")
    export_dataset(own_week, tmp_path / "c", where=where, episodes=[3, 2, "discarded/0"], include=["failure"])
    assert [takes_in(tmp_path / name) for name in "abc"] == [[1, 2], [1, 2], [2, 3]]
    own = {"data_groups": {"arm": {"week": {"path": own_week, "where": "task = 'pour'"}}}}
    for config, rows in ((own_week, 24), (own, 12)):
        assert len(Mixture(config, where=where, validation_share=0).train) == rows
    with pytest.raises(InputError, match="No kept episode"):
        Mixture(own_week, where="outcome = 'failure'")
    with pytest.raises(InputError, match="None of the 6 takes"):
        export_dataset(own_week, tmp_path / "d", where="seconds > 9")
    assert "No kept episode" in command("discard", own_week, 3, "--where", where)
    assert "Discarded 2" in command("discard", own_week, "--where", where)
    assert takes_in(own_week) == [0, 4] and Dataset(own_week).discarded[0].reason == "failure"


def test_a_date_is_the_stations_wherever_it_is_read(root, monkeypatch):
    try:
        for zone, take in (("AAA-14", 0), ("BBB+12", 1)):  # their dates always differ
            monkeypatch.setenv("TZ", zone)
            time.tzset()
            record(root, [take])
        assert [take_of(episode) for episode in select_episodes(root, "date > 'today'")] == [0]
    finally:
        monkeypatch.undo()
        time.tzset()


def test_another_tools_columns_give_outcomes_and_interventions(root, tmp_path):
    record(root, range(3))
    label(root, 0, success=True, interventions=[{"start": 1, "end": 3}, {"start": 5, "end": 6}])
    label(root, 1, success=False)
    export_dataset(root, out := tmp_path / "out", labels=True)
    (out / "meta/recorder/ledger.jsonl").unlink()
    conditions = ["outcome = 'success' and interventions = 2", "outcome = 'failure'", "outcome is null"]
    assert [[e.index for e in select_episodes(out, where)] for where in conditions] == [[0], [1], [2]]
    with pytest.raises(InputError, match="recorder annotate"):
        select_episodes(out, "quality > 0.5")


def test_warnings_that_are_not_stored_are_found(root):
    with create(root) as writer:
        for is_black in (False, True):
            for number in range(60):
                row = frame(number)
                writer.add_frame(row | {CAMERA: row[CAMERA] * (not is_black)})
            writer.save_episode()
    assert not any(episode.record.warnings for episode in Dataset(root))
    assert [episode.index for episode in select_episodes(root, "warning like '%black%'")] == [1]
    assert "black" in command("info", root, "--by", "warning")
    assert "Finding" not in command("info", root, "--where", "not task like '%warning%'")


def test_the_pieces_of_a_take_count_once_in_the_success_rate(week, tmp_path):
    export_dataset(week, tmp_path / "out", include=["failure"], cut=[(None, 0.1, 0.2)])
    rate = success_of(pieces := Dataset(tmp_path / "out"))
    assert len(pieces) == 10 and (rate["successes"], rate["failures"], rate["unmarked"]) == (3, 1, 1)
