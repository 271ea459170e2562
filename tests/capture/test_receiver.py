"""Messages in, checked samples out: the protocols, their limits, and fuzzing of both."""

import base64
import struct
import time

import cv2
import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recorder.capture.streams.receiver import Receiver
from recorder.meta.profile.profile import Profile
from recorder.sources.images import Jpeg
from recorder.sources.protocols.payloads import MAX_MESSAGE_BYTES
from recorder.sources.reader import SourceReader
from tests.support.pictures import has_true_colours, jpeg, number_on, numbered

SECOND = 10**9
NOW = 1_800_000_000 * SECOND
PICTURE = jpeg(numbered(5))
STATE = {"t": 12.5, "n": 1, "q": [1, 2.5], "hand": {"fingers": [{"q": 7}]}}


def profile(camera=None, arm=None):
    state = {"endpoint": "tcp://robot:2", "protocol": "msgpack", "topic": "state", "time_field": "t"}
    return Profile.model_validate(
        {
            "name": "rig",
            "fps": 30,
            "sources": {
                "cams": {"endpoint": "tcp://robot:1", "protocol": "gr00t-camera"},
                "arm": state | {"counter_field": "n"} | (arm or {}),
            },
            "cameras": {"front": {"source": "cams"} | (camera or {})},
            "features": {
                "observation.state": {"parts": {"q": {"source": "arm", "field": "q", "size": 2}}},
                "finger": {"dtype": "int32", "parts": {"q": {"source": "arm", "field": "hand.fingers.0.q", "size": 1}}},
            },
        }
    )


def receiver(**changes):
    troubles = []
    return Receiver(profile(**changes), troubles.append), troubles


def state(**changes):
    return [b"state" + msgpack.packb(STATE | changes)]


def pictures(picture=PICTURE, stamp=12.5):
    return [msgpack.packb({"timestamps": {"front": stamp}, "images": {"front": picture}})]


def decoded(frames, **camera):
    reader = SourceReader(profile(camera), "cams")
    return reader.image(reader.unpack(frames), "front")[0].rgb()


@pytest.mark.parametrize("frames", [state(), [b"state", msgpack.packb(STATE)], state(q=[[1], [2.5]])])
def test_values_come_through_as_sent(frames):
    reader = SourceReader(profile(), "arm")
    assert reader.parts(reader.unpack(frames)) == {("observation.state", "q"): [1, 2.5], ("finger", "q"): [7]}


@pytest.mark.parametrize("frames", [[b"state_debug" + msgpack.packb({})], [b"state2", b"junk"]])
def test_a_longer_topic_is_someone_elses_and_no_fault(frames):
    rig, troubles = receiver()
    assert rig.receive("arm", frames, NOW) is None and not troubles


@pytest.mark.parametrize(
    ("as_text", "swapped", "colors"),
    [(False, False, None), (True, True, None), (True, False, "normal"), (False, True, "swapped")],
)
def test_colours_follow_the_protocol_unless_the_profile_says(as_text, swapped, colors):
    data = jpeg(numbered(5), swapped)
    rgb = decoded(pictures(base64.b64encode(data).decode() if as_text else data), colors=colors)
    assert has_true_colours(rgb) and number_on(rgb) == 5


def test_a_driver_that_is_its_own_server_nests_the_maps():
    assert number_on(decoded([msgpack.packb({"head": msgpack.unpackb(pictures()[0])})])) == 5


def test_padding_from_a_usb_camera_is_no_damage():
    assert number_on(Jpeg(PICTURE[:-2] + bytes(20) + PICTURE[-2:] + bytes(100), False).rgb()) == 5


def huge_jpeg():
    at = PICTURE.index(b"\xff\xc0") + 5
    return PICTURE[:at] + struct.pack(">HH", 60000, 60000) + PICTURE[at + 4 :]


