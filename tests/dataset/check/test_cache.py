"""A second check reads only what changed, and finds what a first check would."""

import os
import pickle
import random
import shutil
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from unittest import mock

import pytest

from recorder.dataset.check.reading import ahead, cache, readings
from recorder.dataset.check.run import check, repair
from recorder.web.review import ends, quality
from recorder.web.review.dataset_cache import DatasetCache
from tests.support import faults, writing
from tests.support.command import until
from tests.support.reading import fingerprint
from tests.support.remedies import command

TAKES = [range(10), range(100, 112), range(200, 240)]
UNSAMPLED_ROW = 26  # of the last take


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    for version in ("v3.0", "v2.1"):
        writing.write(folder / version, *TAKES, format=version)
    return folder


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The cache's folder. New files count as old, or no status would be trusted in so short a test."""
    monkeypatch.setenv("RECORDER_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(readings, "SETTLED_S", -1)
    return tmp_path / "cache"


@pytest.fixture
def clean(originals, root):
    return shutil.copytree(originals / "v3.0", root)


def first_check(root, **options):
    """Has no cache at all, so each answer comes straight from its file."""
    with mock.patch.object(cache.ReadingCache, "_connected", side_effect=OSError):
        return check(root, **options)


@contextmanager
def opened():
    """The names of the files that are decoded or parsed meanwhile."""
    names = set()

    def watch(target):
        real = mock.patch(target).get_original()[0]
        return mock.patch(target, lambda path, *a, **k: names.add(Path(path).name) or real(path, *a, **k))

    with watch("av.open"), watch("pyarrow.parquet.ParquetFile"):
        yield names


def keeping_times(path, change):
    """Waits for the file system's clock to tick, as `SETTLED_S` does."""
    before = path.stat()
    change(path)
    until(
        lambda: (
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns)) or path.stat().st_ctime_ns != before.st_ctime_ns
        )
    )


def flip_a_byte(path, chance):
    content = bytearray(path.read_bytes())
    content[chance.randrange(len(content))] ^= 0x7F
    path.write_bytes(content)


CHANGES = [
    *(lambda root, _, plant=plant: plant(root) for plant, *_ in faults.REPAIRABLE.values()),
    *[lambda root, chance: keeping_times(faults.data(root, chance.randrange(2)), lambda p: flip_a_byte(p, chance))] * 4,
    *[lambda root, _: keeping_times(faults.video(root, 0), lambda path: faults.overwrite_frame(path, 0))] * 2,
    *[lambda root, chance: command("discard", root, chance.randrange(2))] * 4,
    lambda root, _: command("relabel", root, 1, "--task", "another"),
    lambda root, _: faults.swap(faults.video(root, 0), faults.video(root, 1)),
    lambda root, _: faults.swap(faults.data(root, 0), faults.data(root, 1)),
    lambda root, _: faults.film(faults.video(root, 2), [7] * 20 + [8] * 20),
    lambda root, _: faults.edit_column(faults.data(root, 0), "action", lambda values: values * float("nan")),
    lambda root, _: faults.edit_json(root / "meta/info.json", fps=15),
    lambda root, _: faults.edit_features(root, action={"shape": [4]}),
    lambda root, _: faults.edit_features(root, action={"names": ["force", "torque", "effort"]}),
    lambda root, _: faults.edit_list(root, {1: {"length": 11}}),
    lambda root, _: faults.share_files(root, TAKES, [[0, 1], [2]]) if faults.is_v3(root) else None,
]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_a_second_check_agrees_with_a_first_one_after_any_changes(originals, root, version, seed):
    shutil.copytree(originals / version, root)
    chance, reports = random.Random(f"{version}{seed}"), [check(root)]
    for change in chance.sample(CHANGES, 3):
        with suppress(Exception):  # an earlier change may have broken the file that this one needs
            change(root, chance)
        reports.append(check(root))
        assert reports[-1] == first_check(root)
    assert any(report != reports[0] for report in reports)


