"""`export` and `merge`, and what GR00T and Evo-1 demand of a v2.1 folder."""

import shutil

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recorder import Dataset, DatasetWriter, RecorderError
from recorder.dataset.export import exporter
from recorder.media import lossless
from recorder.meta.format.schema import scalar
from recorder.meta.format.stats import valid_rgb_stats
from tests.support import depth, foreign
from tests.support.editing import (
    B_FRAMES,
    SCORES,
    annotate,
    command,
    contents,
    edit_json,
    numbers_of,
    record,
    set_episode_key,
    shared_files,
    tasks_in,
    with_stills,
)
from tests.support.journals import batches, build, write_journal
from tests.support.reading import fingerprint, read_episodes, read_json, read_lines
from tests.support.writing import CAMERA, FEATURES, JOINTS, write

OTHER = {"v3.0": "v2.1", "v2.1": "v3.0"}
SIX = {"mean", "std", "min", "max", "q01", "q99"}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def facts(root):
    return [(e.id, e.collection, e.labels, e.record.recorded_at, e.entry.extra) for e in Dataset(root)]


def packets(path):
    with av.open(str(path)) as video:
        return [bytes(packet) for packet in video.demux(video=0) if packet.size]


def with_column(source, root, key, value):
    dataset = Dataset(source)
    job = exporter.Export([dataset], exporter.choose(dataset, None, ()), "v3.0")
    for copy in job.copies:
        copy.columns[key] = np.full(len(copy.rows), value)
    exporter.write(job, root, print, target=exporter.checked_target(job, print).with_columns({key: scalar("int64")}))
    return root


@pytest.mark.slow
def test_to_the_other_format_and_back_changes_nothing(root, out, tmp_path, version):
    before = fingerprint(annotate(record(root, range(3), version)))
    command("export", root, "--output", out, "--format", OTHER[version])
    command("export", out, "--output", back := tmp_path / "back", "--format", version)
    assert contents(root) == contents(out) == contents(back) and facts(root) == facts(out) == facts(back)
    assert fingerprint(root) == before
    after = fingerprint(back)
    assert all(after[name] == digest for name, digest in before.items() if name.startswith("videos"))
    assert pq.read_table(back / SCORES) == pq.read_table(root / SCORES)
    assert read_json(back / "meta/info.json") == read_json(root / "meta/info.json")


def test_real_data_to_v30_and_back_changes_no_value(real_data, out, tmp_path):
    source = real_data / "g1_real_v21"
    command("export", source, "--output", out, "--format", "v3.0")
    command("export", out, "--output", back := tmp_path / "back", "--format", "v2.1")
    for path in source.glob("data/*/*"):
        old, new = pq.read_table(path), pq.read_table(back / path.relative_to(source))
        assert old.drop_columns("timestamp").to_pydict() == new.drop_columns("timestamp").to_pydict()
        assert np.array_equal(old["timestamp"], np.float32(new["timestamp"]))
    for path in source.rglob("*.mp4"):
        assert path.read_bytes() == (back / path.relative_to(source)).read_bytes()
    assert read_lines(back / "meta/episodes.jsonl") == read_lines(source / "meta/episodes.jsonl")
    for old, new in zip(*(read_lines(root / "meta/episodes_stats.jsonl") for root in (source, back)), strict=True):
        for key in ("action", *Dataset(source).cameras):
            for name in ("min", "max", "mean", "std"):
                assert np.allclose(old["stats"][key][name], new["stats"][key][name], atol=1e-4)


@pytest.mark.parametrize("encoder", B_FRAMES)
def test_only_an_episode_that_cannot_stand_alone_is_encoded_again_and_no_picture_changes(root, out, encoder):
    before = contents(shared_files(root, encoder))
    command("export", root, "--output", out, "--format", "v2.1")
    assert contents(out) == before
    source, (first, _, third) = packets(next(root.rglob("*.mp4"))), map(packets, sorted(out.rglob("*.mp4")))
    assert encoder == "libx265" or first == source[:8]  # x265's groups are open, and lean on the next keyframe
    assert third[0] not in source


