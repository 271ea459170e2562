"""Depth, from the wire or the Python writer to the dataset."""

import base64
import shutil
import struct
import threading
import time
import zlib
from contextlib import contextmanager, suppress

import cv2
import msgpack
import numpy as np
import pyarrow.parquet as pq
import pytest
import zmq
from hypothesis import given, settings
from hypothesis import strategies as st

from recorder import DatasetWriter, RecorderError
from recorder.meta.format.depth import DEFAULT_SCALE
from recorder.meta.profile.profile import Profile
from recorder.sources.fields import MalformedError
from recorder.sources.images import wire_image
from recorder.sources.reader import SourceReader
from tests.support.command import Recording
from tests.support.components import run_in
from tests.support.depth import FEATURE, FEATURES, KEY, SHAPE, depth_map, read_depth, stated_error
from tests.support.reading import read_episodes, read_json

PROFILE = """
name: ranger
fps: 30
sources:
  rig: {endpoint: "%s", protocol: msgpack}
cameras:
  range: {source: rig, key: raw, depth: true}
  png: {source: rig, depth: {unit_m: 0.0001, max_m: 1}}
  framed: {source: rig, key: text, depth: true, crop: [0, 0, 64, 32], rotate: 90, resize: [16, 32]}
features:
  action: {parts: {n: {source: rig, field: n, size: 1}}}
controls: {zmq_keys: "%s"}
"""


def png(values):
    return cv2.imencode(".png", values)[1].tobytes()


def packed(values):
    return {b"nd": True, b"type": values.dtype.str, b"kind": b"", b"shape": values.shape, b"data": values.tobytes()}


@contextmanager
def ranger(folder, robot):
    stop = threading.Event()

    def loop():
        began, n = time.monotonic(), 0
        while not stop.wait(max(0, began + n / 30 - time.monotonic())):
            sent = depth_map(n)
            pictures = {
                "raw": packed(sent.astype(">u2")),
                "png": png(sent),
                "text": base64.b64encode(png(sent)).decode(),
            }
            socket.send(msgpack.packb(pictures | {"n": n}))
            n += 1

    with zmq.Context() as context, context.socket(zmq.PUB) as socket:
        socket.linger = 0
        socket.bind("tcp://127.0.0.1:*")
        (folder / "ranger.yaml").write_text(PROFILE % (socket.last_endpoint.decode(), robot.endpoints["keys"]))
        thread = threading.Thread(target=loop)
        thread.start()
        try:
            yield folder / "ranger.yaml"
        finally:
            stop.set()
            thread.join()


def write(root, maps, features=FEATURES, **options):
    with DatasetWriter.create(root, 30, features, "look", **options) as writer:
        for values in maps:
            writer.add_frame({KEY: values, "action": 0})
        writer.save_episode()


@pytest.mark.slow
def test_raw_and_png_depth_are_recorded_in_their_unit_and_never_blended(root, robot, tmp_path):
    with ranger(tmp_path, robot) as profile, Recording(root, profile) as recording:
        recording.next("ready")
        robot.take(0.4)
        recording.next("committed", verdict="kept")
    [episode] = read_episodes(root, pictures=False)
    sent = np.array([depth_map(int(n)) for n in episode["action"]])
    assert (np.abs(read_depth(root).round() - sent) <= stated_error(sent)).all()
    assert np.abs(read_depth(root, key="observation.images.png") - sent / 10).max() < 0.14
    turned = np.rot90(sent[:, :32], -1, axes=(1, 2))
    gaps = read_depth(root, key="observation.images.framed")[:, :, None, :, None] - turned.reshape(-1, 32, 2, 16, 2)
    assert np.abs(gaps).min(axis=(2, 4)).max() < 2.3


