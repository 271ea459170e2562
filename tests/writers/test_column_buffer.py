"""Columns too large for memory give the same dataset as small ones."""

import tracemalloc

import numpy as np
import pytest

from recorder.meta.format import stats
from recorder.meta.format.stats import QUANTILES
from recorder.writers import column_buffer
from tests.support.reading import read_json
from tests.support.signals import AUDIO, FORCE, TIMES, recorded, rig_of_all_kinds


def test_a_long_column_leaves_memory_and_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(column_buffer, "MOST_IN_MEMORY", 100_000)
    buffer, rows = column_buffer.ColumnBuffer(tmp_path), np.arange(1_000_000).reshape(1000, -1)
    tracemalloc.start()
    for row in rows:
        buffer.add(row.tobytes())
    values = buffer.finish("int64")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    buffer.close()
    assert peak < rows.nbytes / 20
    assert np.array_equal(values, rows.ravel()) and not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_take_is_the_same_when_its_columns_go_through_files(tmp_path, monkeypatch):
    usual = recorded(tmp_path / "usual", rig_of_all_kinds())
    monkeypatch.setattr(column_buffer, "MOST_IN_MEMORY", 1000)
    large = recorded(tmp_path / "large", rig_of_all_kinds())
    assert all(np.array_equal(usual[key], large[key]) for key in (AUDIO, FORCE, TIMES, "action"))
    expected, found = (read_json(tmp_path / f"{name}/meta/stats.json") for name in ("usual", "large"))
    for name in QUANTILES:  # `datasketches` chooses at random which of a long column's values it keeps
        for key in (AUDIO, FORCE, TIMES):
            span = np.subtract(expected[key]["max"], expected[key]["min"])
            assert (np.abs(np.subtract(expected[key].pop(name), found[key].pop(name))) <= 0.01 * span).all()
    assert expected == found


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "float32"])
@pytest.mark.parametrize("shape", [(3,), (50, 3)])
def test_statistics_in_pieces_equal_those_of_the_whole(dtype, shape, monkeypatch):
    values = np.random.default_rng(0).choice([-32_000, 0, 7, 32_000], (40, 50, 3)).astype(dtype)
    if dtype == "float32":
        values[0, 0], values[1, 1, 1] = np.nan, -np.inf
    sent, whole = values.copy(), stats.column_stats(values, shape)
    monkeypatch.setattr(stats, "_BATCH_VALUES", 500)
    for name, found in stats.column_stats(values, shape).items():
        assert np.allclose(found, whole[name], rtol=1e-12)
    assert np.array_equal(values, sent, equal_nan=True)
