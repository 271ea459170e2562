"""The benchmarks still run and measure the right things. No speed is asserted."""

import sys
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from benchmarks import __main__ as bench
from benchmarks import commits, footage, report
from benchmarks.datasets import one_take
from benchmarks.processes import BenchmarkError, Program, peer, run_to_end
from benchmarks.rows import FAILED, MISS, Row, attempt, limit, line, ratio
from benchmarks.scenes import Scene, Stage
from benchmarks.suites import check, edit, growth, matrix, record, scale


@pytest.fixture(scope="module")
def pictures():
    return footage.load(None, 8)


@pytest.fixture
def page(tmp_path, monkeypatch):
    (path := tmp_path / "performance.md").write_text(
        "".join(["above\n", *report.HEADLINES, *report.MISSES, report.BEGIN, report.END, "below\n"])
    )
    monkeypatch.setattr(bench, "PAGE", path)
    return path


def publish(page, machine, suite, *measures):
    report.update(page, machine, suite, [line(f"**{suite}** (idle)"), *map(line, measures)])
    return page.read_text(encoding="utf-8")


def test_each_missed_target_is_marked():
    row = Row(
        "CPU", "3 ms", ratio(4, "≥", 5, "less"), ratio(2, "≤", 1).without_target(), limit(9, "<", 10), beside="12"
    )
    assert str(row) == f"| CPU | 3 ms | 12 | 4.00x less; 2.00x | ≥ 5x {MISS}; none; < 10 |"


def test_a_recording_is_held_to_each_target():
    ours, theirs = record.Result(3, 400, 1, 1, 18, 39), record.Result(5, 900, 5, 1, 10, 40)
    scenes = record.SWAPPED, record.NORMAL, record.NOISY
    assert [report.misses(map(str, record.rows_of(scene, ours, theirs, theirs))) for scene in scenes] == [5, 4, 1]


def test_the_limit_against_the_bare_codec_applies_from_180_images_a_second():
    scenes = matrix.PLAIN, Scene("Raw", kind="raw"), Scene("Many", cameras=6)
    targets = [[(each.target, each.met) for each in matrix.row_of(scene, 2, 5, 1).checks] for scene in scenes]
    assert targets == [
        [("≥ 3x", False), ("none", True)],
        [("≥ 2x", True), ("none", True)],
        [("≥ 2x", True), ("≤ 1.3x", False)],
    ]


def test_growth_is_that_of_the_worse_input():
    row = growth.row_of(growth.JOBS[0], growth.Cost(1, 10), growth.Cost(9, 400), growth.Cost(11, 10))
    assert [(each.ratio, each.met) for each in row.checks] == [("11.00x", True), ("", False)]


def test_a_suite_replaces_only_its_own_rows(page):
    publish(page, "Machine: A", "edit", "stale", f"stale {MISS}")
    publish(page, "Machine: A", "record", f"recorded {MISS}")
    text = publish(page, "Machine: A", "edit", "fresh")
    assert text.startswith("above\n") and text.endswith("below\n") and text.count("Machine") == 1
    assert "stale" not in text and text.index("| recorded") < text.index("fresh")
    assert "Targets missed: 1. Not measured: matrix, scale" in text
    assert publish(page, "Machine: A", "edit", "fresh") == text


def test_rows_of_two_machines_are_never_mixed(page):
    publish(page, "Machine: A", "edit", "elsewhere")
    assert [report.foreign_suites(page, f"Machine: {name}") for name in "AB"] == [[], ["edit"]]
    text = publish(page, "Machine: B", "record", "here")
    assert "elsewhere" not in text and "Machine: A" not in text and "| here |" in text


@pytest.mark.parametrize(
    ("flags", "status", "written"),
    [([], 1, False), (["--update-docs"], 1, True), (["--update-docs", "--quick"], 2, False)],
)
def test_only_a_full_run_is_written_and_only_if_asked(flags, status, written, page, monkeypatch):
    monkeypatch.setattr(check, "run", lambda _: [Row("too slow", "2 s", limit(2, "≤", 1))])
    assert CliRunner().invoke(bench.main, ["check", *flags]).exit_code == status
    assert ("too slow" in page.read_text(encoding="utf-8")) == written


def test_a_failure_costs_no_other_row(page, monkeypatch):
    def failing(_):
        yield attempt("broken case", lambda: Row("never", str(1 / 0)))
        yield Row("next case", "1 s")
        raise BenchmarkError("the peer died")

    monkeypatch.setattr(record, "run", failing)
    monkeypatch.setattr(check, "run", lambda _: [Row("next suite", "1 s")])
    result = CliRunner().invoke(bench.main, ["record", "check", "--update-docs"])
    assert result.exit_code == 1 and "the peer died" in result.stderr and result.stdout.endswith("above: record.\n")
    text = page.read_text(encoding="utf-8")
    assert "| next case |" in text and "| next suite |" in text and text.count(FAILED) == 2


