"""An edit reuses what is stored for the episodes that only get new numbers."""

import pickle
import shutil

import pyarrow.parquet as pq
import pytest

from recorder import Dataset
from recorder.dataset.compose import composer, renumbering
from recorder.dataset.read.dataset import LeanDataset
from recorder.errors import BusyError
from recorder.meta.format.layouts import v3
from recorder.meta.ledger import lazy_records
from recorder.meta.ledger.records import LEDGER
from tests.support.editing import command, contents, record
from tests.support.reading import read_json, read_lines
from tests.support.stats import assert_describes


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


def test_rows_that_another_tool_corrected_get_new_statistics(recorded, tmp_path):
    root = shutil.copytree(recorded, tmp_path / "set")
    table = pq.read_table(path := root / Dataset(root)[2].entry.data)
    column = table.column_names.index("timestamp")
    pq.write_table(table.set_column(column, "timestamp", table["timestamp"].take([0] * len(table))), path)
    command("discard", root, 0)
    dataset = Dataset(root)
    assert_describes(dataset.layout.episode_stats(["timestamp"])[1]["timestamp"], dataset[1]["timestamp"][:, None])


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