@pytest.mark.slow
def test_v21_is_refused_before_the_first_take(root, robot, tmp_path):
    with ranger(tmp_path, robot) as profile, Recording(root, profile, "--format", "v2.1") as recording:
        recording.next("error", "is depth, which v2.1 cannot hold. Record a v3.0 dataset")
        assert recording.wait() != 0 and not recording.all("ready") and not (root / "meta").exists()


def test_every_millimetre_comes_back_within_the_stated_error():
    sent = np.arange(2**16).astype(np.uint16)
    back = DEFAULT_SCALE.levels()[DEFAULT_SCALE.codes(sent, 0.001)].round()
    assert back[0] == 0 and (np.abs(back - sent.clip(max=10_000)) <= stated_error(sent)).all()


def test_the_writer_takes_millimetres_and_metres_and_its_statistics_are_in_millimetres(root):
    near, far = depth_map(1, 2000), depth_map(2)
    metres = np.where(far, far / 1000, np.nan)
    write(root, [near[..., None]] * 6)
    write(root, [metres[None], metres])
    assert np.abs(read_depth(root, 0) - near).max() < 1 and np.abs(read_depth(root, 1) - far).max() < 2.3
    first = pq.read_table(sorted(root.glob("meta/episodes/*/*"))[0]).to_pylist()[0]
    assert np.allclose(first[f"stats/{KEY}/max"], [[[near.max()]]], atol=1)
    shutil.rmtree(root / "meta/recorder")  # so that they are read from the videos, as another tool's would be
    write(root, [near] * 2)
    every, stats = np.array([near] * 8 + [far] * 2), read_json(root / "meta/stats.json")[KEY]
    expected = {"min": 0, "max": far.max(), "mean": every.mean(), "std": every.std(), "q50": np.median(every)}
    for name, value in expected.items():
        assert np.shape(stats[name]) == (1, 1, 1) and abs(stats[name][0][0][0] - value) < 3, name


def test_a_dataset_keeps_its_own_depth_parameters(root, caplog):
    own = {"is_depth_map": True, "video.depth_max": 2.0, "video.use_log": False, "depth_unit": "m"}
    write(root, [depth_map(1, 2000)], FEATURES | {KEY: FEATURE | {"info": own}})
    wider = {"is_depth_map": True, "video.depth_max": 5.0}
    write(root, [depth_map(2, 3000)], FEATURES | {KEY: FEATURE | {"info": wider}})
    assert np.abs(read_depth(root, 1) - depth_map(2, 3000).clip(max=2000)).max() < 0.25
    assert read_json(root / "meta/stats.json")[KEY]["max"] == [[[2.0]]] and "spans 0 to 2 m" in caplog.text
    with pytest.raises(RecorderError, match="is depth in the dataset, but colour"):
        write(root, [], FEATURES | {KEY: FEATURE | {"shape": (*SHAPE, 3)}})


def test_small_and_odd_depth_maps_are_stored(root):
    sent = depth_map(1)[:17, :21]
    write(root, [sent], FEATURES | {KEY: FEATURES[KEY] | {"shape": (17, 21, 1)}})
    assert np.abs(read_depth(root)[0] - np.pad(sent, (0, 1), "edge")).max() < 2.3


@pytest.mark.parametrize(
    ("feature", "values", "said"),
    [
        (FEATURE, None, "is_depth_map"),
        (FEATURE | {"info": {"is_depth_map": True, "video.depth_min": 20}}, None, "20 to 10 m is empty"),
        (FEATURES[KEY], np.zeros(SHAPE, np.uint8), "uint16 millimetres"),
        (FEATURES[KEY], np.zeros(SHAPE[::-1]), "was declared as"),
    ],
)
def test_the_writer_names_what_is_wrong_with_depth(root, feature, values, said):
    with pytest.raises(RecorderError, match=said):
        write(root, [values], FEATURES | {KEY: feature})