@pytest.mark.slow
@pytest.mark.parametrize("gone", range(6))
def test_neighbours_in_a_shared_file_stay_together_and_a_removed_one_is_gone(root, gone):
    lengths = (8, 8, 3, 5, 8, 4)  # only the fourth starts between keyframes
    before = contents(shared_files(root, "libx264", lengths, {"bf": "0", "g": "8", "sc_threshold": "0"}))
    source, start = packets(next(root.rglob("*.mp4"))), sum(lengths[:gone])
    command("discard", root, gone)
    assert contents(root) == before[:gone] + before[gone + 1 :] and contents(root / "discarded") == [before[gone]]
    files = [packets(path) for path in sorted(root.glob("videos/*/*/*"))]
    expected = [source[:start], source[start + lengths[gone] :]]
    if gone == 2:
        assert len(files.pop(1)) == 5
        expected[1] = expected[1][5:]
    assert files == [each for each in expected if each]


def test_an_encoder_that_is_not_exact_is_not_trusted(root, out, monkeypatch):
    monkeypatch.setitem(lossless._ENCODERS, "h264", [("libx264", {"qp": "1"}), ("libx264", {"preset": "none such"})])
    with pytest.raises(RecorderError, match="keeps this h264 video exactly"):
        command("export", shared_files(root, "libx264"), "--output", out, "--episodes", 2)
    assert not out.exists()


def test_timestamps_off_the_grid_are_put_on_it(real_data, out):
    assert "timestamps of 1 episode " in command("export", real_data / "gr1_sim_v20", "--output", out, "--episodes", 3)
    assert np.array_equal(Dataset(out)[0]["timestamp"], np.arange(412) / 20)


@pytest.mark.slow
def test_discards_are_left_out_unless_included(root, out, tmp_path):
    record(root, range(4))
    command("discard", root, 0, "--reason", "blurred")
    command("discard", root, 0)
    edit_json(root / "meta/info.json", discarded_episode_indices=[0])
    cases = {
        "": [3],
        "--include blurred": [3, 0],
        "--include FLAGGED,operator": [2, 3, 1],
        "--include all": [2, 3, 0, 1],
    }
    for number, (flags, takes) in enumerate((cases | {"--episodes 1,0 --include flagged": [3, 2]}).items()):
        command("export", root, "--output", out := tmp_path / str(number), *flags.split())
        assert [episode.shown()[0] for episode in read_episodes(out)] == [100 * take for take in takes]
        assert len(Dataset(out).kept) == len(takes) and not (out / "discarded").exists()
    with pytest.raises(RecorderError, match="Did you mean 'blurred'"):
        command("export", root, "--output", tmp_path / "no", "--include", "blured")


def test_groots_flagged_episode_is_left_out_and_float64_stays(root, out):
    command("export", foreign.groot_export(root), "--output", out, "--format", "v3.0")
    assert [episode.shown()[0] for episode in read_episodes(out)] == [1000]
    assert Dataset(out)[0]["action"].dtype == np.float64


def test_a_merge_joins_tasks_by_text_and_keeps_what_belongs_to_each_episode(out, tmp_path):
    a, b = annotate(record(tmp_path / "a", [0, 1], "v2.1")), annotate(record(tmp_path / "b", [3, 4], "v3.0"))
    copy = shutil.copytree(a, tmp_path / "copy")
    command("merge", a, b, copy, "--output", out)
    assert contents(out) == contents(a) + contents(b) and facts(out) == facts(a) + facts(b)
    assert tasks_in(out) == {0: "task 0", 1: "task 1"} and len({episode.id for episode in Dataset(out)}) == 4
    scores = pq.read_table(out / SCORES).to_pydict()
    assert scores["progress"] == [number for take in (0, 1, 3, 4) for number in numbers_of(take)]
    assert scores["index"] == list(range(len(scores["index"])))


