"""`recorder.DatasetWriter`, the Python API."""

import gc
import re
import subprocess
import sys
import threading
from pathlib import Path

import av
import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest

from recorder import RecorderError
from recorder.media.encode import VideoWriter
from recorder.writers.store import Store
from tests.support.command import until
from tests.support.pictures import has_true_colours, numbered
from tests.support.reading import fingerprint, ledger, read_episodes, read_json, read_lines
from tests.support.writing import CAMERA, FEATURES, TASK, add, create, frame, write

PROJECT = Path(__file__).parents[2]
STATE = {"observation.state": FEATURES["observation.state"]}
MODALITY = {
    "state": {"arm": {"start": 0, "end": 2}, "gripper": {"start": 2, "end": 3, "absolute": False}},
    "action": {"arm": {"start": 0, "end": 3}},
    "video": {"front": {"original_key": CAMERA}},
    "annotation": {"human.task_description": {"original_key": "task_index"}},
}


def declared(dtype, *shape):
    return {"dtype": dtype, "shape": shape, "names": None}


def shown(root):
    return [episode.shown().tolist() for episode in read_episodes(root)]


def run_python(code, folder):
    start = f"import sys; sys.path.insert(0, {str(PROJECT)!r})\n"
    return subprocess.run([sys.executable, "-c", start + code], cwd=folder, capture_output=True, text=True, timeout=120)


def held_up(monkeypatch, owner, method):
    """The method waits until the event that is returned is set."""
    gate, real = threading.Event(), getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *given, **named: gate.wait(60) and real(*given, **named))
    return gate


def test_each_ending_puts_the_episode_where_it_belongs(root, version):
    settings = {"script_config": {"gains": np.arange(2), "model": Path("/m.onnx")}, "robot_type": "arm"}
    who = {"operator": "Zoë", "extra": {"site": "lab"}}
    with create(root, format=version, modality=MODALITY, collection_info=who, **settings) as writer:
        add(writer, range(20))
        kept = writer.save_episode().result(60)
        assert shown(root) == [list(range(20))]
        assert writer.save_episode().result(0) is None
        add(writer, [30, 31])
        discarded = writer.save_episode_as_discarded()
        add(writer, [40])
        writer.skip_and_start_new_episode()
        add(writer, [50, 51, 52])
    assert (kept.verdict, kept.episode_index, kept.frames) == ("kept", 0, 20)
    assert discarded.result(0).verdict == "discarded"
    assert shown(root / "discarded") == [[30, 31], [40], [50, 51, 52]]
    assert [line["reason"] for line in ledger(root / "discarded")] == ["operator", "redo", "interrupted"]
    assert read_json(root / "discarded/meta/info.json")["discarded_episode_indices"] == [0, 1, 2]
    [episode], info = read_episodes(root), read_json(root / "meta/info.json")
    assert episode.tasks == [TASK] and has_true_colours(episode.frames[CAMERA][0])
    assert episode["action"][:, 0].tolist() == list(range(0, -80, -4))
    assert (info["codebase_version"], info["robot_type"], info["discarded_episode_indices"]) == (version, "arm", [])
    assert info["script_config"] == {"gains": [0, 1], "model": "/m.onnx"}
    assert info["data_collection_info"]["teleoperator_username"] == "Zoë"
    assert ledger(root)[0]["collection"] == who | {"robot_type": "arm"}
    assert read_json(root / "meta/modality.json") == MODALITY
    writer.close()
    with pytest.raises(RecorderError, match="closed"):
        add(writer, [1])


