"""`recorder.Publisher`, recorded with no YAML."""

import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest

import recorder
from tests.support.command import Recording
from tests.support.pictures import has_true_colours, numbered
from tests.support.reading import read_episodes, read_json

ANY_PORT = "tcp://127.0.0.1:*"


@contextmanager
def publishing(endpoint=ANY_PORT, names=("tick", "zero"), extra=None, **options):
    """State at 60 Hz, and on a topic of its own, a picture with every second one."""
    stop = threading.Event()

    def loop():
        began, tick = time.monotonic(), 0
        while not stop.wait(max(0, began + tick / 60 - time.monotonic())):
            publisher.send({"observation.state": [tick, 0], "action": -tick} | (extra or {}), captured_at=5 + tick / 60)
            if tick % 2 == 0:
                pictures = {"front": numbered(tick // 2), "observation.images.grey": numbered(tick // 2)[..., 1]}
                pictures["large"] = np.tile(pictures["front"], (3, 3, 1))  # raw, it is passed on without copies
                publisher.send(pictures, captured_at=5 + tick / 60, topic="cameras")
            tick += 1

    with recorder.Publisher(endpoint, names={"observation.state": names}, robot_type="mine", **options) as publisher:
        thread = threading.Thread(target=loop)
        thread.start()
        try:
            yield publisher
        finally:
            stop.set()
            thread.join()


def recording_of(root, endpoint, keys):
    return Recording(
        root, "publisher", "--endpoint", f"robot={endpoint}", "--endpoint", f"keys={keys.endpoints['keys']}"
    )


@pytest.mark.slow
@pytest.mark.parametrize("jpeg_quality", [None, 90])
def test_what_is_sent_is_what_is_recorded(root, robot, jpeg_quality):
    with publishing(jpeg_quality=jpeg_quality) as publisher, recording_of(root, publisher.endpoint, robot) as recording:
        recording.next("ready")
        robot.take(0.5)
        recording.next("committed")
    [episode], info = read_episodes(root), read_json(root / "meta/info.json")
    assert np.abs(episode["observation.state"][:, 0] - 2 * episode.shown()).max() <= 1
    assert np.array_equal(episode["action"], -episode["observation.state"][:, 0])
    assert np.array_equal(episode.shown("grey"), episode.shown())
    assert has_true_colours(episode.frames["observation.images.front"][0])
    for front, large in zip(
        *(episode.frames[f"observation.images.{name}"] for name in ("front", "large")), strict=True
    ):
        assert np.abs(large[: len(front), : front.shape[1]].astype(int) - front).mean() < 5
    assert (info["fps"], info["robot_type"]) == (30, "mine")
    assert info["features"]["observation.state"] == {"dtype": "float32", "shape": [2], "names": ["tick", "zero"]}


@pytest.mark.slow
def test_a_publisher_that_comes_back_with_other_joints_is_not_recorded_as_the_same(root, robot):
    with publishing() as publisher:
        recording = recording_of(root, publisher.endpoint, robot)
        recording.next("ready")
    with recording, publishing(publisher.endpoint, names=("zero", "tick")):
        recording.next("warning", "now sends something else", stream="robot")
        recording.next("error", "silent", stream="robot")


@pytest.mark.slow
def test_a_topic_that_starts_late_is_not_left_out_in_silence(root, robot):
    with publishing() as publisher, recording_of(root, publisher.endpoint, robot) as recording:
        recording.next("ready")
        publisher.send({"wrist": numbered(0)}, topic="late")
        recording.next("warning", "now sends something else", stream="robot")


@pytest.mark.slow
def test_waiting_for_a_description_says_where_and_can_be_ended(root, robot):
    with recording_of(root, robot.endpoints["arm"], robot) as recording:
        recording.next("info", robot.endpoints["arm"], stream="robot")
        assert recording.stop() == 0 and not root.exists()


@pytest.mark.slow
def test_a_task_that_is_set_before_the_description_comes_is_not_forgotten(root, robot):
    with recorder.Publisher(ANY_PORT) as absent:
        endpoint = absent.endpoint
    with recording_of(root, endpoint, robot) as recording:
        recording.next("info", endpoint)
        robot.press("prompt:wipe it")
        with publishing(endpoint):
            recording.next("task", task="wipe it")


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"q": [1, 2, 3]}, r"'q' was \(2,\) and is now \(3,\)"),
        ({"q": [1, 2], "front": np.zeros((48, 64, 3))}, "An image is uint8"),
        ({"q": "open"}, "must hold numbers"),
    ],
)
def test_a_wrong_message_raises_and_the_next_goes_out(values, said):
    with recorder.Publisher(ANY_PORT) as publisher:
        publisher.send({"q": [1, 2]})
        with pytest.raises(recorder.RecorderError, match=said):
            publisher.send(values)
        publisher.send({"q": [3, 4]})
        with pytest.raises(recorder.RecorderError, match="Choose another address"):
            recorder.Publisher(publisher.endpoint)


def test_a_stamp_in_another_unit_a_feature_sent_twice_and_a_change_to_depth_are_refused():
    with recorder.Publisher(ANY_PORT) as publisher:
        publisher.send({"front": np.zeros((4, 4), np.uint8)})
        with pytest.raises(recorder.RecorderError, match="in seconds"):
            publisher.send({"front": np.zeros((4, 4), np.uint8)}, captured_at=time.time_ns())
        with pytest.raises(recorder.RecorderError, match="another topic"):
            publisher.send({"front": np.zeros((4, 4), np.uint8)}, topic="again")
        with pytest.raises(recorder.RecorderError, match="is now uint16"):
            publisher.send({"front": np.zeros((4, 4), np.uint16)})


@pytest.mark.slow
def test_integers_and_booleans_keep_their_kind_and_value(root, robot):
    sent = {
        "ticks": (np.array([123456789, -(2**62) - 1]), "int64"),
        "mode": (np.uint8(200), "int32"),
        "closed": ([True, False], "bool"),
        "time_ns": (1_800_000_000_000_000_001, "int64"),
        "seconds": (1_800_000_000.25, "float64"),
        "step": (3, "int32"),
        "action": ([0, 1], "float32"),
    }
    options = {"dtypes": {"step": "int32"}, "extra": {key: value for key, (value, _) in sent.items()}}
    with publishing(**options) as publisher, recording_of(root, publisher.endpoint, robot) as recording:
        recording.next("ready")
        robot.take(0.3)
        recording.next("committed", problems=[])
    episode = recorder.Dataset(root)[0]
    for key, (value, dtype) in sent.items():
        assert (episode[key].dtype, episode[key][0].ravel().tolist()) == (dtype, np.ravel(value).tolist())


@pytest.mark.parametrize(
    ("first", "later"), [(np.int64(0), 0.5), (True, 2), (np.int32(0), 2**31), (np.uint64(0), 2**63)]
)
def test_a_value_that_its_feature_cannot_hold_is_refused(first, later):
    with recorder.Publisher(ANY_PORT) as publisher:
        publisher.send({"n": first, "plain": 0})
        publisher.send({"n": 1.0, "plain": 0.5})
        with pytest.raises(recorder.RecorderError, match=r"cannot hold .* `dtypes="):
            publisher.send({"n": later, "plain": 0})