def test_capture_columns_are_dropped_where_a_source_lacks_them_or_with_plain(root, tmp_path):
    ours = with_column(record(root, [0]), tmp_path / "ours", "capture.arm.time_ns", 2**62 + 1)
    command("export", ours, "--output", tmp_path / "kept")
    assert Dataset(tmp_path / "kept")[0]["capture.arm.time_ns"][0] == 2**62 + 1
    command("export", ours, "--output", tmp_path / "plain", "--plain")
    assert "capture.*" in command("merge", ours, root, "--output", tmp_path / "merged")
    assert contents(tmp_path / "merged") == contents(root) == contents(tmp_path / "plain")


def test_a_recording_keeps_its_capture_columns_and_stream_health(root, out, version):
    root.mkdir()
    for take, reason in {"ta": None, "tb": "operator", "tc": None}.items():
        write_journal(root, take, batches(take, 3, reason, version))
        build(root)
    command("export", root, "--output", out, "--format", OTHER[version])
    assert contents(out) == contents(root) and any(key.startswith("capture.") for key in contents(out)[0])
    records = [
        [e.record.model_dump(exclude={"content": {"data"}, "raw": True}) for e in Dataset(folder)]
        for folder in (out, root)
    ]
    assert records[0] == records[1]


def test_only_annotations_that_name_tasks_are_renumbered(out, tmp_path):
    sources = [with_column(record(tmp_path / f"{n}", [n]), tmp_path / f"a{n}", "annotation.grade", 0) for n in (0, 1)]
    for entry, expected in (({}, [0, 0]), ({"grade": {}}, [0, 1])):
        for source in sources:
            (source / "meta/modality.json").write_text("{}")
            edit_json(source / "meta/modality.json", annotation=entry)
        command("merge", *sources, "--output", out)
        assert [episode["annotation.grade"][0] for episode in Dataset(out)] == expected
        shutil.rmtree(out)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"fps": 20}, "fps is 30 in the first and 20"),
        ({"features": FEATURES | {"reward": JOINTS}}, "only the second has reward"),
        ({"features": FEATURES | {"action": JOINTS | {"dtype": "float64"}}}, "type of action"),
        ({"features": FEATURES | {"action": JOINTS | {"names": ["half", "tick", "gripper"]}}}, "value 0 of action"),
        ({"features": FEATURES | {CAMERA: FEATURES[CAMERA] | {"shape": (64, 64, 3)}}}, "96x64.*64x64"),
    ],
)
def test_sets_that_differ_are_refused(tmp_path, out, options, named):
    write(tmp_path / "a", range(2))
    write(tmp_path / "b", range(2), **options)
    with pytest.raises(RecorderError, match=named):
        command("merge", tmp_path / "a", tmp_path / "b", "--output", out)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]


def test_an_output_appears_whole_or_not_at_all(root, out, tmp_path):
    set_episode_key(record(root, [0, 1], "v2.1"), "grade", [1, "good"])
    for output, message in {tmp_path: "exists", root / "copy": "inside the dataset", out: "'grade' holds"}.items():
        with pytest.raises(RecorderError, match=message):
            command("export", root, "--output", output, "--format", "v3.0")
    assert list(tmp_path.iterdir()) == [root]
    (tmp_path / ".out.partial/data").mkdir(parents=True)
    (tmp_path / ".out.partial/data/killed.parquet").touch()
    command("export", root, "--output", out)
    assert contents(out) == contents(root) and set(tmp_path.iterdir()) == {root, out}


@pytest.mark.slow
def test_nothing_done_to_a_linked_export_reaches_its_source(root, out, version):
    before = fingerprint(annotate(record(root, range(3), version)))
    command("export", root, "--output", out, "--link")
    assert {path.suffix for path in out.rglob("*") if path.is_file() and path.stat().st_nlink > 1} == {".mp4"}
    command("discard", out, 0)
    record(out, [5])
    command("relabel", out, 0, "--task", "other")
    command("restore", out, 0)
    assert fingerprint(root) == before
    assert [episode.shown()[0] for episode in read_episodes(out)] == [100, 200, 500, 0]


