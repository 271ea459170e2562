"""Statistics of each episode and of the whole set, and the numbering of files."""

import json
import sys
import zlib

import msgpack
import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from recorder.meta.format.layouts import v3
from recorder.meta.format.sketch import LevelSketch
from recorder.meta.format.stats import QUANTILES, RunningColumn, column_stats
from recorder.meta.format.summary import SUMMARY
from tests.support.components import run_in
from tests.support.reading import ledger, read_episodes, read_json, read_lines
from tests.support.stats import assert_describes, assert_describes_all_rows
from tests.support.writing import CAMERA, FEATURES, add, create, write

BASIC = {"min", "max", "mean", "std"}
STATE = {"observation.state": FEATURES["observation.state"]}


def episode_stats(root, version):
    if version == "v2.1":
        return [line["stats"] for line in read_lines(root / "meta/episodes_stats.jsonl")]
    episodes = []
    for row in pq.read_table(root / "meta/episodes/chunk-000/file-000.parquet").to_pylist():
        episodes.append({})
        for column in (column for column in row if column.startswith("stats/")):
            _, key, name = column.split("/")
            episodes[-1].setdefault(key, {})[name] = row[column]
    return episodes


@given(arrays(float, st.tuples(st.integers(1, 30), st.just(2)), elements=st.floats(-1e3, 1e3)), st.integers(1, 5))
def test_a_small_set_has_exact_statistics_however_it_is_split(values, parts):
    running = RunningColumn((2,))
    for part in np.array_split(values, min(parts, len(values))):
        running.add(part)
        running = RunningColumn.unpack(running.pack())
    assert_describes(running.stats(), values)
    assert_describes(column_stats(values), values)


@pytest.mark.slow
@settings(max_examples=12)
@given(st.integers(0, 2**32), st.integers(20_000, 300_000), st.integers(1, 80))
def test_quantiles_of_a_large_set_are_within_half_a_percent_of_rank(seed, rows, episodes):
    random = np.random.default_rng(seed)
    drifting, tied = np.sort(random.normal(size=rows)), random.integers(0, 3, rows)
    values = np.column_stack([drifting, tied, random.standard_cauchy(rows), 1.8e18 + np.arange(rows) * 3.3e7])
    running = RunningColumn((4,))
    for episode in np.array_split(values, episodes):
        running.add(episode)
        running = RunningColumn.unpack(running.pack())
    stats = running.stats()
    for name, share in QUANTILES.items():
        assert ((values < stats[name]).mean(0) <= share + 0.005).all()
        assert ((values <= stats[name]).mean(0) >= share - 0.005).all()
    assert np.allclose(stats["std"], values.std(0)) and stats["count"] == [rows]


def test_statistics_cover_kept_rows_in_the_shapes_that_readers_demand(root, version):
    features = FEATURES | {"done": {"dtype": "bool", "shape": (1,)}, "note": {"dtype": "string", "shape": (1,)}}
    write(root, range(40), features=features, format=version)
    with create(root, features) as writer:
        add(writer, range(900, 910), features)
        writer.save_episode_as_discarded()
        add(writer, range(100, 107), features)
        writer.save_episode()
    episodes, whole = read_episodes(root), read_json(root / "meta/stats.json")
    numeric = episodes[0].columns.keys() - {"note"}
    is_v3, every = version == "v3.0", BASIC | {"count", *QUANTILES}
    assert whole.keys() == (numeric | {CAMERA} if is_v3 else numeric)
    assert all(stats.keys() == (every if is_v3 else BASIC | {"q01", "q99"}) for stats in whole.values())
    each = episode_stats(root, version)
    for episode, stats in zip(episodes, each, strict=True):
        assert stats.keys() == numeric | {CAMERA}
        assert all(stat.keys() == (every if is_v3 else BASIC | {"count"}) for stat in stats.values())
        assert all(stat["count"] == [len(episode)] for stat in stats.values())
    for key in numeric:
        values = [episode[key].reshape(len(episode), -1).astype(float) for episode in episodes]
        for stats, rows in zip([*each, whole], [*values, np.concatenate(values)], strict=True):
            assert_describes(stats[key], rows)


def test_a_matrix_has_the_statistics_of_the_formats_own_lerobot(root, version):
    grids = np.random.default_rng(0).normal(size=(5, 2, 3))
    with create(root, {"grid": {"dtype": "float64", "shape": (2, 3)}}, format=version) as writer:
        for grid in grids:
            writer.add_frame({"grid": grid})
        writer.save_episode()
    [stats] = episode_stats(root, version)
    assert stats["grid"]["count"] == [5]
    for described in (stats, read_json(root / "meta/stats.json")):
        assert_describes(described["grid"], grids.reshape(-1, 3) if version == "v3.0" else grids)