def test_the_headlines_and_the_chart_follow_the_table(page):
    ours, theirs = record.Result(2, 200, 1, 1, 18, 39), record.Result(16, 900, 5, 1, 10, 40)
    rows = [*record.rows_of(record.NORMAL, ours, theirs, theirs)]
    rows += record.rows_of(record.NOISY, ours._replace(cpu_ms=4), theirs, theirs)
    report.update(page, "Machine: A", "record", [line("**record** (idle)"), *map(str, rows)])
    text = page.read_text(encoding="utf-8")
    assert (
        "| 4.00 ms | 16.00 ms | 4.0x better | 4.0x better |" in text and "| 18.0 kB | 10.0 kB | 1.80x worse |" in text
    )
    dots = ElementTree.parse(page.with_suffix(".svg")).findall("{*}circle")
    eight, four, memory, size, _ = (float(dot.get("cx")) for dot in dots)
    assert size < four < memory < eight


def test_the_page_has_a_place_for_the_table_and_each_suites_method():
    text = bench.PAGE.read_text(encoding="utf-8")
    assert all(f"**`{name}`**" in text.split(report.BEGIN)[0] for name in bench.SUITES)
    assert all(mark in text for mark in (*report.HEADLINES, *report.MISSES, report.END))


def test_cpu_is_read_from_the_programs_own_clock():
    script = """import json, time
while time.process_time() < 0.1037: pass
print(json.dumps({"event": "done", "cpu_s": time.process_time()}), flush=True); input()"""
    with Program(sys.executable, "-c", script) as program:
        assert program.next("done")["cpu_s"] <= program.cpu_seconds() < 1  # whole ticks would round it down


def test_a_failed_command_is_not_measured():
    with pytest.raises(BenchmarkError, match="broken"):
        run_to_end(sys.executable, "-c", "exit('bro' + 'ken')")


def test_a_file_that_is_no_video_is_refused(tmp_path):
    (path := tmp_path / "notes.mp4").write_text("not a video")
    with pytest.raises(BenchmarkError, match="not a video"):
        footage.load(path, 10)


@pytest.mark.slow
def test_a_recorded_take_is_measured_and_resumed(pictures, tmp_path):
    result, numbers = record.measure_recorder(Stage.of(record.SWAPPED, pictures, tmp_path), 0.5)
    assert result.psnr > 28  # swapped colours would be far lower
    assert min(result.cpu_ms, result.megabytes, result.kilobytes, len(numbers[0])) > 0

    root, schema = tmp_path / "recorded", commits.schema_of(tmp_path / "rig.yaml")
    assert not commits.needs_old_rows(root, schema)
    (root / "meta/recorder/summary.msgpack").unlink()
    assert commits.needs_old_rows(root, schema)


@pytest.mark.heavy
@pytest.mark.parametrize(("setting", "scene"), [("default", record.NORMAL), ("fastest", record.SWAPPED)])
def test_lerobot_stores_the_pictures_that_it_is_fed(setting, scene, pictures, tmp_path):
    assert record.measure_lerobot(setting, Stage.of(scene, pictures, tmp_path), [list(range(10))] * 3).psnr > 28


@pytest.mark.heavy
def test_a_scene_is_measured_three_ways(pictures, tmp_path):
    stage = Stage.of(Scene("Small", 2, (320, 240), 15, version="v2.1"), pictures, tmp_path)
    with peer("loop", "ours") as writer:
        costs = stage.fed_to(writer, 1), stage.bare(1), stage.recorded(1)
    assert [cost.images for cost in costs[:2]] == [30, 32]  # the bare codec takes whole runs of 8 frames
    assert all(cost.cpu_ms > 0 for cost in costs)


@pytest.mark.heavy
@pytest.mark.parametrize("scene", [*matrix.RIGS[1:], *matrix.SCENES[-2:]], ids=lambda scene: scene.name)
def test_each_other_rig_can_be_recorded(scene, pictures, tmp_path):
    assert Stage.of(scene, pictures, tmp_path).recorded(0.5).cpu_ms > 0


@pytest.mark.heavy
def test_the_scale_suite_gives_its_rows(pictures, tmp_path):
    clip = footage.Clip.of(pictures)
    rows = [*scale.many_episodes(clip, (6, 12), "v2.1", tmp_path), scale.long_take(clip, 60, 60, "v3.0", tmp_path)]
    assert [len(row.checks) for row in rows] == [4, 1, 1, 2, 4]


@pytest.mark.heavy
def test_each_edit_is_made_with_both_tools(pictures, tmp_path):
    rows = edit.beside_lerobot(one_take(tmp_path / "take", pictures, 50, (64, 48)), 3, 1, tmp_path)
    rows = list(rows)
    assert FAILED not in {row.ours for row in rows}
    assert {row.measure.split(":")[0].lower() for row in rows} == {
        "convert",
        "merge",
        "remove",
        "split",
        *edit.OF_COLUMNS,
    }


@pytest.mark.heavy
def test_each_growth_job_runs_on_what_the_last_one_left(pictures, tmp_path):
    size = growth.Size(10, 60)
    given = growth.Input(size, size, pictures, tmp_path / "input")
    with growth.Runner(tmp_path) as runner:
        for job in growth.JOBS:
            assert runner.cost(job, given).seconds > 0
            if job.kept:
                given.keep_result()
    assert (given.source / "discarded/meta").is_dir() and (given.source / "scores").is_dir()
