"""`recorder sonic`, against SONIC's publishers on real sockets."""

import json
import re
import time

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from recorder.apps import sonic as command

from recorder.meta.profile.profile import find_profile, load_profile
from tests.support import sonic
from tests.support.command import Recording, run, until
from tests.support.components import run_in
from tests.support.pictures import has_true_colours, numbered
from tests.support.reading import read_episodes, read_json
from tests.support.sonic import CAMERAS, G1, assert_holds, manager_state

SHAPE = [64, 96, 3]


@pytest.fixture
def g1():
    with G1() as publishing:
        yield publishing


def recording_of(g1, root, *flags):
    return Recording(
        None, None, arguments=g1.command("--root-output-dir", root.parent, "--dataset-name", root.name, *flags)
    )


def wait_ticks(g1, count):
    end = g1.tick + count
    until(lambda: g1.tick >= end)


def take(g1, recording, ending="c"):
    g1.press("c")
    recording.next("started")
    wait_ticks(g1, 20)
    g1.press(ending)
    return recording.next("committed")


@pytest.mark.slow
def test_it_writes_the_exporters_dataset(g1, root):
    g1.headset = [sonic.pose(), manager_state(1)]
    with recording_of(g1, root, "--task_prompt=wave", "--record_wrist_cameras") as recording:
        recording.next("ready")
        g1.once.append(manager_state(1, collect=True))
        recording.next("started")
        for key in ("q", "r", "i", "k", "p", "u", "2"):  # not ours, on this channel
            g1.press(key)
        wait_ticks(g1, 30)
        g1.headset = [sonic.planner(), manager_state(5)]
        wait_ticks(g1, 30)
        g1.headset = []
        wait_ticks(g1, 70)  # longer than an outage
        g1.once.append(manager_state(5, collect=True))
        assert recording.next("committed")["verdict"] == "kept"
        assert take(g1, recording, "x")["reason"] == "operator"
        assert recording.stop() == 0 and not recording.all("error")

    info = read_json(root / "meta/info.json")
    declared = {key: {k: v for k, v in feature.items() if k != "info"} for key, feature in info["features"].items()}
    added = {key: declared.pop(key)["dtype"] for key in list(declared) if key.startswith("capture.")}
    exporters = sonic.features(CAMERAS, SHAPE)
    exporters["timestamp"]["dtype"] = "float64"
    assert list(declared.items()) == list(exporters.items()) and not (root / "meta/stats.json").exists()
    assert set(added.values()) == {"int32", "int64"}
    assert (info["codebase_version"], info["robot_type"], info["fps"]) == ("v2.1", None, 50)
    assert list(info["script_config"].items()) == [*sonic.CONFIG.items(), ("record_wrist_cameras", True)]
    assert info["discarded_episode_indices"] == [] and len(read_episodes(root / "discarded", pictures=False)) == 1
    assert json.dumps(read_json(root / "meta/modality.json")) == json.dumps(sonic.modality(CAMERAS))
    stored = pq.read_schema(root / "data/chunk-000/episode_000000.parquet")
    assert [name for name in stored.names if name in sonic.COLUMNS] == list(sonic.COLUMNS)
    for key, (kind, size, _) in sonic.COLUMNS.items():
        assert stored.field(key).type == arrow_type(kind, size)

    (episode,) = read_episodes(root)
    ticks, modes = episode["observation.state"][:, 0], episode["teleop.stream_mode"]
    assert episode.tasks == ["wave"] and np.median(np.diff(ticks)) == 1
    sonic.assert_state(episode)
    assert_holds(episode, sonic.ROBOT)
    posed, planned = episode["teleop.smpl_frame_index"] != 0, episode["teleop.planner_mode"] != 0
    assert_holds(episode, sonic.POSE | sonic.POSE_HANDS | sonic.NO_PLANNER | {"teleop.stream_mode": 1}, posed)
    assert_holds(episode, sonic.NO_POSE | sonic.PLANNER_HANDS | sonic.PLANNER | {"teleop.stream_mode": 5}, planned)
    assert_holds(episode, sonic.NO_POSE | sonic.PLANNER_HANDS | sonic.NO_PLANNER, ~planned & (modes == 5))
    for camera in CAMERAS:
        assert np.median(np.abs(episode.shown(camera) - ticks)) <= 1
        assert has_true_colours(episode.frames[f"observation.images.{camera}"][0])