def test_picture_statistics_weigh_each_row_the_same(root):
    random = np.random.default_rng(0)
    short, long = (random.integers(low, np.add(low, 60), (64, 96, 3), np.uint8) for low in ([0, 50, 99], [190, 9, 0]))
    with create(root, {CAMERA: FEATURES[CAMERA]}) as writer:
        for picture, rows in ((short, 2), (long, 30)):
            for _ in range(rows):
                writer.add_frame({CAMERA: picture})
            writer.save_episode()
    pixels = np.reshape([short] * 2 + [long] * 30, (-1, 3, 1, 1)) / 255
    assert_describes(read_json(root / "meta/stats.json")[CAMERA], pixels, 0.005)
    assert_describes(episode_stats(root, "v3.0")[0][CAMERA], short.reshape(-1, 3, 1, 1) / 255, 0.005)


def test_nan_and_infinity_are_stored_reported_and_left_out(root, version, caplog):
    rows = np.array([[1, np.nan, np.nan], [np.inf, 2, np.nan], [3, 4, np.nan]])
    with create(root, STATE, format=version) as writer:
        for row in rows:
            writer.add_frame({"observation.state": row})
        writer.save_episode()
    assert np.array_equal(read_episodes(root)[0]["observation.state"], rows, equal_nan=True)
    for stats in (read_json(root / "meta/stats.json"), *episode_stats(root, version)):
        assert_describes(stats["observation.state"], np.array([[1, 2, 0], [3, 4, 0]]))
    assert ledger(root)[0]["non_finite"] == {"observation.state": 3} and "NaN or infinity" in caplog.text


@pytest.mark.parametrize("damage", [b"", b"\x93\x01\x02\x03", None])
def test_a_lost_summary_is_rebuilt_to_the_same_statistics(tmp_path, damage):
    write(tmp_path / "whole", range(5), range(9, 12))
    write(tmp_path / "hurt", range(5))
    summary = tmp_path / "hurt" / SUMMARY
    summary.unlink() if damage is None else summary.write_bytes(damage)
    write(tmp_path / "hurt", range(9, 12))
    assert read_json(tmp_path / "hurt/meta/stats.json") == read_json(tmp_path / "whole/meta/stats.json")


def other_kind_of_sketch():
    """As the Pythons on the other side of 3.14 store it, holding only the value 7."""
    if sys.version_info >= (3, 14):
        return bytes.fromhex("02020f04d00708000000000000001c40")
    sketch = LevelSketch(2000)
    sketch.update(np.array([7.0]))
    return sketch.serialize()


def test_a_summary_with_the_other_kind_of_sketch_is_made_afresh(root):
    write(root, range(20), features=STATE)
    *header, _, body = msgpack.unpackb((root / SUMMARY).read_bytes())
    columns, cameras = msgpack.unpackb(body)
    for *_, sketches in columns.values():
        sketches[:] = [other_kind_of_sketch()] * len(sketches)
    body = msgpack.packb([columns, cameras])
    (root / SUMMARY).write_bytes(msgpack.packb([*header, zlib.crc32(body), body]))
    write(root, range(30, 35), features=STATE)
    assert_describes_all_rows(root, "observation.state")


@pytest.mark.heavy
def test_pythons_with_either_kind_of_sketch_take_turns_on_a_dataset(root):
    for first in (0, 40):
        write(root, range(first, first + 10), features=STATE)
        assert_describes_all_rows(root, "observation.state")
        assert run_in("lerobot-0.7.1", "append_episode.py", root, first + 20, env={}) == "kll_doubles_sketch"
        assert_describes_all_rows(root, "observation.state")
    assert len(read_episodes(root)) == 4


def test_files_roll_over_into_new_chunks(root, version, monkeypatch):
    monkeypatch.setattr(v3, "EPISODES_PER_FILE", 2)
    write(root, [0], format=version)
    info = root / "meta/info.json"
    info.write_text(json.dumps(read_json(info) | {"chunks_size": 2}))
    write(root, [1], [2], [3])
    write(root, [4])

    def names(folder):
        return [f"{path.parent.name}/{path.stem}" for path in sorted((root / folder).glob("*/*.parquet"))]

    if version == "v2.1":
        assert names("data") == [f"chunk-{n // 2:03d}/episode_{n:06d}" for n in range(5)]
        assert (root / f"videos/chunk-002/{CAMERA}/episode_000004.mp4").exists()
        assert (read_json(info)["total_chunks"], read_json(info)["total_videos"]) == (3, 5)
        return
    assert [episode.shown().tolist() for episode in read_episodes(root)] == [[n] for n in range(5)]
    assert names("data") == [f"chunk-{n // 2:03d}/file-{n % 2:03d}" for n in range(5)]
    assert names("meta/episodes") == names("data")[:3]
    for name in names("meta/episodes"):
        for row in pq.read_table(root / f"meta/episodes/{name}.parquet").to_pylist():
            assert name == f"chunk-{row['meta/episodes/chunk_index']:03d}/file-{row['meta/episodes/file_index']:03d}"