def test_depth_is_carried_exactly_and_refused_by_v21(root, out):
    with DatasetWriter.create(root, 30, depth.FEATURES, "look") as writer:
        for number in range(8):
            writer.add_frame({depth.KEY: depth.depth_map(number), "action": [number]})
            if number % 4 == 3:
                writer.save_episode()
    with pytest.raises(RecorderError, match="is depth"):
        command("export", root, "--output", out, "--format", "v2.1")
    dataset = Dataset(root)
    job = exporter.Export([dataset], exporter.choose(dataset, None, ()), "v3.0")
    job.copies[1].rows = range(1, 4)
    exporter.write(job, out, print)
    assert np.array_equal(depth.read_depth(out, 0), depth.read_depth(root, 0))
    assert np.array_equal(depth.read_depth(out, 1), depth.read_depth(root, 1)[1:])
    assert np.allclose(Dataset(out)[1].frame(depth.KEY, 2)[..., 0], depth.read_depth(root, 1)[3], atol=0.01)
    assert np.shape(read_json(out / "meta/stats.json")[depth.KEY]["max"]) == (1, 1, 1)


def test_image_columns_are_carried_exactly(root, out, version):
    before = [list(episode.frames("front")) for episode in Dataset(with_stills(root, version))]
    command("discard", root, 0)
    command("export", root, "--output", out, "--format", OTHER[version], "--include", "all")
    for episode, pictures in zip(Dataset(out), reversed(before), strict=True):
        assert np.array_equal(list(episode.frames("front")), pictures)


def test_another_tools_image_statistics_are_carried_along(real_data, root, out):
    def stored(folder):
        dataset = Dataset(folder)
        return [each[dataset.cameras[0]] for each in dataset.layout.episode_stats(dataset.cameras).values()]

    theirs = stored(foreign.writable_copy(real_data / "g1_real_v21", root))
    command("export", root, "--output", out, "--format", "v3.0")
    command("discard", out, 0)
    for before, after in zip(theirs[1:], stored(out), strict=True):
        assert all(after[name] == before[name] for name in ("min", "max", "mean", "std"))
        assert np.all(np.diff([after[name] for name in ("min", "q01", "q50", "q99", "max")], axis=0) >= 0)
    whole = read_json(out / "meta/stats.json")[Dataset(out).cameras[0]]
    assert np.allclose(whole["mean"], np.mean([each["mean"] for each in theirs[1:]], axis=0), atol=0.02)


@pytest.mark.slow
def test_a_repair_samples_image_statistics_anew(real_data, root):
    foreign.writable_copy(real_data / "g1_real_v21", root)
    edit_json(root / "meta/info.json", total_frames=1)
    command("check", root, "--repair")
    dataset = Dataset(root)
    assert [list(episode.record.pixels) for episode in dataset] == [dataset.cameras] * 4


def test_impossible_image_statistics_are_not_carried_along():
    good = {"min": [0] * 3, "max": [1] * 3, "mean": [0.5] * 3, "std": [0.2] * 3}
    assert valid_rgb_stats(good)["std"] == [[[0.2]]] * 3
    for change in ({"std": [0.6] * 3}, {"std": [0] * 3}, {"max": [255] * 3}, {"min": "x"}, {"q50": [np.nan] * 3}):
        assert valid_rgb_stats(good | change) is None
    assert valid_rgb_stats(None) is None


