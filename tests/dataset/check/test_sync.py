"""`recorder check --sync`, on videos of the simulated arm and of real robots."""

import json
import shlex
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recorder import Dataset, DatasetWriter
from recorder.dataset.check.sync.compare import Comparer
from recorder.dataset.check.sync.estimate import Delay, Doubt
from recorder.dataset.check.sync.remedy import remedy
from recorder.dataset.check.sync.report import Batch
from recorder.dataset.check.sync.run import measure_sync
from recorder.dataset.edit.editor import editing
from recorder.media.thumbnails import thumbnail
from recorder.meta.format.schema import Feature, capture_columns, scalar, video
from recorder.sim.world.motion import TARGET_LEAD_S
from tests.support import scene
from tests.support.command import run
from tests.support.raw import plant_raw

pytestmark = pytest.mark.slow

LAGS_MS = {"front": 0, "wrist": 0, "side": 83, "wrist_2": 150, "front_2": 300, "wrist_3": 300}
FRONT = "observation.images.front"


@pytest.fixture(scope="module")
def lagging(tmp_path_factory):
    return scene.write_lagging(tmp_path_factory.mktemp("sync") / "ten takes", LAGS_MS)


def test_hidden_lags_are_found_within_10_ms(lagging):
    report = json.loads(run("check", lagging, "--sync", "--json").stdout)
    assert report["sound"] and list(report["sync"]) == list(LAGS_MS)
    for camera, found in report["sync"].items():
        assert abs(found["lag_ms"] - LAGS_MS[camera]) <= found["error_ms"] < 10
    assert [lag["lag_ms"] for lag in report["state_lag"].values()] == [pytest.approx(1000 * TARGET_LEAD_S, abs=3)]
    shifts = "".join(f" --shift {name}={report['sync'][name]['lag_ms']:.0f}" for name in LAGS_MS if LAGS_MS[name])
    assert report["sync_remedy"] == [f"recorder export DIR --output OUT{shifts}"]


def test_the_printed_export_leaves_under_half_a_frame(root, tmp_path):
    scene.write_lagging(root, {"front": 140, "wrist": -70}, 5)
    (printed,) = (line for line in run("check", root, "--sync").stdout.splitlines() if "--shift" in line)
    words = [tmp_path / "out" if word == "OUT" else word for word in shlex.split(printed)[2:]]
    assert run(*words).returncode == 0
    report = measure_sync(Dataset(tmp_path / "out"))
    assert all(abs(lag.lag_ms) < 17 for lag in report.sync.values()) and not report.sync_remedy


def test_takes_of_different_latencies_are_measured_apart_and_get_one_latency(root, tmp_path):
    parts = [scene.write_lagging(tmp_path / str(lag), {"front": lag}, 5, first=lag) for lag in (200, 50)]
    assert run("merge", *parts, "--output", root).returncode == 0
    assert measure_sync(Dataset(root)).sync["front"].why == Doubt.CHANGING.value
    with editing(root) as editor:
        editor.amend({episode.id: {"latencies_s": {"front": 0.15}} for episode in editor.dataset.episodes[5:]})
    report = measure_sync(Dataset(root))
    assert report.sync["front"].lag_ms is None
    assert [group.sync["front"].lag_ms for group in report.sync_groups] == pytest.approx([200, 50], abs=10)
    assert report.sync_remedy[1].startswith("recorder export DIR --episodes 5-9 --output OUT_2 --shift front=")

    plant_raw(root)
    printed = run("check", root, "--sync").stdout
    assert float(printed.split("camera front this line: latency_s: ")[1].split()[0]) == pytest.approx(0.2, abs=0.01)
    assert f"recorder rebuild '{root}' --profile rebuild.yaml --output OUT" in printed
    assert "1 camera out of sync" in printed


def steps_for(*batches, has_raw=True):
    made = [Batch([n], old, {name: Delay(ms, 5) for name, ms in lags.items()}) for n, (old, lags) in enumerate(batches)]
    return remedy(made, ["arm"], 30, has_raw=has_raw)


def test_the_remedy_adds_to_the_latency_and_keeps_it_in_range():
    def settings(*batches):
        return [step.removeprefix("In rebuild.yaml, give the ") for step in steps_for(*batches)[1:-1]]

    assert settings(({"a": 0.2}, {"a": -80, "b": 3})) == ["camera a this line: latency_s: 0.12"]
    assert settings(({"a": 0.1}, {"a": -103})) == ["camera a this line: latency_s: 0"]
    assert settings(({"arm": 0.01, "b": 0.02}, {"a": -60, "b": 0})) == [
        "camera a this line: latency_s: 0",
        "camera b this line: latency_s: 0.08",
        "source arm this line: latency_s: 0.07",
    ]
    assert steps_for(({"a": 4.9}, {"a": 200})) == ["recorder export DIR --output OUT --shift a=200"]
    assert steps_for(({}, {"a": 7})) == steps_for(({}, {"a": 14}), has_raw=False) == []
    assert steps_for(({}, {"a": 100}), ({"a": 0.1}, {"a": 100}))[-1] == "recorder merge OUT_1 OUT_2 --output OUT"


