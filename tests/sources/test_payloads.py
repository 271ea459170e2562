"""Whatever a message holds, reading it gives values or a MalformedError."""

import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from recorder.meta.profile.rig import Part
from recorder.probe.endpoints import ProbedEndpoint
from recorder.probe.recognise import decoder
from recorder.probe.report import report
from recorder.probe.starter_profile import StarterProfile
from recorder.sources.discovery import FoundSource
from recorder.sources.fields import AbsentError, MalformedError, numbers
from recorder.sources.protocols.payloads import MAX_VALUES, unpack_json, unpack_msgpack, unpack_packed
from recorder.sources.windows import samples
from tests.support import sonic, upstream
from tests.support.upstream import numpy_map, packb

KEYS = st.sampled_from(["a", "b", "a.b", "0", "", "t", "images", "timestamps"])
LEAVES = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text(max_size=3)
NUMBER_TYPES = arrays.boolean_dtypes() | arrays.integer_dtypes() | arrays.floating_dtypes()
ARRAYS = arrays.arrays(NUMBER_TYPES, arrays.array_shapes(min_side=0, max_side=3))
SHAPES = st.lists(st.sampled_from([0, 1, 2, -1, 65536, 2**24, 1.0, True, None]), max_size=9)
STEPS = KEYS | st.sampled_from(["1", "9", ":", "0:2", "2:1", "1:", "1,0", "0,9", "-1", "٣", "9" * 5000])


def trees(leaves):
    nested = st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=8
    )
    return st.dictionaries(KEYS, nested)


@given(ARRAYS)
def test_arrays_come_back_as_sent(array):
    np.testing.assert_array_equal(unpack_msgpack(packb({"a": array}))["a"], array, strict=True)


@pytest.mark.parametrize("name", ["a", "ab"])
def test_large_arrays_are_aligned_and_images_are_not_copied(name):
    random = np.random.default_rng(0)
    sent = {name: random.integers(0, 255, (200, 200, 3), np.uint8), "t": 1.5, "depth": np.arange(40_000, dtype="u2")}
    fields = unpack_msgpack(payload := packb(sent))
    np.testing.assert_equal(fields, sent)
    assert np.shares_memory(fields[name], np.frombuffer(payload, np.uint8)) and fields["depth"].flags.aligned


def test_bytes_that_only_look_like_a_large_array_stay_as_sent():
    inner = packb({"a": np.ones(70_000, np.uint8)})
    for sent in ({"wrapped": inner}, {"wrapped": inner[:100], "rest": bytes(70_000)}, {"a": {b"data": inner}}):
        assert unpack_msgpack(packb(sent)) == sent


@pytest.mark.parametrize("spoil", [lambda data: data[:-1], lambda data: data + b"\0", lambda data: b"\x91" + data])
def test_a_spoilt_message_with_a_large_array_is_refused(spoil):
    with pytest.raises(MalformedError):
        unpack_msgpack(spoil(packb({"a": np.ones(70_000, np.uint8)})))


@given(st.dictionaries(st.sampled_from([b"nd", b"type", b"kind", b"shape", b"data"]), LEAVES | SHAPES | ARRAYS))
def test_a_damaged_array_is_refused_or_holds_plain_numbers(damage):
    with suppress(MalformedError):
        value = unpack_msgpack(packb({"a": numpy_map(np.zeros(2, "u1")) | damage}))["a"]
        assert np.asarray(value).dtype.kind in "biuf"


@pytest.mark.parametrize(
    "change", [{b"kind": b"O"}, {b"kind": b"V"}, {b"type": "|O"}, {b"type": "<U2"}, {b"data": b""}]
)
def test_other_arrays_are_refused(change):
    with pytest.raises(MalformedError):
        unpack_msgpack(packb({"a": numpy_map(np.zeros(1)) | change}))


def packed(shape, dtype="f64"):
    return json.dumps({"fields": [{"name": "a", "dtype": dtype, "shape": shape}]}).encode().ljust(1280, b"\0")


@pytest.mark.parametrize("shape", [[65536, 65536, 0], [0, *[65536] * 7]])
def test_an_empty_array_of_a_vast_shape_is_refused(shape):
    with pytest.raises(MalformedError, match="shape is too large"):
        unpack_packed(packed(shape))
    with pytest.raises(MalformedError, match="shape is too large"):
        unpack_msgpack(packb({"a": numpy_map(np.zeros(0)) | {b"shape": shape}}))