@pytest.mark.slow
def test_a_flood_loses_no_toggle(root):
    quiet, collect, abort = manager_state(0), manager_state(0, collect=True), manager_state(0, True, True)
    with G1(stamped=False) as g1, recording_of(g1, root) as recording:
        recording.next("ready")
        for toggle in (collect, collect, collect, abort, collect, collect):
            for message in [*20_000 * [quiet], toggle]:
                g1.sockets["sonic"].send(message)
        assert [recording.next("stopped")["reason"] for _ in range(3)] == [None, "operator", None]
        assert recording.stop() == 0 and len(recording.all("started")) == 3


@pytest.mark.slow
def test_it_gives_up_on_robot_config_when_told_to(g1, root):
    g1.config = None
    done = run(*g1.command("--root-output-dir", root, "--robot-config-timeout", "0.3"))
    assert done.returncode == 1 and "Gave up after 0.3 s. Waiting for robot_config" in done.stderr
    assert not list(root.rglob("info.json"))


def parsed(monkeypatch, *flags):
    calls = []
    monkeypatch.setattr(command, "record_into", lambda *given, **_: calls.append(given))
    command.sonic.main(list(flags), standalone_mode=False)
    ((folder, name, adjusted, schedule, _),) = calls
    rig = adjusted(load_profile(name))
    return (
        str(folder),
        *schedule().tasks,
        rig,
        [source.endpoint.removeprefix("tcp://") for source in rig.sources.values()],
    )


@pytest.mark.parametrize("flags", [[], ["--dataset-name", "None", "--no-record-wrist-cameras", "--text_to_speech"]])
def test_the_exporters_defaults(monkeypatch, flags):
    folder, task, rig, places = parsed(monkeypatch, *flags)
    assert abs(time.mktime(time.strptime(folder, "outputs/%Y-%m-%d-%H-%M-%S")) - time.time()) < 3700
    assert (task, rig.fps, list(rig.cameras)) == ("demo", 50, ["ego_view"])
    assert places == ["localhost:5555", *2 * ["localhost:5557"], *3 * ["localhost:5556"]]
    assert rig.controls.zmq_keys == "tcp://localhost:5580" and rig.sources["robot_config"].give_up_after_s is None
    assert rig.script_config == {"record_wrist_cameras": False}


@pytest.mark.parametrize("joiner", "-_")
def test_the_exporters_flags(monkeypatch, joiner):
    flags = (
        "--dataset-name my_set --root-output-dir=my_sets --task-prompt pick_up --data-collection-frequency 25 "
        "--camera-host a --camera-port 1 --sonic-zmq-host b --sonic-zmq-port 2 --state-zmq-host c --state-zmq-port 3"
    )
    folder, task, rig, places = parsed(monkeypatch, *re.sub(r"\b-\b", joiner, flags).split())
    assert (folder, task, rig.fps) == ("my_sets/my_set", "pick_up", 25)
    assert places == ["a:1", *2 * ["c:3"], *3 * ["b:2"]] and rig.controls.zmq_keys == "tcp://localhost:5580"


def test_only_given_flags_override_an_edited_profile(monkeypatch, tmp_path):
    edited = find_profile("g1_sonic").read_text().replace("localhost:555", "g1:666").replace("fps: 50", "fps: 25")
    (path := tmp_path / "g1.yaml").write_text(edited)
    _, _, rig, places = parsed(monkeypatch, "--profile", str(path), "--camera-host", "a", "--state-zmq-port", "3")
    assert rig.fps == 25 and places == ["a:6665", *2 * ["g1:3"], *3 * ["g1:6666"]]


def arrow_type(kind, size):
    return pa.type_for_alias(kind) if size == 1 else pa.list_(pa.type_for_alias(kind), size)