def test_values_of_every_kind_are_stored_as_given(root, version):
    kinds = {
        "reward": (declared("float64", 1), 0.1),
        "count": (declared("int64", 1), [2**62 + 1]),
        "mode": (declared("uint8", 2), (3, 255.0)),
        "done": (declared("bool", 1), True),
        "touch": (declared("bool", 2), np.array([0, 1])),
        "note": (declared("string", 1), "né\n积木"),
        "grid": (declared("float32", 2, 3), np.arange(6).reshape(3, 2).T),
    }
    with create(root, {key: feature for key, (feature, _) in kinds.items()}, task=None, format=version) as writer:
        for task in ("积木を積む", 'say\n"hi"', "积木を積む"):
            writer.add_frame({key: value for key, (_, value) in kinds.items()} | {"task": task})
        writer.save_episode()
    [episode] = read_episodes(root)
    for key, (_, value) in kinds.items():
        assert np.array_equal(episode[key][2], np.squeeze(value))
    assert episode.tasks == ["积木を積む", 'say\n"hi"'] and episode["task_index"].tolist() == [0, 1, 0]
    is_v3 = version == "v3.0"
    tasks = pq.read_table(root / "meta/tasks.parquet").to_pylist() if is_v3 else read_lines(root / "meta/tasks.jsonl")
    assert tasks == [{"task_index": number, "task": task} for number, task in enumerate(episode.tasks)]
    assert read_json(root / "meta/info.json")["video_path"] is None


@pytest.mark.parametrize(
    "feature", [declared("video", 64, 96, 3), declared("image", 3, 64, 96), declared("video", 63, 95, 3)]
)
def test_images_come_in_any_of_lerobots_forms(root, feature):
    size = (95, 63) if 63 in feature["shape"] else (96, 64)
    forms = [
        lambda rgb: rgb.transpose(2, 0, 1),
        lambda rgb: rgb / 255,
        lambda rgb: (rgb.transpose(2, 0, 1) / 255).astype(np.float16),
        lambda rgb: rgb[..., ::-1].copy()[..., ::-1],
        lambda rgb: rgb.tolist(),
    ]
    for _ in range(2):
        with create(root, {CAMERA: feature}) as writer:
            for number, form in enumerate(forms):
                writer.add_frame({CAMERA: form(numbered(number, size))})
            writer.save_episode()
    assert shown(root) == [[0, 1, 2, 3, 4]] * 2
    assert all(map(has_true_colours, read_episodes(root)[0].frames[CAMERA]))


def test_the_caller_may_reuse_its_arrays(root):
    reused = frame(0)
    with create(root) as writer:
        for number in range(10):
            for key, values in frame(number).items():
                reused[key][:] = values
            writer.add_frame(reused)
        writer.save_episode()
    [episode] = read_episodes(root)
    assert episode.shown().tolist() == (episode["observation.state"][:, 0] / 4).tolist() == list(range(10))


