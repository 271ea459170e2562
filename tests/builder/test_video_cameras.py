"""Cameras that send H.264 or HEVC, through the real receiver and builder. Every row is judged by its pixels."""

import base64
import random
from contextlib import suppress
from dataclasses import replace

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recorder import Dataset
from recorder.builder.rebuild.run import rebuild
from recorder.dataset.check.run import check
from recorder.errors import InputError
from recorder.journal.archive.reader import ArchiveReader
from recorder.journal.reports import Notice
from recorder.media.bitstream.units import joined, split
from recorder.media.cut import Cutter
from recorder.media.decode import VideoFile
from recorder.sources.fields import MalformedError
from recorder.sources.video import VideoStream
from tests.support.pictures import has_true_colours, number_on
from tests.support.scripted import EPOCH, ScriptedRig, Sender, changed, ns, shown, skew_ms
from tests.support.video import SIZE, Video, is_parameter_set, untouched, without_sets

H264, HEVC = Video(), Video("hevc")
BOTH = pytest.mark.parametrize("video", [H264, HEVC], ids=["h264", "hevc"])
ROWS = list(range(91, 151))  # a take starts just after the keyframe 90
B_FRAMES = "bframes=3:b-adapt=0"
KEY = "observation.images.front"


def rig_of(camera, changes=None):
    return ScriptedRig({"front": camera, "arm": Sender(120)}, changes or {})


def recorded(root, camera, changes=None):
    """The episode, and what the builder said of it."""
    rig = rig_of(camera, changes)
    assert rig.record(root, post_roll_s=0.2).reason is None
    return Dataset(root)[-1], [report.message for report in rig.reports if isinstance(report, Notice)]


def assert_true_to(video, episode, exact=()):
    """In order, and then by seeking. `exact` says which rows must be the camera's own to the last bit."""
    frames, rows = list(episode.frames("front")), list(range(len(episode)))
    for row, frame in enumerate(frames):
        error = np.abs(frame.astype(int) - video.pictures[number_on(frame)])
        assert error.mean() < 3 and error[-12:].mean() < 5, row
        assert not (exact and exact[row] and error.any()), row
    random.Random(0).shuffle(rows)
    assert all(np.array_equal(episode.frame("front", row), frames[row]) for row in rows)


def has_raw_video(episode):
    messages = ArchiveReader(episode.raw).messages(["front_source"])
    return any(msgpack.unpackb(message.frames[0])["image"] for message in messages)


def stale_rows(episode):
    return [ROWS[row] for row in np.flatnonzero(episode["capture.front.stale"])]


@pytest.mark.slow
@pytest.mark.parametrize(
    "video",
    [
        H264,
        HEVC,
        Video(params="cabac=0:8x8dct=0:slices=3:aud=1:ref=1"),
        Video(params="cqm=jvt:nal-hrd=vbr:vbv-maxrate=900:vbv-bufsize=900:sar=7/5:overscan=show"),
        Video(colours=(1, 1)),
        Video("hevc", params="open-gop=0:aud=1:scaling-list=default:ctu=16:ref=4", colours=(1, 1)),
    ],
    ids=str,
)
def test_packets_are_stored_from_the_first_keyframe_on(root, video):
    episode, said = recorded(root, video.camera())
    own = untouched(episode, video, ROWS)
    assert shown(episode) == ROWS and own == [number >= 105 for number in ROWS] and not said
    assert max(map(abs, skew_ms(episode))) < 1 and not stale_rows(episode)
    assert_true_to(video, episode, own)
    assert episode.dataset.features[KEY].video_info["video.codec"] == video.codec
    assert check(root, deep=True).sound and KEY in episode.record.measures.cameras
    assert not has_raw_video(episode)


@BOTH
@pytest.mark.parametrize("hz", [29.3, 30.7])
def test_a_repeat_or_a_skip_costs_only_the_frames_up_to_the_next_keyframe(root, video, hz):
    episode, _ = recorded(root, video.camera(hz))
    numbers = shown(episode)
    own, steps = untouched(episode, video, numbers), np.diff(numbers)
    [slip] = np.flatnonzero(steps != 1) + 1
    mended = next(row for row in range(slip, 60) if numbers[row] % 15 == 0 and steps[row - 1])
    assert own[slip - 1] and not any(own[slip:mended]) and all(own[mended:])
    assert max(map(abs, skew_ms(episode, hz=hz))) < 34
    assert_true_to(video, episode, own)


@BOTH
@pytest.mark.parametrize("changes", [{}, {"time_field": None}, {"time_field": None, "counter_field": "n"}], ids=str)
@pytest.mark.parametrize(
    ("lost", "stale"),
    [([110], range(110, 120)), ([120], range(120, 135)), (range(112, 127), range(112, 135)), ([85], ())],
    ids=["a frame", "a keyframe", "from one keyframe to the next", "before the take"],
)
def test_a_loss_makes_rows_stale_until_the_next_keyframe(root, video, changes, lost, stale):
    changes = {f"sources.front_source.{name}": value for name, value in changes.items()}
    episode, _ = recorded(root, video.camera(lost=lost), changes)
    assert stale_rows(episode) == list(stale)
    assert shown(episode) == [stale[0] - 1 if number in stale else number for number in ROWS]
    assert_true_to(video, episode)