@pytest.mark.parametrize(
    ("depth", "sent", "said"),
    [
        (False, depth_map(0), "give its camera `depth: true`"),
        (True, png(np.zeros((*SHAPE, 3), np.uint8)), "not a uint16 array or a 16-bit PNG"),
        (True, np.zeros(SHAPE, np.float32), "not a uint16 array"),
        (True, np.zeros((*SHAPE, 3), np.uint16), "depth of"),
        (True, png(depth_map(0))[:-20], "cut short"),
    ],
    ids=range(5),
)
def test_a_picture_of_the_wrong_kind_is_rejected(depth, sent, said):
    sources = {"rig": {"endpoint": "tcp://127.0.0.1:1", "protocol": "msgpack"}}
    profile = Profile(name="rig", fps=30, sources=sources, cameras={"range": {"source": "rig", "depth": depth}})
    with pytest.raises(MalformedError, match=said):
        SourceReader(profile, "rig").image({"range": sent}, "range")[0].measure()


SMALL = depth_map(0)[:5, :6]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.integers(8, len(png(SMALL)) - 1), st.integers(0, 9), st.binary(max_size=9))
def test_a_damaged_png_is_rejected_or_unchanged(at, removed, put):
    with suppress(MalformedError):
        picture = wire_image(png(SMALL)[:at] + put + png(SMALL)[at + removed :], False)
        picture.measure()
        assert np.array_equal(picture.values(), SMALL)


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def test_the_check_of_a_png_neither_inflates_nor_warns(monkeypatch, recwarn):
    extras = chunk(b"zTXt", b"key\0\0" + zlib.compress(bytes(10**6))) + chunk(b"acTL", bytes(8))
    monkeypatch.delattr(zlib, "decompressobj")
    assert wire_image(png(SMALL)[:33] + extras + png(SMALL)[33:], False).measure() == (6, 5) and not recwarn


SIDES, METHODS = st.sampled_from([2, 3, 0, 2**31]), st.integers(0, 1)
HEADERS = st.builds(struct.Struct(">IIBBBBB").pack, SIDES, SIDES, st.just(16), st.just(0), METHODS, METHODS, METHODS)
BODIES = st.binary(max_size=30) | st.builds(zlib.compress, st.builds(bytes, st.integers(0, 40))) | HEADERS
CHUNKS = st.builds(chunk, st.sampled_from([b"IDAT", b"IDAT", b"IHDR", b"tRNS", b"acTL", b"PLTE"]), BODIES)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(HEADERS, st.lists(CHUNKS, max_size=3))
def test_a_png_that_passes_the_check_decodes_to_its_size_or_is_a_missing_sample(header, chunks):
    picture = wire_image(png(SMALL)[:8] + chunk(b"IHDR", header) + b"".join(chunks) + chunk(b"IEND", b""), False)
    with suppress(ValueError, MalformedError):
        size = picture.measure()
        assert (picture.values().shape, picture.values().dtype) == (size[::-1], np.uint16)


@pytest.mark.heavy
def test_lerobot_reads_our_depth_and_we_resume_its_own(root, robot, tmp_path):
    with ranger(tmp_path, robot) as profile, Recording(root, profile) as recording:
        recording.next("ready")
        robot.take(0.6)
        recording.next("committed", verdict="kept")
    our_mean, their_mean = run_in("lerobot-0.7.1", "lerobot_depth.py", root, tmp_path / "theirs")
    sent = np.array([[depth_map(int(n))] for n in read_episodes(root, pictures=False)[0]["action"]])
    back = np.load(root.with_suffix(".npy"))
    assert back.shape == sent.shape and (np.abs(back - sent) <= stated_error(sent)).all()
    assert not back[:, 0, 0, 0].any() and np.allclose(our_mean, [[[sent.mean()]]], rtol=0.03)
    sent = np.array([[depth_map(n, 3000)] for n in range(12)]).clip(min=100)
    assert np.abs(np.load(tmp_path / "theirs.npy") - sent).max() <= 1
    assert np.allclose(their_mean, [[[sent.mean()]]], rtol=0.03)