def front_delay(state, shown, stale=None, fps=30):
    """Ten takes, from functions of each row's time. `stale` says which stream, and in which rows it repeats."""
    features = {FRONT: video(scene.SIZE), "observation.state": Feature(dtype="float32", shape=(len(state(0)),))}
    features |= {f"capture.{name}.stale": scalar("int32") for name in ("front", "arm")}
    comparer, clips = Comparer(features, None, fps), []
    for take in range(10):
        every = np.arange(int(scene.TAKE_S * fps))
        flags = {name: stale[1](every) if stale and stale[0] == name else every < 0 for name in ("front", "arm")}
        times = {name: take * scene.TAKE_S + np.maximum.accumulate(every * ~flags[name]) / fps for name in flags}
        columns = {f"capture.{name}.stale": flags[name] for name in flags}
        columns["observation.state"] = np.array([state(seconds) for seconds in times["arm"]])
        rows = range(0, len(every), comparer.stride)
        clips.append(comparer.clip(columns, {FRONT: [thumbnail(shown(times["front"][row])) for row in rows]}, rows))
    return comparer.camera_delays(clips, [FRONT])["front"]


def late(seconds):
    return scene.image_at(seconds - 0.1)


@pytest.mark.parametrize("stream", ["front", "arm"])
def test_stale_rows_do_not_count_as_lag(stream):
    stale = stream, lambda rows: (rows % 3 > 0) | ((rows > 60) & (rows < 80))
    found = front_delay(scene.state_at, late, stale)  # taken as fresh, these rows would move it by 33 ms
    assert abs(found.lag_ms - 100) <= found.error_ms < 15


@pytest.mark.parametrize("fps", [15, 60])
def test_other_rates(fps):
    assert front_delay(scene.state_at, late, fps=fps).lag_ms == pytest.approx(100, abs=10)


def test_velocities_wrapped_angles_counts_and_nan_in_the_state_do_no_harm():
    def state(seconds):
        joints = np.array(scene.state_at(seconds))
        speeds = np.subtract(scene.state_at(seconds + 0.005), scene.state_at(seconds - 0.005)) * 100
        joints[0], joints[-1] = joints[0] % (2 * np.pi), 1000 * joints[-1]
        return [*joints, *speeds, np.nan, np.inf if round(seconds * 30) % 50 == 7 else 1]

    assert front_delay(state, late).lag_ms == pytest.approx(100, abs=10)


def test_flickering_light_and_noise_do_no_harm():
    random = np.random.default_rng(0)
    noise = random.normal(0, 5, (50, 120, 160, 1)).astype(np.float32)

    def shown(seconds):
        image = late(seconds) * np.float32(0.9 + 0.03 * (round(seconds * 30) % 6 == 0))
        return (image + noise[random.integers(50)]).clip(0, 255).astype(np.uint8)

    assert front_delay(scene.state_at, shown).lag_ms == pytest.approx(100, abs=10)


def test_it_says_when_it_cannot_tell(root):
    random, kinds = np.random.default_rng(0), {"wall": "video", "other": "video", "stills": "image"}
    features = scene.features(kinds)
    for name, dtype in kinds.items():
        features[f"observation.images.{name}"] = features[f"observation.images.{name}"] | {"dtype": dtype}
    with DatasetWriter.create(root, 30, features, "a task") as writer:
        for seconds in np.arange(600) / 30:
            wall = (scene.image_at(0) * 0.9 + random.normal(8, 2, (120, 160, 1))).astype(np.uint8)
            images = {"wall": wall, "other": scene.image_at(seconds * 1.37 + 100), "stills": late(seconds)}
            frame = {"observation.state": scene.state_at(seconds), "action": random.normal(size=6)}
            writer.add_frame(frame | {f"observation.images.{name}": image for name, image in images.items()})
        writer.save_episode()
    report = measure_sync(Dataset(root))
    assert report.sync["wall"].why == report.sync["other"].why == Doubt.UNRELATED.value
    assert report.sync["wall"].lag_ms is None and report.sync["stills"].lag_ms == pytest.approx(100, abs=10)
    assert [lag.why for lag in report.state_lag.values()] == [Doubt.NO_TARGET.value]