def begin_as_the_exporter(root, episodes, rows=6):
    """Its last episode is flagged, and it was killed while it wrote the video of one more."""
    features, key = sonic.features(["ego_view"], SHAPE), "observation.images.ego_view"
    lines = {"episodes": [], "episodes_stats": [], "tasks": [{"task_index": 0, "task": "demo"}]}
    for folder in ("meta", "data/chunk-000", f"videos/chunk-000/{key}", f"images/{key}/episode_{episodes:06d}"):
        (root / folder).mkdir(parents=True)
    for number in range(episodes):
        steps = np.arange(rows)
        counts = {
            "timestamp": steps / 50,
            "frame_index": steps,
            "episode_index": number,
            "index": number * rows + steps,
        }
        columns, stats = {}, {}
        for name, feature in list(features.items())[1:]:
            kind, (size,) = feature["dtype"], feature["shape"]
            values = (np.zeros((size, rows)) + counts.get(name, 0)).T.astype(kind)
            columns[name] = pa.array((values if size > 1 else values[:, 0]).tolist(), arrow_type(kind, size))
            stats[name] = {how: getattr(values, how)(0).tolist() for how in ("min", "max", "mean", "std")}
            stats[name]["count"] = [rows]
        pq.write_table(pa.table(columns), root / f"data/chunk-000/episode_{number:06d}.parquet")
        with av.open(str(root / f"videos/chunk-000/{key}/episode_{number:06d}.mp4"), "w") as video:
            stream = video.add_stream("h264", rate=50, width=SHAPE[1], height=SHAPE[0])
            for frame in [*(av.VideoFrame.from_ndarray(numbered(step)) for step in steps), None]:
                video.mux(stream.encode(frame))
        lines["episodes"].append({"episode_index": number, "tasks": ["demo"], "length": rows})
        lines["episodes_stats"].append({"episode_index": number, "stats": stats})
        features[key]["info"] = {"video.fps": 50.0, "video.codec": "h264", "video.pix_fmt": "yuv420p"}
    (root / f"videos/chunk-000/{key}/episode_{episodes:06d}.mp4").write_bytes(b"\0\0\0 ftypisom")
    info = {
        "codebase_version": "v2.1",
        "robot_type": None,
        "total_episodes": episodes,
        "total_frames": episodes * rows,
        "total_tasks": min(1, episodes),
        "total_videos": episodes,
        "total_chunks": min(1, episodes),
        "chunks_size": 1000,
        "fps": 50,
        "splits": {"train": f"0:{episodes}"} if episodes else {},
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
        "features": features,
        "script_config": {"model_path": "older.onnx", "record_wrist_cameras": False},
        "discarded_episode_indices": list(range(episodes))[-1:],
    }
    (root / "meta/info.json").write_text(json.dumps(info, indent=4))
    (root / "meta/modality.json").write_text(json.dumps(sonic.modality(["ego_view"]), indent=4))
    for name, entries in lines.items() if episodes else ():
        (root / f"meta/{name}.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    return info


@pytest.mark.slow
@pytest.mark.parametrize("episodes", [0, 2])
def test_it_resumes_a_dataset_that_the_exporter_began(g1, root, episodes):
    before = begin_as_the_exporter(root, episodes)
    with recording_of(g1, root) as recording:
        recording.next("ready")
        assert take(g1, recording)["episode_index"] == episodes
        assert recording.stop() == 0
    info = read_json(root / "meta/info.json")
    assert list(info["features"]) == list(before["features"])
    assert all(info[key] == before[key] for key in ("discarded_episode_indices", "robot_type"))
    assert read_json(root / "meta/modality.json") == sonic.modality(["ego_view"])
    assert_holds(read_episodes(root)[episodes], sonic.ROBOT | sonic.NO_POSE | sonic.NO_PLANNER | sonic.NO_HANDS)
    assert info["script_config"] == sonic.CONFIG | {"record_wrist_cameras": False}


@pytest.mark.heavy
def test_lerobot_loads_a_new_dataset_and_a_resumed_one(g1, tmp_path):
    g1.headset = [sonic.planner(), manager_state(5)]
    new, resumed = tmp_path / "new", tmp_path / "resumed"
    begin_as_the_exporter(resumed, 2)
    for root, flags in (new, ["--record-wrist-cameras"]), (resumed, []):
        with recording_of(g1, root, *flags) as recording:
            recording.next("ready")
            for ending in "xc":
                take(g1, recording, ending)
            assert recording.stop() == 0
    loaded = run_in("lerobot-0.3.3", "lerobot_load.py", new, resumed)
    for root, episodes in (new, 1), (resumed, 3):
        last = loaded[str(root)]["rows"][-1]
        assert loaded[str(root)]["episodes"] == episodes and last["task"] == "demo"
        assert_holds(
            {key: np.array([last[key]]) for key in sonic.COLUMNS}, sonic.ROBOT | sonic.PLANNER_HANDS, tolerance=1e-5
        )
        picture = last["observation.images.ego_view"]
        assert picture["true_colours"] and abs(picture["number"] - last["observation.state"][0]) <= 10