def test_only_changed_files_are_read_again(originals, root):
    shutil.copytree(originals / "v2.1", root)
    before, first = fingerprint(root), check(root)
    with opened() as names:
        assert check(root) == first
    assert not names and fingerprint(root) == before
    assert command("discard", root, 0)[0] == 0
    with opened() as names:
        assert check(root).sound
    assert names == {"episode_000000.parquet", "episode_000001.parquet", "episode_000000.mp4"}  # in discarded/
    with mock.patch.object(cache, "code_version", lambda: b"another"), opened() as names:
        check(root)
    assert "episode_000001.mp4" in names


def test_a_plain_check_keeps_reporting_what_a_deep_one_found(clean, monkeypatch):
    monkeypatch.setattr("recorder.meta.ledger.content._END_BYTES", 64)  # as in a real video, the damage is between them
    video = faults.video(clean, 2)
    good = video.read_bytes()
    faults.overwrite_frame(video, UNSAMPLED_ROW)
    assert check(clean).sound
    found = check(clean, deep=True).findings
    assert [(finding.code, finding.episode) for finding in found] == [("damaged", 2)]
    assert check(clean).findings == check(clean).findings == found
    with mock.patch.object(cache, "code_version", lambda: b"another"):
        assert check(clean).findings == found
    video.write_bytes(good)
    assert check(clean).sound and check(clean, deep=True).sound
    with cache.cache_of(clean, "check") as kept:
        assert not kept.damaged()


def test_deep_checks_and_repairs_find_damage_that_left_a_file_its_status(clean):
    with mock.patch.object(readings.Readings, "_status", lambda _, path: (bytes(path), True)):
        assert check(clean).sound
        faults.cut(faults.data(clean, 1))
        assert not any(finding.code == "damaged" for finding in check(clean).findings)
        assert check(clean, deep=True).findings[0].code == check(clean).findings[0].code == "damaged"
        faults.cut(faults.data(clean, 2))
        assert {finding.episode for finding in repair(clean, print)[0] if finding.code == "damaged"} == {1, 2}


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_the_findings_do_not_depend_on_the_number_of_workers(clean, monkeypatch):
    monkeypatch.setattr(ahead, "LEAST_SHARE_S", 1e-6)
    faults.film(faults.video(clean, 2), [7] * 40)
    faults.edit_column(faults.data(clean, 1), "timestamp", lambda times: times * 1.01)
    with mock.patch.object(ahead, "run_in_order", wraps=ahead.run_in_order) as started, opened() as names:
        report = check(clean, workers=3)
    assert started.call_count == 2 and not any(name.endswith(".mp4") for name in names)
    assert len(report.findings) > 1 and report == first_check(clean)


def test_a_spawned_worker_needs_only_its_job(clean, monkeypatch):
    def spawned(job, names, _):
        yield from ((name, None) for name in pickle.loads(pickle.dumps(job)).work(names))

    monkeypatch.setattr(ahead, "LEAST_SHARE_S", 1e-6)
    monkeypatch.setattr(ahead, "run_in_order", spawned)
    with mock.patch.object(readings, "read_clip") as read_by_parent:
        assert check(clean, workers=2).sound and not read_by_parent.called


@pytest.mark.parametrize("spoil", ["bytes", "all", "folder", "inside"])
def test_a_damaged_or_unusable_cache_changes_nothing(clean, folder, monkeypatch, spoil):
    before, first = fingerprint(clean), check(clean)
    (file,) = folder.rglob("*.sqlite")
    if spoil == "bytes":
        file.write_bytes(file.read_bytes().replace(b'"non_finite":[]', b'"non_finite":{}'))
    elif spoil == "all":
        file.write_bytes(b"rubbish" * 999)
    else:
        monkeypatch.setenv("RECORDER_CACHE", str(file if spoil == "folder" else clean))
    assert check(clean) == check(clean) == first and fingerprint(clean) == before


def test_the_review_page_reads_nothing_twice(clean):
    def scan():
        with closing(quality.QualityScanner(DatasetCache(clean))) as scanner:
            scanner.request_scan()
            until(lambda: scanner.results.is_whole)
            return scanner.results

    (clean / "meta/recorder/ledger.jsonl").unlink()
    first = scan()
    with mock.patch.object(ends, "_read") as read, mock.patch.object(quality, "measured") as measure:
        assert scan() == first and not read.called and not measure.called
    faults.film(faults.video(clean, 2), [7] * 40)
    assert scan().warnings != first.warnings
