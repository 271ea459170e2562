"""Tasks, splits and scores follow their episodes, and nothing of an episode that stays behind goes along."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recorder import Dataset, RecorderError
from recorder.dataset.check.run import check
from recorder.dataset.edit.editor import editing
from tests.support import foreign
from tests.support.editing import command, contents, edit_json, record, set_episode_key, tasks_in
from tests.support.reading import fingerprint, read_json
from tests.support.writing import add, create

OLD = "sarm_progress.parquet"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.mark.parametrize("how", ["discarded", "flagged", "not chosen"])
def test_an_export_tells_nothing_of_an_episode_that_stays_behind(root, out, version, how):
    record(root, [0], version)
    with create(root, task="SECRET", collection_info={"operator": "SECRET"}, script_config={"a": "SECRET"}) as writer:
        add(writer, range(3))
        writer.save_episode()
    with create(root, task="last") as writer:
        add(writer, range(4))
        writer.save_episode()
    expected = contents(root)[::2]
    if how == "discarded":
        command("discard", root, 1)
    elif how == "flagged":
        edit_json(root / "meta/info.json", discarded_episode_indices=[1])
    command("export", root, "--output", out, *(["--episodes", "0,2"] if how == "not chosen" else []))
    assert tasks_in(out) == {0: "task 0", 1: "last"} and contents(out) == expected and check(out).sound
    assert not [path for path in out.rglob("*") if path.is_file() and b"SECRET" in path.read_bytes()]


def test_a_task_that_only_rows_refer_to_keeps_its_number(real_data, root, out):
    path = foreign.writable_copy(real_data / "gr1_sim_v20", root) / "meta/episodes.jsonl"
    path.write_text(path.read_text().replace(', "valid"', ""))
    command("export", root, "--output", out, "--episodes", "0,1")
    assert tasks_in(out) == {number: tasks_in(root)[number] for number in range(3)}


def test_a_task_that_is_trimmed_away_is_no_longer_listed(root, out, version):
    with create(root, format=version) as writer:
        add(writer, range(6), task="wait")
        add(writer, range(6, 12), task="work")
        name = writer.save_episode().result().take
    with editing(root) as editor:
        editor.amend({name: {"labels": {"auto": {"quality": 1, "idle": [{"start": 0, "end": 6}]}}}})
    command("export", root, "--output", out, "--trim-idle")
    assert [(each["tasks"], each["task"]) for each in contents(out)] == [(["work"], ["work"] * 6)]
    assert tasks_in(out) == {0: "work"}


def splits_in(root):
    return read_json(root / "meta/info.json")["splits"]


def ids_by_split(root):
    ids = [episode.id for episode in Dataset(root)]
    bounds = {name: [map(int, each.split(":")) for each in text.split(",")] for name, text in splits_in(root).items()}
    return {name: {each for start, end in ranges for each in ids[start:end]} for name, ranges in bounds.items()}


@pytest.fixture(scope="module")
def five(tmp_path_factory):
    root = record(tmp_path_factory.mktemp("five"), range(5))
    edit_json(root / "meta/info.json", splits={"train": "0:2", "val": "2:4", "test": "4:5"})
    return root


@pytest.mark.slow
@settings(max_examples=5)
@given(st.lists(st.integers(0, 4), min_size=1, unique=True))
def test_each_episode_stays_in_its_split(five, tmp_path_factory, numbers):
    root, before = shutil.copytree(five, tmp_path_factory.mktemp("split") / "set"), ids_by_split(five)
    chosen = [Dataset(root)[number].id for number in numbers]
    command("export", root, "--output", out := root.with_name("out"), "--episodes", ",".join(chosen))
    assert ids_by_split(out) == {name: ids & {*chosen} for name, ids in before.items()}
    command("discard", root, *chosen)
    assert ids_by_split(root) == {name: ids - {*chosen} for name, ids in before.items()}
    command("restore", root, *chosen)
    assert ids_by_split(root) == before


@pytest.mark.slow
def test_splits_are_written_as_ranges_and_merge_by_name(five, root, out, tmp_path):
    edit_json(shutil.copytree(five, root) / "meta/info.json", splits={"train": ":3", "val": [3, 4]})
    command("discard", root, 1)
    assert splits_in(root) == {"train": "0:2", "val": "2:4"}
    command("merge", root, record(tmp_path / "other", [7]), "--output", out)
    assert splits_in(out) == {"train": "0:2,4:5", "val": "2:4"} and check(out).sound


def test_a_split_in_an_unknown_form_is_not_lost(five, root, out):
    edit_json(shutil.copytree(five, root) / "meta/info.json", splits={"train": "0:4", "val": "20%"})
    command("relabel", root, 0, "--task", "other")
    before = fingerprint(root)
    with pytest.raises(RecorderError, match=r"'val' .* cannot be renumbered"):
        command("discard", root, 0)
    assert fingerprint(root) == before and splits_in(root) == {"train": "0:4", "val": "20%"}
    assert "left out" in command("export", root, "--output", out, "--episodes", 1)


def score(root, model):
    """As `annotate` leaves them: the default scorer's are all 0.25, and a model's 0.75."""
    keys = ("index", "episode_index", "frame_index")
    rows = {key: np.concatenate([episode[key] for episode in Dataset(root)]) for key in keys}
    values = np.full(len(rows["index"]), 0.75 if model else 0.25, np.float32)
    name, signal = ("sarm", "sarm.sparse_progress") if model else ("progress", "progress")
    (root / "scores").mkdir(exist_ok=True)
    totals = {"lerobot.scores.dataset": json.dumps({"repo_id": "local/test"})}
    pq.write_table(pa.table(rows | {signal: values}, metadata=totals), root / f"scores/{name}.parquet")
    old = dict.fromkeys(["progress_sparse"] if model else ["progress_sparse", "progress_dense"], values)
    pq.write_table(pa.table(rows | old, metadata={"reward_model_path": model}), root / OLD)
    return root


def old_scores(root):
    """The model that it names, the values that occur, and the episodes that have any."""
    table = pq.read_table(root / OLD)
    values = {value for name in table.column_names[3:] for value in table[name].to_pylist()}
    return table.schema.metadata[b"reward_model_path"], values, set(table["episode_index"].to_pylist())


def test_a_merge_holds_one_kind_of_old_scores(tmp_path, out):
    sarm, default = score(record(tmp_path / "a", [0, 1]), "model"), score(record(tmp_path / "b", [2]), "")
    assert "LeRobot will refuse scores/sarm.parquet" in command("merge", default, sarm, "--output", out)
    assert old_scores(out) == (b"model", {0.75}, {1, 2})
    command("merge", score(score(sarm, ""), "model"), default, "--output", both := tmp_path / "both")
    assert old_scores(both) == (b"", {0.25}, {0, 1, 2}) and check(both).sound
    assert pq.read_table(both / "scores/sarm.parquet")["episode_index"].unique().to_pylist() == [0, 1]


@pytest.mark.slow
def test_a_restored_episode_does_not_change_the_kind_of_old_scores(root):
    command("discard", score(record(root, range(3)), ""), 0)
    command("discard", score(root, "model"), 0)
    assert old_scores(root / "discarded") == (b"", {0.25}, {0, 1})
    command("restore", root, 0, 1)
    assert old_scores(root) == (b"model", {0.75}, {0, 2})


def test_a_restored_episode_keeps_a_fraction_where_the_others_have_whole_numbers(root):
    record(root, [0, 1, 2], "v3.0")
    command("discard", root, 2)
    set_episode_key(root, "rating", [1, 2])
    set_episode_key(root / "discarded", "rating", [2.5])
    command("restore", root, Dataset(root).discarded[0].id)
    assert [episode.entry.extra["rating"] for episode in Dataset(root)] == [1, 2, 2.5]