@BOTH
def test_a_frame_that_the_camera_skipped_before_encoding_is_no_loss(root, video):
    episode, _ = recorded(root, video.camera(stamp=lambda t: EPOCH + t + (t > 3.65) / 30, delay=lambda t: 0.04))
    assert stale_rows(episode) == [110]
    assert_true_to(video, episode)


@BOTH
def test_a_frame_that_the_journal_lacks_is_a_loss(root, video):
    rig = rig_of(video.camera())
    listen = rig.listen

    def with_a_hole(seconds):
        receiver = listen(seconds)
        receiver.heard = [each for each in receiver.heard if not (each and each.received_ns == ns(110 / 30 + 0.002))]
        return receiver

    rig.listen = with_a_hole
    rig.record(root)
    episode = Dataset(root)[0]
    assert stale_rows(episode) == list(range(110, 120))
    assert_true_to(video, episode)


STREAMS = [H264, HEVC, Video(params=B_FRAMES), Video(params=f"{B_FRAMES}:open-gop=1"), Video("hevc", params=B_FRAMES)]


@pytest.mark.slow
@settings(max_examples=100)
@given(st.sampled_from(STREAMS), st.integers(0, 40), st.lists(st.tuples(st.integers(20, 90), st.integers(1, 34))))
def test_whatever_is_lost_each_frame_is_exact_and_has_its_stamp(video, first, losses):
    lost = {place for start, count in losses[:3] for place in range(first + start, first + start + count)}
    stream, numbers = VideoStream(), []
    for place, (number, data) in enumerate(video.packets[first : first + 160], first):
        if place not in lost and (due := stream.add(data, 1000 + number, None, ns(place / 30))):
            numbers.append(due[1] - 1000)
            assert np.array_equal(due[0].rgb(), video.pictures[numbers[-1]])
    assert numbers == sorted(set(numbers)) and numbers[-1] > first + 150


@given(
    st.sampled_from([H264, HEVC]), st.lists(st.tuples(st.integers(0, 3), st.integers(0, 120), st.binary(max_size=3)))
)
def test_damaged_headers_are_refused_and_later_keyframes_mend_all(video, edits):
    packets, stream = [data for _, data in video.packets[15:48]], VideoStream()
    for place, at, new in edits:
        packets[place] = packets[place][:at] + new + packets[place][at + 1 :]
    for place, data in enumerate(packets):
        with suppress(MalformedError):
            due = stream.add(data, None, None, ns(place / 30))
    assert np.array_equal(due[0].rgb(), video.pictures[47])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("camera", "changes", "why"),
    [
        (Video(params=B_FRAMES), {}, "B-frames"),
        (Video(params=f"{B_FRAMES}:open-gop=1"), {}, "B-frames"),
        (Video("hevc", params=B_FRAMES), {}, "B-frames"),
        (Video(interval=250), {}, "over a second apart"),
        (Video("hevc", pix_fmt="yuv420p10le"), {}, "8-bit"),
        (Video(pix_fmt="yuv422p"), {}, "4:2:0"),
        (Video(colours=(5, 2)), {}, "full range"),
        (Video("hevc", colours=(1, 2), params="scaling-list=default"), {}, "full range"),
        (Video(colours=(1, 1)), {"encoder": "h264"}, "encoder"),
        (HEVC, {"encoder": "h264"}, "encoder"),
    ],
    ids=str,
)
def test_other_streams_are_encoded_again_and_it_says_why(root, camera, changes, why):
    episode, [said] = recorded(root, camera.camera(), changes)
    numbers = shown(episode)
    assert why in said and numbers == list(range(numbers[0], numbers[0] + len(numbers))) and not stale_rows(episode)
    assert max(map(abs, skew_ms(episode))) < 1 and not any(untouched(episode, camera, numbers))
    assert episode.dataset.features[KEY].video_info["video.codec"] == "h264"
    assert_true_to(camera, episode)


def test_a_faster_camera_is_encoded_again(root):
    video = Video(frames=330)
    episode, [said] = recorded(root, video.camera(60))
    assert "30 fps" in said and set(np.diff(shown(episode))) == {2}
    assert_true_to(video, episode)


@pytest.mark.slow
def test_images_are_cropped_turned_and_swapped(root):
    changes = {"cameras.front.crop": [0, 0, 100, 64], "cameras.front.rotate": 180, "cameras.front.colors": "swapped"}
    episode, [said] = recorded(root, HEVC.camera(), changes)
    upright = [frame[::-1, ::-1, ::-1] for frame in episode.frames("front")]
    assert "changes its images" in said and list(map(number_on, upright)) == ROWS
    assert all(map(has_true_colours, upright)) and upright[0].shape == (64, 100, 3)


