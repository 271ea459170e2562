"""The quick reader gives what Arrow gives, or nothing."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recorder.dataset.read.plain_parquet import PlainParquet
from recorder.meta.format.arrays import Array
from recorder.meta.format.columns import to_arrow, write_parquet
from recorder.meta.format.schema import Feature

PLAIN = {"use_dictionary": False, "write_statistics": False}


def columns(rows):
    random = np.random.default_rng(rows)
    return {
        "observation.state": random.standard_normal((rows, 5), np.float32),
        "pad": np.zeros((rows, 2, 3)),
        "task_index": random.integers(-9, 9, rows),
    }


def table(found: dict[str, Array]):
    kinds = {key: Feature(dtype=each.dtype.name, shape=each.shape[1:] or (1,)) for key, each in found.items()}
    return pa.table({"note": ["né"] * len(found["pad"])} | {key: to_arrow(found[key], kinds[key]) for key in found})


def is_same(found, expected):
    return all(found[key].dtype == each.dtype and np.array_equal(found[key], each) for key, each in expected.items())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file.parquet"


@pytest.fixture
def reader(path):
    write_parquet(table(columns(7)), path)
    return PlainParquet.like(path.read_bytes(), columns(7))


@pytest.mark.parametrize("version", [None, "1.0", "2.0"])
def test_our_files_of_any_length_are_read(path, version):
    reader = None
    for rows in (7, 1, 64, 3000):
        if version:
            pq.write_table(table(columns(rows)), path, data_page_version=version, **PLAIN)
        else:
            write_parquet(table(columns(rows)), path)
        reader = reader or PlainParquet.like(path.read_bytes(), columns(rows))
        assert (
            is_same(reader.read(path.read_bytes(), rows), columns(rows))
            and reader.read(path.read_bytes(), rows + 1) is None
        )


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize(
    "options",
    [
        {"use_dictionary": True},
        {"write_statistics": True},
        {"write_page_checksum": True},
        {"use_byte_stream_split": ["task_index"]},
        {"row_group_size": 20},
        {"data_page_size": 100, "write_batch_size": 10},
        *({"compression": name} for name in ("none", "zstd", "gzip", "lz4")),
    ],
    ids=str,
)
def test_a_file_of_another_kind_is_never_misread(path, version, options):
    pq.write_table(table(columns(7)), path, data_page_version=version, **PLAIN)
    reader = PlainParquet.like(path.read_bytes(), columns(7))
    pq.write_table(table(columns(40)), path, data_page_version=version, **PLAIN | options)
    assert (found := reader.read(path.read_bytes(), 40)) is None or is_same(found, columns(40))


def test_nulls_and_other_schemas_are_left_to_arrow(path, reader):
    whole = table(columns(7))
    with_null = whole.set_column(3, "task_index", pa.array([None, *range(6)], pa.int64()))
    as_floats = whole.set_column(3, "task_index", pa.array(np.ones(7)))
    for other in (with_null, as_floats, whole.select([0, 3, 2, 1]), whole.drop_columns("note")):
        write_parquet(other, path)
        assert reader.read(path.read_bytes(), 7) is None


def test_damage_never_raises_and_changes_only_what_it_changes_for_arrow(path, reader):
    whole = path.read_bytes()
    for size in (0, 10, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        assert reader.read(path.read_bytes(), 7) is None
    for place in range(0, len(whole), 3):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x91]) + whole[place + 1 :])
        if (found := reader.read(path.read_bytes(), 7)) and not is_same(found, columns(7)):
            changed = pq.ParquetFile(path).read(use_threads=False)
            for key, values in found.items():
                assert np.array_equal(values, np.array(changed[key].to_pylist(), values.dtype), equal_nan=True)
