"""The benchmarks still run and measure the right things. No speed is asserted."""

import pytest

from benchmarks import commits, footage
from benchmarks.footage import Clip
from benchmarks.processes import BenchmarkError, peer
from benchmarks.report import Table
from benchmarks.scenes import Scene, Stage
from benchmarks.suites import record, scale


@pytest.fixture(scope="module")
def clip():
    return Clip.of(footage.load(None, 8), swapped=True)


def test_a_recorded_take_is_measured_and_resumed(clip, tmp_path):
    result, numbers = record.measure_recorder(clip, 0.5, tmp_path)
    assert result.psnr > 28  # swapped colours would be far lower
    assert min(result.cpu_ms, result.megabytes, result.kilobytes, len(numbers[0])) > 0

    root, schema = tmp_path / "recorded", commits.schema_of(tmp_path / "rig.yaml")
    assert not commits.needs_old_rows(root, schema)
    (root / "meta/recorder/summary.msgpack").unlink()
    assert commits.needs_old_rows(root, schema)


def test_a_missed_target_prints_as_a_miss():
    ours, theirs = record.Result(3, 100, 1, 1, 18, 40), record.Result(12, 900, 5, 1, 10, 40)
    table = Table("Ratios", "abcde")
    table.add(*record.ratios(record.CASES[0], ours, theirs, theirs))
    assert table.markdown().endswith("| **4.00x MISS** | 4.00x | 9.00x | +0.00 dB | **1.80x MISS** |")
    assert table.misses == 2


def test_a_file_that_is_no_video_is_refused(tmp_path):
    (path := tmp_path / "notes.mp4").write_text("not a video")
    with pytest.raises(BenchmarkError, match="not a video"):
        footage.load(path, 10)


@pytest.mark.heavy
@pytest.mark.parametrize("writer", record.NAMES)
def test_each_writer_stores_the_pictures_that_it_is_fed(writer, clip, tmp_path):
    assert record.measure_loop(writer, clip, [range(10)] * 3, "swapped", tmp_path).psnr > 28


@pytest.mark.heavy
def test_the_scale_suite_fills_its_tables(clip, tmp_path):
    tables = [
        *scale.many_episodes(clip, (6, 12), ["v2.1"], tmp_path),
        scale.long_take(clip, 60, 60, ["v3.0"], tmp_path),
    ]
    assert [[len(row) for row in table.rows] for table in tables] == [[7], [9, 9], [7]]


@pytest.mark.heavy
def test_a_scene_is_measured_three_ways(tmp_path):
    stage = Stage.of(Scene("Small", 2, (320, 240), 15, version="v2.1"), footage.load(None, 4), tmp_path)
    with peer("takes", "ours") as writer:
        costs = stage.fed_to(writer, 1), stage.bare(1), stage.recorded(1)
    assert [cost.images for cost in costs[:2]] == [30, 30] and all(cost.cpu_ms > 0 for cost in costs)