@pytest.mark.parametrize(
    "text", [b"[1]", b"\xff", b'{"a":' * 30_000, b'{"a":' + b"9" * 9000 + b"}", b'{"a":[' + b"0," * MAX_VALUES + b"0]}"]
)
def test_bad_json_is_refused(text):
    with pytest.raises(MalformedError):
        numbers(unpack_json(text), "a", 1)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("obs.elbow.pos", [1]),
        ("obs.elbow.vel", [2]),
        ("motors.1:.q", [4, 5]),
        ("motors.2,0.q", [5, 3]),
        ("arms", [0, 1, 2, 3]),
        ("table.:.1:", [1, 2, 4, 5]),
        ("by_id.7", [8]),
    ],
)
def test_paths(path, expected):
    fields = {
        "obs": {"elbow.pos": 1, "elbow": {"vel": 2}},
        "motors": [{"q": np.float32(q)} for q in (3, 4, 5)],
        "arms": [np.arange(2), np.arange(2, 4)],
        "table": np.arange(6).reshape(2, 3),
        "by_id": {7: 8},
    }
    assert numbers(unpack_msgpack(packb(fields)), path, len(expected)) == expected
    with pytest.raises(AbsentError):
        numbers(fields, f"{path}.none", 1)


@pytest.mark.slow
@given(trees(LEAVES | ARRAYS), st.lists(STEPS, min_size=1, max_size=4), st.integers(1, 3))
def test_any_path_gives_numbers_or_is_refused(tree, steps, size):
    for dtype in ("float32", "int64"):
        with suppress(MalformedError):
            assert np.array(numbers(unpack_msgpack(packb(tree)), ".".join(steps), size, dtype), float).shape == (size,)


def probed(messages):
    heard = ProbedEndpoint(FoundSource("ipc://rig"))
    for n, message in enumerate(messages):
        heard.add([message], n / 30)
    assert len(list(report(heard))) > 1
    return heard


@pytest.mark.slow
@given(trees(LEAVES | ARRAYS).map(packb) | trees(LEAVES).map(lambda tree: json.dumps(tree).encode()))
def test_every_field_that_the_probe_offers_can_be_read(message):
    profile = StarterProfile([probed([message] * 4)]).profile() or {}
    for feature in profile.get("features", {}).values():
        for part in feature["parts"].values():
            fields = decoder(profile["sources"][part["source"]]["protocol"]).unpack([message])
            sample = Part(**part)
            if sample.window:
                assert samples(fields, sample.field, sample.sample_shape, feature["dtype"]).shape[1] == sample.width
            else:
                assert len(numbers(fields, sample.field, sample.width, feature["dtype"])) == sample.width


@pytest.mark.parametrize(
    ("protocol", "message"),
    [
        ("jpeg", upstream.bare_jpeg(1, 1.0)[0]),
        ("jpeg", upstream.xr_test_mode(1, 1.0)[0]),
        ("lerobot-camera", upstream.lerobot_image_server(1, 1.0)[1]),
        ("msgpack", packb({"head_camera": np.zeros((16, 16, 3), "u1")})),
        ("sonic-packed", sonic.packed("", 3, {"head_camera": ("u8", np.zeros((16, 16)))})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@given(st.lists(st.tuples(st.integers(0, 700), st.integers(0, 2), st.binary(max_size=2)), max_size=3), st.booleans())
def test_damaged_bytes(protocol, message, edits, cut):
    for at, replaced, new in edits:
        message = message[:at] + new + (b"" if cut else message[at + replaced :])
    probed([message])
    reader = decoder(protocol)
    try:
        picture, _ = reader.image(reader.unpack([message]), reader.ONLY_CAMERA or "head_camera", None)
        size = picture.measure()
    except MalformedError:
        assert edits
        return
    with suppress(ValueError):  # which the builder takes as a missing sample
        assert picture.rgb().shape == (size[1], size[0], 3)


def test_a_tuple_holds_numbers_as_a_list_does():
    fields = {"wrench": (1.5, 2, 3.0), "pairs": [(1, 2), (3, 4)]}
    assert numbers(fields, "wrench", 3) == [1.5, 2, 3] and numbers(fields, "wrench.1:3", 2) == [2, 3]
    assert numbers(fields, "pairs", 4) == [1, 2, 3, 4]