BAD = {
    "empty": ("arm", [b"state"], "not valid msgpack"),
    "truncated": ("arm", [state()[0][:-3]], "not valid msgpack"),
    "not a map": ("arm", [b"state\x92\x01\x02"], "not a msgpack map"),
    "deep": ("arm", [b"state" + b"\x91" * 100_000 + b"\x01"], "deep"),
    "many values": ("arm", state(extra=[[[]] * 1000] * 1000), "over 65536 values"),
    "oversized": ("arm", [b"state", bytes(MAX_MESSAGE_BYTES)], "over 64 MiB"),
    "longer vector": ("arm", state(q=[1, 2, 3]), "has 3 values, and the profile says 2"),
    "text": ("arm", state(q=["1", "2"]), "does not hold numbers"),
    "fraction": ("arm", state(hand={"fingers": [{"q": 0.5}]}), "not int32"),
    "missing": ("arm", state(hand={"finger": 1}), "Did you mean 'finger'?"),
    "half a pair": ("arm", state(t={"sec": 5}), "neither a number nor a pair"),
    "NaN stamp": ("arm", state(t=float("nan")), "neither a number nor a pair"),
    "list as a stamp": ("arm", state(t=[5, 100]), "neither a number nor a pair"),
    "no maps": ("cams", [msgpack.packb({"images": 7})], "no `images`"),
    "not a JPEG": ("cams", pictures(cv2.imencode(".bmp", numbered(1))[1].tobytes()), "not a JPEG"),
    "cut JPEG": ("cams", pictures(PICTURE[:-30]), "cut short"),
    "other size": ("cams", pictures(jpeg(numbered(1, (48, 32)))), "48x32, not 96x64"),
    "huge JPEG": ("cams", pictures(huge_jpeg()), "limit is 8192"),
    "bad base64": ("cams", pictures("é"), "not valid base64"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_message_is_counted_and_skipped(name):
    source, frames, why = BAD[name]
    rig, troubles = receiver()
    good = state() if source == "arm" else pictures()
    assert rig.receive(source, good, NOW).samples
    kept = rig.receive(source, frames, NOW + 1)
    assert kept is None if name == "oversized" else (kept.samples, kept.frames) == ({}, frames)
    assert [trouble.kind for trouble in troubles] == ["rejected"] and why in troubles[0].message
    assert rig.receive(source, good if source == "arm" else pictures(stamp=12.51), NOW + 2).samples


def test_a_camera_missing_from_a_message_is_no_fault_but_explains_a_wait():
    rig, troubles = receiver(camera={"key": "frnt"})
    assert not rig.receive("cams", pictures(), NOW).samples and not troubles
    assert "Did you mean 'front'?" in rig.health["front"].problem


def test_lost_messages_are_counted_exactly_and_a_restart_is_not_a_loss():
    rig, troubles = receiver()
    for step, counter in enumerate([10, 11, 15, 16, 18, 0, 1]):
        rig.receive("arm", state(n=counter, t=12.5 + step / 100), NOW + step * SECOND // 100)
    assert [(trouble.kind, trouble.amount) for trouble in troubles] == [("lost", 3), ("lost", 1), ("restarted", 1)]


def test_a_slow_camera_that_is_sent_again_with_faster_ones_keeps_its_own_period():
    rig, _ = receiver()
    messages = [pictures(jpeg(numbered(min(n // 3, 5))), NOW / SECOND + min(n // 3, 5) / 10) for n in range(90)]
    wires = [rig.receive("cams", message, NOW + n * SECOND // 30) for n, message in enumerate(messages)]
    assert sum(bool(wire.samples) for wire in wires) == 6
    assert rig.health["front"].period_ns() == pytest.approx(SECOND / 10, abs=999)
    assert rig.health["front"].state(NOW + 3 * SECOND) == "frozen"


@pytest.mark.parametrize(("detect", "state_then"), [(True, "frozen"), (False, "ok")])
def test_identical_pictures_are_a_frozen_camera_unless_that_is_switched_off(detect, state_then):
    rig, _ = receiver(camera={"detect_freeze": detect})
    for k in range(40):
        rig.receive("cams", pictures(stamp=1 + k / 30), now := NOW + k * SECOND // 30)
    assert rig.health["front"].state(now) == state_then
    assert rig.health["front"].state(now + 2 * SECOND) == "silent"


def test_a_slow_stream_has_three_of_its_periods_before_an_outage():
    rig, _ = receiver()
    for k in range(3):
        rig.receive("arm", state(t=1 + k, n=k), now := NOW + k * SECOND)
    assert [rig.health["arm"].state(now + round(s * SECOND)) for s in (2.9, 3.1)] == ["ok", "silent"]


LEAVES = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text(max_size=8) | st.binary()
KEYS = st.sampled_from(["t", "n", "q", "hand", "fingers", "images", "timestamps", "front", 0])
VALUES = st.recursive(
    LEAVES | st.just(PICTURE), lambda v: st.lists(v, max_size=3) | st.dictionaries(KEYS, v), max_leaves=8
)


def survives(source, frames):
    """Whatever capture accepts, the builder can turn into a row."""
    rig, _ = receiver()
    if (wire := rig.receive(source, frames, time.time_ns())) and wire.samples:
        reader = SourceReader(profile(), source)
        fields = reader.unpack(frames)
        assert all(0 < wire.time_ns(stream) < 2**63 for stream in wire.samples)
        assert all(abs(number) < 2**63 for dated in wire.samples.values() for number in dated)
        for (key, _), values in reader.parts(fields).items():
            assert np.asarray(values, "int32" if key == "finger" else "float64").shape == (len(values),)
        for camera in reader.cameras:
            picture = reader.image(fields, camera)[0]
            try:
                assert picture.rgb().shape == (*picture.measure()[::-1], 3)
            except ValueError as error:
                assert str(error)


@pytest.mark.slow
@settings(max_examples=200)
@given(st.sampled_from(["arm", "cams"]), st.dictionaries(KEYS, VALUES, max_size=3))
def test_fuzzed_values(source, changes):
    topic, message = (b"state", STATE) if source == "arm" else (b"", msgpack.unpackb(pictures()[0]))
    survives(source, [topic + msgpack.packb(message | changes)])


@pytest.mark.slow
@settings(max_examples=400)
@given(st.sampled_from(["arm", "cams"]), st.lists(st.tuples(st.integers(0, 999), st.integers(0, 255)), max_size=4))
def test_fuzzed_bytes(source, edits):
    data = bytearray((state() if source == "arm" else pictures())[0])
    for position, byte in edits:
        data[position % len(data)] = byte
    survives(source, [bytes(data)])
