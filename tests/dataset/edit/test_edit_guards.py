"""What an edit or an export must not lose, change or pass off as sound, in datasets from other tools."""

import shutil

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recorder import Dataset, RecorderError
from recorder.dataset.check.run import check
from recorder.dataset.export import exporter
from tests.support import depth, faults
from tests.support.editing import SCORES, command, edit_json, with_stills
from tests.support.reading import fingerprint, read_json
from tests.support.writing import CAMERA, write


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def three(root):
    write(root, range(2), range(2, 5), range(5, 9), format="v2.1")
    return root


def put_column(root, episode, name, values):
    table = pq.read_table(path := root / Dataset(root)[episode].entry.data)
    pq.write_table(table.drop_columns({name} & {*table.column_names}).append_column(name, pa.array(values)), path)


def test_stale_scores_do_not_come_out_looking_fresh(three, out):
    faults.score(three, [0, 1, 2], [3, 2, 4])
    stale = (three / SCORES).read_bytes()
    assert "out of date" in command("export", three, "--output", out)
    assert "out of date" in command("discard", three, 0)
    assert not [*out.rglob("progress.parquet"), *three.rglob("progress.parquet")]
    assert [path.read_bytes() for path in three.glob(".strays/scores/*")] == [stale]


def test_a_column_or_a_precision_that_only_a_later_episode_has_is_not_lost(three):
    put_column(three, 0, "action", [[1, 2, 3]] * 2)
    put_column(three, 1, "action", [np.float32([0.5, 1.5, 2.5])] * 3)
    command("relabel", three, 0, "--task", "whole numbers first")
    assert Dataset(three)[1]["action"][0].tolist() == [0.5, 1.5, 2.5]
    for name, values, message in (("action", [[0.1] * 3] * 4, "float64"), ("force", [1.0] * 4, "force that the first")):
        put_column(three, 2, name, values)
        before = fingerprint(three)
        with pytest.raises(RecorderError, match=message):
            command("discard", three, 1)
        assert fingerprint(three) == before


def test_episodes_are_not_renumbered_away_from_their_masks(three, out):
    edit_json(three / "meta/info.json", mask_path="masks/episode_{episode_index:06d}.npz")
    with pytest.raises(RecorderError, match="masks"):
        command("discard", three, 0)
    assert "masks" in command("export", three, "--output", out)
    assert "mask_path" not in read_json(out / "meta/info.json")


def test_an_export_survives_a_new_episode_but_not_an_edit_of_its_source(root, out):
    write(root, range(3), range(3, 6), range(6, 9))
    source = Dataset(root)
    write(root, range(9, 12))
    exporter.write(exporter.Export([source], exporter.choose(source, None, ()), "v3.0"), out, print)
    command("discard", root, 0)
    with pytest.raises(RecorderError, match="edited while"):
        exporter.write(exporter.Export([source], exporter.choose(source, None, ()), "v3.0"), out / "again", print)
    assert len(Dataset(out)) == 3 and not (out / "again").exists()


@pytest.mark.parametrize(("unit", "suffix"), [("mm", ".png"), ("m", ".tiff")])
def test_depth_in_an_image_column_stays_depth(root, out, unit, suffix):
    millimetres = depth.depth_map(0, 20_000)
    stored = millimetres if unit == "mm" else np.float32(millimetres / 1000)
    features = read_json(with_stills(root, "v3.0") / "meta/info.json")["features"]
    features[CAMERA] |= {"shape": [*depth.SHAPE, 1], "info": {"is_depth_map": True, "depth_unit": unit}}
    edit_json(root / "meta/info.json", features=features)
    (root / "meta/recorder/ledger.jsonl").unlink()
    for episode in Dataset(root):
        still = {"bytes": cv2.imencode(suffix, stored)[1].tobytes(), "path": ""}
        put_column(root, episode.index, CAMERA, [still] * len(episode))
    command("export", root, "--output", out)
    assert Dataset(out)[1].frame(CAMERA, 2) == pytest.approx(millimetres[..., None])
    stats = read_json(out / "meta/stats.json")[CAMERA]
    assert np.array(stats["mean"]) == pytest.approx(np.full((1, 1, 1), stored.mean()), rel=0.01)
    assert check(out, deep=True).sound
    with pytest.raises(RecorderError, match="is depth"):
        command("export", root, "--output", out / "old", "--format", "v2.1")


def test_a_merge_keeps_each_licence_and_names_the_files_that_it_drops(three, out):
    copies = [shutil.copytree(three, three.with_name(name)) for name in ("same", "other")]
    for folder, text in zip([three, *copies], ["MIT", "MIT", "Apache"], strict=True):
        (folder / "LICENSE").write_text(text)
    (three / "meta/theirs.json").write_text("{}")
    assert "theirs.json" in command("merge", three, *copies, "--output", out)
    assert {path.name: path.read_text() for path in out.glob("LICENSE*")} == {"LICENSE": "MIT", "LICENSE.3": "Apache"}


def test_an_episode_whose_line_was_deleted_stays_out(three):
    lines = (path := three / "meta/episodes.jsonl").read_text().splitlines(keepends=True)
    path.write_text(lines[0] + lines[2])
    command("discard", three, 0)
    assert check(three).findings == [] and len(list(three.glob(".strays/**/episode_000001.*"))) == 2


def test_a_ledger_from_an_editor_is_read_and_bad_discards_are_refused(three):
    ids, ledger = [episode.id for episode in Dataset(three)], three / "meta/recorder/ledger.jsonl"
    ledger.write_text(ledger.read_text(), "utf-8-sig", newline="\r\n")
    (three / "discarded").touch()
    with pytest.raises(RecorderError, match="is a file"):
        command("discard", three, 0)
    for reason in ("a\udcff", "All", "a,b"):
        with pytest.raises(AssertionError, match="plain words"):
            command("discard", three, 0, "--reason", reason)
    assert [episode.id for episode in Dataset(three)] == ids
