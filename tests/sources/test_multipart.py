"""Multipart messages and pickles, as labs send them."""

import json
import pickle
import re
from contextlib import suppress

import cv2
import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recorder.meta.profile.profile import Profile
from recorder.sources.fields import AbsentError, MalformedError
from recorder.sources.protocols.multipart import recognise_multipart
from recorder.sources.protocols.pickles import pickle_remedy
from recorder.sources.reader import SourceReader

RGB = np.full((48, 64, 3), (200, 90, 20), np.uint8)
BGR = np.ascontiguousarray(RGB[..., ::-1])
JPEG, PNG = (cv2.imencode(kind, BGR)[1].tobytes() for kind in (".jpg", ".png"))
SHAPE = {"dtype": "uint8", "shape": [48, 64, 3]}


def as_json(header):
    return json.dumps(header).encode()


def reader(camera=None, **source):
    sources = {"cam": {"endpoint": "ipc://cam", "protocol": "multipart"} | source}
    profile = Profile(name="rig", fps=30, sources=sources, cameras={"front": {"source": "cam"} | (camera or {})})
    return SourceReader(profile, "cam")


@pytest.mark.parametrize("pack", [as_json, msgpack.packb])
@pytest.mark.parametrize("topic", ["none", "own frame", "same frame"])
@pytest.mark.parametrize(
    ("header", "payload"),
    [
        ({}, JPEG),
        (SHAPE, JPEG),
        ({"width": 64, "height": 48, "encoding": "bgr8"}, PNG),
        ({}, cv2.imencode(".png", cv2.cvtColor(BGR, cv2.COLOR_BGR2BGRA))[1].tobytes()),
        (SHAPE, RGB.tobytes()),
        (SHAPE | {"msg": "front"}, BGR.tobytes()),
        ({"msg": "front"}, JPEG),
        (SHAPE | {"msg": "front", "format": "RGB"}, RGB.tobytes()),
        ({"width": 64, "height": 48, "encoding": "bgr8"}, BGR.tobytes()),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else "-".join(value),
)
def test_an_image_keeps_its_colours_and_its_stamp(pack, topic, header, payload):
    head = pack(header | {"t": 12.5})
    frames = {"none": [head], "own frame": [b"cam/0", head], "same frame": [b"cam/0" + head]}[topic]
    frames.append(memoryview(payload))
    found, _ = recognise_multipart(frames)
    assert found == ("" if topic == "none" else "cam/0")
    source = reader(topic=found, time_field="t")
    image, stamp = source.image(source.unpack(frames), "front")
    assert stamp == 12_500_000_000 and image.measure() == (64, 48)
    np.testing.assert_allclose(image.rgb(), RGB, atol=2)


@pytest.mark.parametrize("array", [np.arange(6.0).reshape(2, 3), np.arange(3, dtype=">i4"), np.array([True, False])])
def test_an_array_comes_back_as_sent(array):
    frames = [as_json({"dtype": str(array.dtype), "shape": array.shape}), array.tobytes()]
    np.testing.assert_array_equal(reader().unpack(frames)["payload"], array, strict=True)


def test_depth_may_follow_colour():
    depth = np.arange(48 * 64, dtype=np.uint16).reshape(48, 64)
    frames = [b"{}", JPEG, cv2.imencode(".png", depth)[1].tobytes()]
    source = reader({"key": "payload_2", "depth": True})
    np.testing.assert_array_equal(source.image(source.unpack(frames), "front")[0].values(), depth)


def test_cameras_that_share_a_socket_are_kept_apart():
    fields = reader().unpack([as_json({"msg": "wrist"}), JPEG])
    with pytest.raises(AbsentError, match="wrist"):
        reader().image(fields, "front")
    for key in ("wrist", "payload"):
        assert reader({"key": key}).image(fields, "front")[0].measure() == (64, 48)
    assert reader(topic="cam").unpack([b"cam2", b"{}", JPEG]) is None


@pytest.mark.parametrize("frames", [[b"{}"], [b"topic", b"{}"], [b"topic", JPEG], [b"topic", b"12", JPEG]])
def test_other_messages_are_not_multipart(frames):
    assert recognise_multipart(frames) is None


@pytest.mark.parametrize(("header", "told"), [(SHAPE, "do not match"), ({"dtype": "object"}, "plain numbers")])
def test_a_header_that_does_not_fit_its_payload_is_refused(header, told):
    with pytest.raises(MalformedError, match=told):
        reader().unpack([as_json(header), bytes(8)])


VALUES = (
    st.none() | st.integers(-1, 4) | st.sampled_from(["uint8", "f8", "O", "16", 2**70]) | st.lists(st.integers(-1, 4))
)


@given(st.dictionaries(st.sampled_from(["dtype", "shape", "width", "height", "format", "msg"]), VALUES), st.binary())
def test_any_header_gives_fields_or_is_refused(header, payload):
    with suppress(MalformedError):
        assert recognise_multipart([as_json(header), payload])[1].keys() == {*header, "payload"}


@pytest.mark.parametrize("protocol", ["msgpack", "json", "multipart", "jpeg"])
@pytest.mark.parametrize("version", [2, 3, 4, 5])
@pytest.mark.parametrize(("obj", "field"), [({"q": [1.0, 2.0]}, "q"), ([1.0, 2.0], "value")])
def test_a_pickle_is_answered_with_a_line_that_works(protocol, version, obj, field):
    with pytest.raises(MalformedError, match="pickle") as refusal:
        reader(protocol=protocol).unpack([pickle.dumps(obj, version)])
    argument = re.search(r"`socket\.send\((.*)\)`$", str(refusal.value))[1]
    sent = eval(argument, {"msgpack": msgpack, "obj": obj})
    assert reader(protocol="msgpack").unpack([sent])[field] == [1.0, 2.0]


def test_the_line_for_a_pickle_keeps_its_topic_and_arrays():
    remedy = pickle_remedy([b"arm " + pickle.dumps({"q": np.zeros(2)})])
    assert remedy.endswith("`socket.send(b'arm ' + msgpack.packb(obj, default=msgpack_numpy.encode))`")
    assert pickle_remedy([b"{}", JPEG, msgpack.packb({"a": "."})]) is None