def test_a_damaged_dataset_is_measured_as_far_as_it_can_be_read(root):
    scene.write_lagging(root, {"front": 120}, 6, format="v2.1")
    (root / Dataset(root)[2].entry.videos[FRONT].path).write_bytes(b"cut")
    done = run("check", root, "--sync", "--json")
    assert done.returncode == 1 and json.loads(done.stdout)["sync"]["front"]["lag_ms"] == pytest.approx(120, abs=10)
    (root / "meta/info.json").write_text("{")
    assert json.loads(run("check", root, "--sync", "--json").stdout)["sync"] == {}


def test_a_real_robot_gives_a_planted_shift_and_halves_that_agree(real_data, root):
    def lag(folder, episodes=slice(None)):
        dataset = Dataset(folder)
        dataset.episodes = dataset.episodes[episodes]
        return measure_sync(dataset).sync["cam_high"].lag_ms

    source = real_data / "g1_small_40"
    whole, first, second = lag(source), lag(source, slice(20)), lag(source, slice(20, None))
    assert 70 < whole < 135 and abs(first - second) < 25
    shutil.copytree(source, root, copy_function=shutil.copyfile)
    for path in root.glob("data/*/*.parquet"):  # each row gets the state of 50 ms later
        table = pq.read_table(path)
        state = np.array(table["observation.state"].to_pylist())
        rows = np.arange(len(state))
        later = np.stack([np.interp(rows + 1.5, rows, joint) for joint in state.T], axis=1)
        field = table.schema.field("observation.state")
        column = pa.array(later.tolist(), field.type)
        pq.write_table(table.set_column(table.schema.get_field_index(field.name), field, column), path)
    assert lag(root) - whole == pytest.approx(50, abs=10)


@settings(max_examples=40)
@given(
    st.sampled_from([1, 2, 5, 30, 50, 200]),
    st.sampled_from([(1,), (3,), (2, 3), (80,)]),
    st.sampled_from([0, 1e-40, 1, 1e38, np.nan, np.inf]),
    st.sampled_from([0, 0.5, 1]),
    st.lists(st.sampled_from([2, 3, 30, 450]), max_size=3),
)
def test_any_rows_give_a_finite_lag_or_a_reason(fps, shape, size, stale, lengths):
    vector, random = Feature(dtype="float64", shape=shape), np.random.default_rng(0)
    features = {FRONT: video(scene.SIZE), "observation.state": vector, "action": vector}
    comparer, clips = Comparer(features | {"capture.front.stale": scalar("int32")}, None, fps), []
    for length in lengths:
        values = size * random.normal(size=(length * comparer.stride, *shape)).cumsum(axis=0)
        values = values.reshape(-1) if shape == (1,) else values
        columns = {
            "observation.state": values,
            "action": values,
            "capture.front.stale": random.random(len(values)) < stale,
        }
        images = list(random.integers(0, 255, (length, 24, 32), np.uint8))
        clips.append(comparer.clip(columns, {FRONT: images}, range(0, len(values), comparer.stride)))
    for found in (comparer.camera_delays(clips, [FRONT]) | comparer.state_delays(clips)).values():
        assert isinstance(found, Doubt) or np.isfinite(found).all()


def test_a_cameras_phase_is_not_taken_for_a_latency():
    """The camera is captured 14 ms before the arm, and its times say so. A mode is latched, and its time is old."""
    streams = ("front", "mode", "arm")
    features = {FRONT: video(scene.SIZE), "observation.state": Feature(dtype="float32", shape=(len(scene.JOINTS),))}
    features |= {key: scalar("int64") for stream in streams for key in capture_columns(stream)}
    comparer = Comparer(features, None, 30)

    def settings(hidden_s):
        clips = []
        for take in range(10):
            times = take * scene.TAKE_S + np.arange(144) / 30
            columns = {"observation.state": np.array([scene.state_at(t) for t in times])}
            for stream, seconds in zip(streams, (times - 0.014, 0 * times, times), strict=True):
                stamps = (seconds[:, None] * 1e9).astype(np.int64)
                columns |= zip(capture_columns(stream), (stamps, 0 * stamps), strict=True)
            images = [thumbnail(scene.image_at(t - 0.014 - hidden_s)) for t in times]
            clips.append(comparer.clip(columns, {FRONT: images}, range(144)))
        delays = comparer.camera_delays(clips, [FRONT])
        assert delays["front"].lag_ms == pytest.approx(14 + 1000 * hidden_s, abs=4)
        return remedy([Batch([0], {}, delays)], ["arm"], 30, has_raw=True)

    assert settings(0) == []
    assert float(settings(0.1)[1].split()[-1]) == pytest.approx(0.1, abs=0.004)
