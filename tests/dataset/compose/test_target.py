"""The Composer writes what `TargetFeatures` says, so a rename or a drop changes that value alone."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recorder import Dataset, RecorderError
from recorder.dataset.check.run import check
from recorder.dataset.compose.target import TargetFeatures
from recorder.dataset.export import exporter
from recorder.meta.format.schema import scalar
from tests.support.editing import contents, with_stills
from tests.support.reading import read_json
from tests.support.writing import CAMERA, FEATURES, write

WRIST, FORCE, NOTE = "observation.images.wrist", "observation.force", "note"
MORE = {
    WRIST: FEATURES[CAMERA] | {"shape": (96, 128, 3)},
    FORCE: {"dtype": "float32", "shape": (2,)},
    NOTE: {"dtype": "string", "shape": (1,)},
}


def source_at(root, version="v3.0"):
    write(root, range(4), range(10, 15), features=FEATURES | MORE, format=version)
    return Dataset(root)


def export_of(dataset, version="v3.0"):
    export = exporter.Export([dataset], exporter.choose(dataset, None, ()), version)
    return export, exporter.checked_target(export, print)


def rekeyed(mapping, names):
    """A new name of None drops the key."""
    return {names.get(key, key): value for key, value in mapping.items() if names.get(key, key)}


def reshaped(target, names):
    features, origins = rekeyed(target.features, names), rekeyed(target.origins, names)
    return replace(target, features=features, origins=origins, modality=None)


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
@pytest.mark.parametrize(
    "names",
    [
        {CAMERA: "observation.images.top", FORCE: "observation.effort", NOTE: "remark"},
        {CAMERA: WRIST, WRIST: CAMERA, "action": "observation.state", "observation.state": "action"},
        {WRIST: None, FORCE: None, NOTE: None},
    ],
    ids=["rename", "swap", "drop"],
)
def test_values_videos_and_statistics_follow_the_target(tmp_path, version, names):
    source, out = source_at(tmp_path / "source", version), tmp_path / "out"
    export, target = export_of(source, version)
    exporter.write(export, out, print, target=reshaped(target, names))

    assert contents(out) == [rekeyed(episode, names) for episode in contents(source.root)]
    assert list(Dataset(out).features) == list(rekeyed(source.features, names))
    for before, after in zip(source, Dataset(out), strict=True):
        assert after.record.pixels == rekeyed(before.record.pixels, names)
        assert after.record.checksums == rekeyed(before.record.checksums, names)
    highest = [{key: s["max"] for key, s in read_json(r / "meta/stats.json").items()} for r in (source.root, out)]
    assert highest[1] == rekeyed(highest[0], names)
    assert not [finding for finding in check(out).findings if finding.level == "fault"]


def test_a_camera_in_the_table_is_renamed(tmp_path):
    source, out = Dataset(with_stills(tmp_path / "source", "v3.0")), tmp_path / "out"
    export, target = export_of(source)
    exporter.write(export, out, print, target=reshaped(target, {CAMERA: WRIST}))
    assert np.array_equal(Dataset(out)[1].frame(WRIST, 2), source[1].frame(CAMERA, 2))


def test_an_added_column_takes_its_values_from_the_copies(tmp_path):
    export, target = export_of(source_at(tmp_path / "source"))
    for number, copy in enumerate(export.copies):
        copy.columns["grade"] = np.full(len(copy.rows), number)
    exporter.write(export, tmp_path / "out", print, target=target.with_columns({"grade": scalar("int64")}))
    assert [episode["grade"].tolist() for episode in Dataset(tmp_path / "out")] == [[0] * 4, [1] * 5]


def test_a_column_that_the_target_never_saw_is_not_dropped_silently(tmp_path):
    source = source_at(tmp_path / "source")
    table = pq.read_table(path := source.root / source[1].entry.data)
    pq.write_table(table.append_column("surprise", pa.array(range(len(table)))), path)
    export, target = export_of(Dataset(source.root))
    with pytest.raises(RecorderError, match="has a column surprise"):
        exporter.write(export, tmp_path / "out", print, target=reshaped(target, {FORCE: None}))


def test_an_edit_keeps_the_format_and_timestamps_and_an_export_sets_them(tmp_path):
    source = source_at(tmp_path / "source")
    edit, export = TargetFeatures.for_edit([source], print), export_of(source, "v2.1")[1]
    assert (edit.version, edit.features, edit.modality) == ("v3.0", source.features, source.modality)
    assert edit.origins["timestamp"] == "timestamp"
    assert "timestamp" not in export.origins
    assert export.timestamps(3).ravel().tolist() == [0, 1 / 30, 2 / 30]
    assert export.modality.video["wrist"].original_key == WRIST