@pytest.fixture(scope="module", params=["ours", "g1_real_v21", "g1_real_v30", "gr1_sim_v20"])
def for_groot(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("groot")
    if request.param == "ours":
        source = record(folder / "source", range(3))
        (source / "meta/relative_stats.json").write_text("{}")
    else:
        source = request.getfixturevalue("real_data") / request.param
    command("export", source, "--output", folder / "out", "--format", "v2.1", "--episodes", "0,2")
    return folder / "out"


def files_of(root):
    """As GR00T finds them: each line of the list, with its rows and its videos."""
    info = read_json(root / "meta/info.json")
    for line in read_lines(root / "meta/episodes.jsonl"):
        place = {"episode_index": line["episode_index"], "episode_chunk": line["episode_index"] // info["chunks_size"]}
        keys = [entry["original_key"] for entry in read_json(root / "meta/modality.json")["video"].values()]
        videos = [root / info["video_path"].format(video_key=key, **place) for key in keys]
        yield line, pq.read_table(root / info["data_path"].format(**place)), videos


def test_groot_resolves_every_entry_of_the_modality(for_groot):
    features, modality = (
        read_json(for_groot / "meta/info.json")["features"],
        read_json(for_groot / "meta/modality.json"),
    )
    assert all(modality[section] for section in ("state", "action", "video", "annotation"))
    for section, default in {"state": "observation.state", "action": "action"}.items():
        for entry in modality[section].values():
            assert 0 <= entry["start"] < entry["end"] <= features[entry.get("original_key", default)]["shape"][0]
    for entry in modality["video"].values():
        camera = features[entry["original_key"]]
        size = [camera["shape"][camera["names"].index(name)] for name in ("height", "width")]
        assert size == [camera["info"]["video.height"], camera["info"]["video.width"]]
        assert camera["info"]["video.channels"] == 3 and camera["info"]["video.fps"] > 0
    for _, rows, _ in files_of(for_groot):
        for name, entry in modality["annotation"].items():
            column = rows[entry.get("original_key", f"annotation.{name}")]
            assert pa.types.is_integer(column.type) and set(column.to_pylist()) <= tasks_in(for_groot).keys()


def test_groot_and_evo1_find_true_statistics_with_exactly_six_names(for_groot):
    stats, rows = read_json(for_groot / "meta/stats.json"), pa.concat_tables(each[1] for each in files_of(for_groot))
    assert stats.keys() == set(rows.column_names) and not (for_groot / "meta/relative_stats.json").exists()
    for key, found in stats.items():
        values = np.array(rows[key].to_pylist(), float).reshape(len(rows), -1)
        true = {name: getattr(np, name)(values, 0) for name in ("mean", "std", "min", "max")}
        true |= {"q01": np.quantile(values, 0.01, 0), "q99": np.quantile(values, 0.99, 0)}
        assert found.keys() == SIX
        assert all(np.shape(found[name]) == true[name].shape and np.allclose(found[name], true[name]) for name in SIX)


def test_groot_finds_each_rows_frame_by_index_and_by_time(for_groot):
    for line, rows, videos in files_of(for_groot):
        assert len(rows) == line["length"] and line["tasks"] and b"huggingface" not in (rows.schema.metadata or {})
        for path in videos:
            with av.open(str(path)) as video:
                shown = sorted(float(p.pts * p.time_base) for p in video.demux(video=0) if p.size)
            playing = np.searchsorted(shown, rows["timestamp"].to_numpy().astype(float), side="right") - 1
            assert len(shown) == len(rows) and list(playing) == list(range(len(rows)))


def test_evo1_finds_one_episode_a_file_and_its_videos_by_name(for_groot):
    cameras, files = Dataset(for_groot).cameras, sorted(for_groot.glob("data/*/*.parquet"))
    assert [set(pq.read_table(path)["episode_index"].to_pylist()) for path in files] == [{0}, {1}]
    for path in files:
        assert all((for_groot / "videos" / path.parent.name / key / f"{path.stem}.mp4").is_file() for key in cameras)
        assert all(tasks_in(for_groot)[number] for number in set(pq.read_table(path)["task_index"].to_pylist()))
