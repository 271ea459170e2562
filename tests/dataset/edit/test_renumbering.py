"""An edit reuses what is stored for the episodes that only get new numbers."""

import json
import pickle
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recorder import Dataset
from recorder.dataset.compose import composer, renumbering
from recorder.dataset.edit.editor import editing
from recorder.dataset.read.dataset import LeanDataset
from recorder.errors import BusyError, DatasetError
from recorder.meta.format.layouts import v3
from recorder.meta.format.layouts.task_table import encode_tasks
from recorder.meta.ledger import lazy_records
from recorder.meta.ledger.records import LEDGER
from tests.support.editing import command, contents, record, set_episode_key, shared_files
from tests.support.reading import read_json, read_lines
from tests.support.stats import assert_describes
from tests.support.writing import CAMERA


@pytest.fixture(scope="module", params=["v3.0", "v2.1"])
def recorded(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(v3, "EPISODES_PER_FILE", 2)
        return record(tmp_path_factory.mktemp("recorded") / "set", range(6), request.param)


def numbers_in(value, path=""):
    if isinstance(value, dict | list):
        pairs = value.items() if isinstance(value, dict) else enumerate(value)
        return {name: each for key, part in pairs for name, each in numbers_in(part, f"{path}/{key}").items()}
    return {path: value}


def described(root):
    tables = [pq.read_table(path).to_pylist() for path in root.glob("meta/episodes/*/*")]
    lists = [read_lines(path) for path in sorted(root.glob("meta/episodes*.jsonl"))]
    records = [episode.record.model_dump(mode="json", exclude={"edited"}) for episode in Dataset(root)]
    return numbers_in([tables, lists, records, read_json(root / "meta/stats.json"), read_json(root / "meta/info.json")])


@pytest.mark.slow
def test_the_result_is_that_of_composing_each_episode_anew(recorded, tmp_path, monkeypatch):
    monkeypatch.setattr(renumbering, "_BATCH_ROWS", 8)
    monkeypatch.setattr(v3, "EPISODES_PER_FILE", 2)
    composed, compose = [], composer.Composer._compose
    monkeypatch.setattr(composer.Composer, "_compose", lambda *given: composed.append(given[1]) or compose(*given))

    def edited(root):
        shutil.copytree(recorded, root)
        for words in ("relabel", root, 3, "--task", "task 0"), ("discard", root, 1), ("restore", root, 0):
            command(*words)
        return root

    reused = edited(tmp_path / "reused")
    assert [copy.episode.id for copy in composed] == [Dataset(recorded)[n].id for n in (3, 1, 1)]
    monkeypatch.setattr(composer, "renumberable_schema", lambda *_: None)
    anew = edited(tmp_path / "anew")
    assert contents(reused) == contents(anew) and described(reused) == pytest.approx(described(anew))


@pytest.mark.parametrize("footer", [True, False])
def test_rows_that_another_tool_corrected_get_new_statistics(recorded, tmp_path, footer):
    root = shutil.copytree(recorded, tmp_path / "set")
    table = pq.read_table(path := root / Dataset(root)[2].entry.data)
    column = table.column_names.index("timestamp")
    table = table.set_column(column, "timestamp", table["timestamp"].take([0] * len(table)))
    pq.write_table(table, path, write_statistics=footer)
    with editing(root) as editor:  # which stores the file's new signature
        editor.amend({editor.dataset[2].id: {"labels": {"note": "corrected"}}})
    command("discard", root, 0)
    dataset = Dataset(root)
    assert_describes(dataset.layout.episode_stats(["timestamp"])[1]["timestamp"], dataset[1]["timestamp"][:, None])


def test_statistics_that_another_tool_emptied_are_computed_again(recorded, tmp_path):
    root = shutil.copytree(recorded, tmp_path / "set")
    if (path := root / "meta/episodes_stats.jsonl").exists():
        lines = read_lines(path)
        lines[2]["stats"]["index"]["mean"] = None
        path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    for path in root.glob("meta/episodes/*/*"):
        field = (table := pq.read_table(path)).field("stats/index/mean")
        empty = pa.nulls(len(table), field.type)
        pq.write_table(table.set_column(table.column_names.index(field.name), field, empty), path)
    command("discard", root, 0)
    dataset = Dataset(root)
    assert_describes(dataset.layout.episode_stats(["index"])[1]["index"], dataset[1]["index"][:, None])


def test_an_episode_lists_a_task_that_was_renamed_only_in_the_list_of_tasks(recorded, tmp_path):
    root = shutil.copytree(recorded, tmp_path / "set")
    if (path := root / "meta/tasks.jsonl").exists():
        path.write_text(path.read_text().replace("task 1", "pour"))
    else:
        (root / v3.TASKS).write_bytes(encode_tasks({0: "task 0", 1: "pour"}))
    command("discard", root, 0)
    assert "pour" in Dataset(root)[0].entry.tasks


def test_an_edit_stops_if_the_list_has_swapped_two_clips_of_a_shared_video(tmp_path):
    root = shared_files(tmp_path / "set", "libx264", lengths=(8, 8, 8))
    command("discard", root, 2)
    set_episode_key(root, f"videos/{CAMERA}/from_timestamp", [8 / 30, 0])
    set_episode_key(root, f"videos/{CAMERA}/to_timestamp", [16 / 30, 8 / 30])
    with pytest.raises(DatasetError, match="another take's images"):
        command("discard", root, 0)


def test_lazy_records_outlive_their_ledger_and_notice_a_change_in_place(recorded, tmp_path, monkeypatch):
    monkeypatch.setattr(lazy_records, "_SMALL_BYTES", 0)
    monkeypatch.setattr(lazy_records, "_PARSED", 0)
    root = shutil.copytree(recorded, tmp_path / "set")
    expected, lazy = ([episode.record for episode in kind(root)] for kind in (Dataset, LeanDataset))
    command("discard", root, 0)
    assert lazy == expected == pickle.loads(pickle.dumps(lazy))
    last = LeanDataset(root)[-1].record
    (root / LEDGER).write_bytes((root / LEDGER).read_bytes().replace(b"op 5", b"op 6"))
    with pytest.raises(BusyError, match="was changed"):
        last.line()