def test_a_wrong_frame_names_its_feature_and_leaves_the_episode_usable(root):
    features = FEATURES | {"mode": declared("int8", 1), "note": declared("string", 1)}
    mistakes = [
        ("action", [1, 2]),
        ("action", None),
        ("action", ["a", "b", "c"]),
        ("action", [1, [2, 3], 4]),
        ("acton", [1, 2, 3]),
        ("index", 0),
        ("mode", 1.5),
        ("mode", 300),
        ("mode", float("nan")),
        ("note", 3),
        ("note", "\ud800"),
        (CAMERA, numbered(1, (64, 64))),
        (CAMERA, numbered(1).astype(float)),
        (CAMERA, numbered(1) * np.nan),
        ("task", " "),
        ("task", 7),
        ("timestamp", 0.5),
        ("timestamp", float("nan")),
        ("timestamp", [0, 1]),
    ]
    with create(root, features) as writer:
        add(writer, [0], features, timestamp=0)
        for key, value in mistakes:
            with pytest.raises(ValueError, match=key):
                add(writer, [9], features, **{key: value})
        with pytest.raises(ValueError, match="lacks the feature 'mode'"):
            writer.add_frame(frame(9))
        with pytest.raises(ValueError, match="is a dict"):
            writer.add_frame(None)
        with pytest.raises(ValueError, match="reason"):
            writer.save_episode_as_discarded("\ud800")
        add(writer, [1], features, timestamp=np.float32(1 / 30 + 5e-5))
        writer.save_episode()
    assert shown(root) == [[0, 1]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"modality": {"state": {}, "action": {}, "video": {}}}, "annotation: is missing"),
        ({"modality": MODALITY | {"state": {"arm": {"start": 0, "end": 4}}}}, "state.arm takes 0:4"),
        ({"modality": MODALITY | {"video": {"frnt": {}}}}, "Did you mean 'observation.images.front'"),
        ({"fps": 0}, "fps"),
        ({"fps": 29.97}, "fps"),
        ({"format": "v3.1"}, "Did you mean 'v3.0'"),
        ({"task": ""}, "task is empty"),
        ({"features": ["action"]}, "features must be a dict"),
        ({"features": {"../up": declared("float32", 1)}}, "cannot name a feature"),
        ({"features": {"x": declared("complex64", 1)}}, "dtype 'complex64'"),
        ({"features": {"x": declared("uint16", 480, 640)}}, "over 4096 values"),
        ({"features": {"x": declared("video", 48, 64, 1)}}, "height, width, 3"),
        ({"features": {"x": declared("float32", 1) | {"names": [object()]}}}, "'x' cannot be stored"),
        ({"script_config": {"env": object()}}, "script_config cannot be stored"),
        ({"script_config": {"name": "\ud800"}}, "script_config"),
        ({"collection_info": {"operater": "a"}}, "Did you mean 'operator'"),
        ({"vcodec": "h246"}, "no video encoder 'h246'"),
        ({"vcodec": "wmav1"}, "no video encoder 'wmav1'"),
        ({"vcodec": "h261"}, "h261 does not work here at 96x64"),  # listed everywhere, and takes only two sizes
        ({"encoder_options": {"presset": "fast"}}, "no option 'presset'"),
        ({"encoder_options": {"preset": "fsat"}}, "does not work here"),
    ],
)
def test_wrong_settings_are_refused_before_anything_is_written(root, settings, message):
    with pytest.raises(RecorderError, match=message):
        create(root, **settings)
    assert not root.exists()


@pytest.mark.parametrize("codec", ["hevc", "av1"])
def test_another_encoder_is_used_and_kept_on_resume(root, codec):
    write(root, range(8), vcodec=codec, encoder_options={"crf": 25})
    write(root, range(8, 10))
    assert shown(root) == [list(range(8)), [8, 9]]
    assert read_json(root / "meta/info.json")["features"][CAMERA]["info"]["video.codec"] == codec
    for path in root.rglob("*.mp4"):
        with av.open(str(path)) as video:
            assert video.streams.video[0].codec_context.codec.canonical_name == codec


def test_overwrite_moves_only_a_dataset_aside_and_only_for_one_that_works(root, tmp_path):
    write(root, [1])
    before = fingerprint(root)
    with pytest.raises(RecorderError, match="presset"):
        create(root, overwrite=True, encoder_options={"presset": "fast"})
    assert fingerprint(root) == before
    write(root, [2], overwrite=True, format="v2.1")
    [old] = tmp_path.glob("*.old-*")
    assert (shown(old), shown(root)) == ([[1]], [[2]])
    with pytest.raises(RecorderError, match="not a LeRobot dataset"):
        create(tmp_path, overwrite=True)
    assert set(tmp_path.iterdir()) == {old, root}


@pytest.mark.slow
def test_a_writer_left_open_is_finished_at_exit_and_not_by_a_forked_child(tmp_path):
    code = """
import os
from tests.support.writing import add, create
writer = create("set")
add(writer, range(3))
if not os.fork():
    sys.exit()
os.wait()
writer.save_episode()
add(writer, range(40))
raise SystemExit(3)
"""
    done = run_python(code, tmp_path)
    assert done.returncode == 3 and "Traceback" not in done.stderr
    assert (shown(tmp_path / "set"), shown(tmp_path / "set/discarded")) == ([[0, 1, 2]], [list(range(40))])
    assert ledger(tmp_path / "set/discarded")[0]["reason"] == "interrupted"