@pytest.mark.slow
@pytest.mark.parametrize(("first", "second"), [(H264, HEVC), (HEVC, H264)], ids=["h264", "hevc"])
def test_an_existing_dataset_keeps_its_codec(root, first, second):
    recorded(root, first.camera())
    episode, [said] = recorded(root, second.camera())
    assert f"the dataset's video is {first.codec}" in said and shown(episode) == ROWS and check(root, deep=True).sound


@BOTH
@pytest.mark.parametrize("raw", ["signals", "none"])
@pytest.mark.parametrize("alone", [True, False])
def test_parameter_sets_may_be_sent_only_once(root, video, raw, alone):
    def change(place, data):
        if alone and not place:
            return joined([unit for unit in split(data) if is_parameter_set(unit, video.codec)])
        return without_sets(data, video.codec) if place else data

    episode, _ = recorded(root, video.camera(change=change), {"raw": raw})
    own = untouched(episode, video, ROWS)
    assert shown(episode) == ROWS and sum(own) == 46
    assert_true_to(video, episode, own)


@BOTH
def test_parameter_sets_may_change(root, video):
    other = replace(video, params="ref=4:weightp=0:cabac=0" if video is H264 else "ctu=16:sao=0")
    episode, _ = recorded(root, video.camera(change=lambda n, data: data if n < 120 else other.packets[n][1]))
    assert shown(episode) == ROWS and all(untouched(episode, other, ROWS)[29:])
    assert_true_to(video, episode)


@pytest.mark.parametrize(
    ("change", "told"),
    [
        (lambda place, data: without_sets(data, "h264"), "parameter sets"),
        (lambda place, data: data + H264.packets[place + 1][1], "several video frames"),
        (lambda place, data: joined(split(Video(params="slices=2").packets[place][1])[-1:]), "parameter sets"),
    ],
)
def test_a_stream_that_cannot_be_read_is_named(change, told):
    health = rig_of(H264.camera(change=change)).listen(2).health["front"]
    assert told in health.problem and health.first_heard_ns is None


def test_base64_text_is_video_too(root):
    episode, _ = recorded(root, H264.camera(change=lambda _, data: base64.b64encode(data).decode()))
    assert sum(untouched(episode, H264, ROWS)) == 46 and not has_raw_video(episode)


@BOTH
def test_a_frozen_camera_is_an_outage_and_the_latest_frame_can_be_shown(video, monkeypatch):
    receiver = rig_of(video.camera()).listen(4.21)
    assert receiver.health["front"].state(ns(4.21)) == "ok" and receiver.sizes == {"front": SIZE}
    assert np.array_equal(receiver.images["front"].rgb(), video.pictures[125])
    still = video.pictures[0]
    monkeypatch.setattr("tests.support.video.picture", lambda _: still)
    frozen = replace(video, params="qp=24", frames=130)
    assert rig_of(frozen.camera()).listen(4.21).health["front"].state(ns(4.21)) == "frozen"


@pytest.mark.slow
@BOTH
@pytest.mark.parametrize("raw", ["signals", "all"])
def test_a_take_is_rebuilt(root, tmp_path, video, raw):
    rig = rig_of(video.camera(lost=[130]), {"raw": raw})
    rig.record(root)
    changes = [{}, {"cameras.front.latency_s": 0.1}, {"fps": 15}, {"cameras.front.resize": [96, 64]}]
    for number, change in enumerate(changes):
        rebuild(Dataset(root), changed(rig.profile, change), tmp_path / str(number))
        episode = Dataset(tmp_path / str(number))[0]
        assert shown(episode) == shown(Dataset(root)[0])[:: 2 if "fps" in change else 1]
        assert number > 1 or untouched(episode, video, shown(episode))[14:39] == [True] * 25


def test_video_that_no_camera_recorded_can_be_rebuilt_from_raw(root, tmp_path):
    video = Video(params=B_FRAMES)
    camera, plain = video.camera(), video.camera().edit
    camera.edit = lambda t, fields: (sent := plain(t, fields)) | {"side": sent["image"], "u": sent["t"]}
    rig = rig_of(camera, {"raw": "all"})
    rig.record(root)
    side = {"cameras.side": {"source": "front_source", "key": "side"}}
    rebuild(Dataset(root), changed(rig.profile, side), tmp_path / "side")
    episode = Dataset(tmp_path / "side")[0]
    assert shown(episode, "side") == shown(episode)
    with pytest.raises(InputError, match="B-frames"):
        rebuild(Dataset(root), changed(rig.profile, {"sources.front_source.time_field": "u"}), tmp_path / "no")


@BOTH
@pytest.mark.parametrize(("first", "frames"), [(3, 50), (12, 47), (27, 33)])
def test_a_clip_is_cut_exactly(root, tmp_path, video, first, frames):
    episode, _ = recorded(root, video.camera(30.7))
    Cutter().cut(episode.dataset.file(episode.entry.videos[KEY].path), tmp_path / "cut", first / 30, frames, 30)
    cut = VideoFile(tmp_path / "cut", 30)
    for row in reversed(range(frames)):
        assert np.array_equal(cut.pixels(cut.frame_at(row / 30)), episode.frame("front", first + row))