@pytest.mark.slow
def test_an_episode_is_split_at_900_s_with_no_row_lost(root, version, caplog):
    with create(root, fps=1, format=version) as writer:
        for number in range(903):
            add(writer, [number], timestamp=number)
        writer.save_episode()
    assert shown(root) == [list(range(900)), [900, 901, 902]]
    assert "reached 900 s" in caplog.text


@pytest.mark.parametrize("ending", ["save_episode_as_discarded", "skip_and_start_new_episode", "close"])
def test_a_discard_covers_every_part_of_a_split_episode_and_an_interruption_the_last(root, monkeypatch, ending):
    monkeypatch.setattr("recorder.writers.python_api.dataset_writer.MAX_EPISODE_S", 2)
    with create(root, fps=1) as writer:
        add(writer, range(13))  # more parts than may be encoding at once
        getattr(writer, ending)()
    parts = [[n, n + 1] for n in range(0, 12, 2)] + [[12]]
    kept = 6 if ending == "close" else 0
    assert (shown(root), shown(root / "discarded")) == (parts[:kept], parts[kept:])


def test_add_frame_waits_for_a_slow_encoder_and_drops_nothing(root, monkeypatch):
    given = []
    with create(root) as writer:
        gate = held_up(monkeypatch, VideoWriter, "write")
        loop = threading.Thread(target=add, args=(writer, (given.append(n) or n for n in range(200))))
        loop.start()
        until(lambda: len(given) > 15)
        loop.join(0.3)
        held = len(given)
        gate.set()
        loop.join()
        writer.save_episode()
    assert held <= 46
    assert shown(root) == [list(range(200))]


def test_saving_returns_before_the_commit_and_close_waits_for_it(root, monkeypatch):
    gate = held_up(monkeypatch, Store, "commit")
    with create(root) as writer:
        saves = [add(writer, [number]) or writer.save_episode() for number in range(3)]
        assert not any(save.done() or save.cancel() for save in saves)
        gate.set()
    assert [save.result(0).episode_index for save in saves] == [0, 1, 2]


def test_a_failed_encoder_delays_only_its_episode_and_close_says_so(root, monkeypatch):
    writer = create(root)
    with monkeypatch.context() as broken:
        broken.setattr(VideoWriter, "write", lambda *_: 1 / 0)
        with pytest.raises(RecorderError, match="encoder failed"):
            add(writer, range(200))
        add(writer, [1])
        assert isinstance(writer.save_episode().exception(60), ZeroDivisionError)
    add(writer, [2])
    writer.save_episode()
    with pytest.raises(RecorderError, match="2 episodes could not be saved"):
        writer.close()
    write(root, [3])
    assert shown(root) == [[2], [1], [3]]
    [set_aside] = shown(root / "discarded")
    assert set_aside == list(range(len(set_aside))) and len(set_aside) >= 15


@pytest.mark.slow
def test_no_thread_or_descriptor_is_left_behind(root):
    def in_use():
        gc.collect()
        return threading.active_count(), psutil.Process().num_fds()

    write(root, [0])
    before = in_use()
    write(root, *([number] for number in range(10)))
    with pytest.raises(RecorderError):
        create(root, STATE)
    assert np.less_equal(in_use(), before).all()
    assert sorted(path.name for path in root.iterdir()) == ["data", "meta", "videos"]


@pytest.mark.slow
def test_the_documented_example_runs(tmp_path):
    example = "".join(re.findall(r"```python\n(.*?)```", (PROJECT / "docs/how-to/python.md").read_text(), re.DOTALL))
    done = run_python(example, tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == "episode 0: 60 frames\n0 open the gripper (60, 2) (240, 320, 3)\n1 60\n"
    assert [len(episode) for episode in read_episodes(tmp_path / "my_dataset")] == [60]
