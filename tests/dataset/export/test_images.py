"""`--crop`, `--resize`, `--encoder` and `--to-video` encode only the cameras that they touch."""

import av
import cv2
import numpy as np
import pyarrow as pa
import pytest

from recorder import Dataset, RecorderError, export_dataset
from recorder.media.stills import as_stills
from tests.support import depth, signals
from tests.support.editing import command, edit_json, shared_files, with_stills
from tests.support.faults import edit_tables
from tests.support.frames import assert_sound, converted, numbers
from tests.support.pictures import ORANGE, SIZE, number_on, numbered
from tests.support.reading import read_episodes, read_json
from tests.support.writing import CAMERA, FEATURES, create, write

WRIST = "observation.images.wrist"


def videos(root, key=CAMERA):
    return [path.read_bytes() for path in sorted(root.glob("videos/**/*.mp4")) if key in path.parts]


def declared(root, key=CAMERA):
    return read_json(root / "meta/info.json")["features"][key]


def test_only_the_named_camera_is_encoded(root, version):
    write(root, range(7), range(20, 24), features=FEATURES | {WRIST: FEATURES[CAMERA]}, format=version)
    command("export", root, "--output", out := root.with_name("out"), "--resize", "front=48x32")
    assert numbers(assert_sound(out)) == numbers(root) and videos(out, WRIST) == videos(root, WRIST)
    assert (declared(out)["shape"], declared(out)["info"]["video.width"]) == ([32, 48, 3], 48)
    assert videos(converted(root, "same", resize=SIZE, fps=30, encoder="h264", to_video=True)) == videos(root)


@pytest.mark.parametrize("crop", [(8, 34, 40, 20), (7, 35, 40, 20)])
def test_a_crop_changes_the_picture_and_its_statistics(root, crop):
    write(root, range(4))
    out = converted(root, crop=crop)
    assert np.abs(np.array(read_episodes(out)[0].frames[CAMERA], int) - ORANGE).max() < 6
    assert np.allclose(np.ravel(read_json(out / "meta/stats.json")[CAMERA]["mean"]) * 255, ORANGE, atol=4)


@pytest.mark.slow
def test_calibration_finds_the_same_point(root):
    def dot(_, fields):
        pixels = np.zeros((SIZE[1], SIZE[0], 3), np.uint8)
        pixels[20:28, 40:48] = 255
        return fields | {"image": cv2.imencode(".jpg", pixels)[1].tobytes()}

    rig = signals.rig_of_all_kinds()
    rig.senders["front"].edit = dot
    ray = np.linalg.solve(signals.recorded(root, rig, seconds=0.2).calibration("front").matrix, [43.5, 23.5, 1])
    (root / "meta/intrinsics.json").write_text("{}")
    episode = Dataset(out := converted(root, crop=(11, 4, 64, 48), resize=(32, 36)))[0]
    moments = cv2.moments(np.maximum(episode.frame("front", 0)[..., 1].astype(np.float32) - 20, 0))
    centre = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    assert np.allclose((episode.calibration("front").matrix @ ray)[:2], centre, atol=0.15)
    assert episode.calibration("front").size == (32, 36) and not (out / "meta/intrinsics.json").exists()


@pytest.mark.parametrize(("space", "full"), [(1, False), (1, True), (6, True), (2, False)])
def test_colours_stay_right(root, space, full):
    """The source's samples are computed here, from the standards' formulas."""
    write(root, range(4))
    (red, green, blue), (k_red, k_blue) = ORANGE, (0.2126, 0.0722) if space == 1 else (0.299, 0.114)
    luma = k_red * red + (1 - k_red - k_blue) * green + k_blue * blue
    chroma = np.array([(blue - luma) / (2 - 2 * k_blue), (red - luma) / (2 - 2 * k_red)])
    samples = np.rint([luma, *128 + chroma] if full else [16 + luma * 219 / 255, *128 + chroma * 224 / 255])
    planes = np.repeat(samples.astype(np.uint8), np.array([4, 1, 1]) * SIZE[0] * SIZE[1] // 4).reshape(-1, SIZE[0])
    with av.open(str(next(root.glob("videos/*/*/*"))), "w") as video:
        stream = video.add_stream("libx264", 30, {"qp": "0"})
        context = stream.codec_context
        (context.width, context.height), context.colorspace, context.color_range = SIZE, space, 1 + full
        for _ in range(4):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        video.mux(stream.encode(None))
    picture = read_episodes(converted(root, resize=(48, 32)))[0].frames[CAMERA][0]
    assert np.abs(picture.astype(int) - ORANGE).max() <= 4


def test_depth_keeps_its_distances_exactly(root):
    with create(root, depth.FEATURES) as writer:
        for number in range(4):
            writer.add_frame({depth.KEY: depth.depth_map(number)[..., None], "action": np.float32([number])})
        writer.save_episode()
    out = converted(root, fps=15, crop=(1, 0, 60, 48), resize=(20, 16), encoder="compact")
    assert np.array_equal(depth.read_depth(out), depth.read_depth(root)[::2, 1::3, 2:61:3])
    assert videos(converted(root, "copied", encoder="compact"), depth.KEY) == videos(root, depth.KEY)


@pytest.mark.slow
def test_compact_is_declared_as_lerobot_reads_it(root, tmp_path):
    out = converted(shared_files(root, "libx264"), encoder="compact")
    info = declared(out)["info"]
    assert numbers(out) == numbers(root) and (info["video.codec"], info["video.g"]) == ("av1", 16)
    assert "video.g" not in declared(converted(out, "back", encoder="h264"))["info"]
    write(more := tmp_path / "more", range(50, 54))
    command("merge", out, more, "--encoder", "compact", "--output", both := tmp_path / "both")
    assert videos(assert_sound(both))[:3] == videos(out) and numbers(both)[3] == [50, 51, 52, 53]


def test_a_merge_gives_the_codec_of_the_source_that_is_copied(root, tmp_path):
    write(root, range(4), vcodec="hevc")
    large = FEATURES | {CAMERA: FEATURES[CAMERA] | {"shape": (128, 192, 3)}}
    write(other := tmp_path / "large", range(10, 13), features=large)
    command("merge", other, root, "--resize", "96x64", "--output", out := tmp_path / "out")
    assert numbers(assert_sound(out)) == [[10, 11, 12], [0, 1, 2, 3]] and videos(out)[1:] == videos(root)
    assert declared(out)["info"]["video.codec"] == "hevc"


@pytest.mark.slow
def test_stills_become_video_or_stay_lossless(root, version, tmp_path):
    out = converted(with_stills(root, version), to_video=True)
    assert numbers(out) == [[0, 1, 2], [10, 11, 12, 13]] and CAMERA not in Dataset(out)[0].table().column_names
    cropped = Dataset(converted(root, "cropped", crop=(1, 2, 33, 41)))
    assert not cropped.info.videos and np.array_equal(cropped[1].frame("front", 1), numbered(11)[2:43, 1:34])
    write(other := tmp_path / "video", range(20, 22), format=version)
    command("merge", root, other, "--to-video", "--output", both := tmp_path / "both")
    assert [number_on(episode.frame("front", 1)) for episode in Dataset(assert_sound(both))] == [1, 11, 21]


def test_depth_stills_stay_metric_and_are_never_clipped(root):
    def fill(millimetres):
        png = cv2.imencode(".png", millimetres)[1].tobytes()

        def column(table):
            stills = as_stills(pa.chunked_array([[png] * len(table)]))
            return table.set_column(table.column_names.index(CAMERA), CAMERA, stills)

        edit_tables(root, column)

    with_stills(root, "v3.0")
    features = read_json(root / "meta/info.json")["features"]
    features[CAMERA] |= {"shape": [*depth.SHAPE, 1], "info": {"is_depth_map": True}}
    edit_json(root / "meta/info.json", features=features)
    fill(millimetres := depth.depth_map(0))
    export_dataset(root, out := root.with_name("out"), to_video=True)
    assert (np.abs(depth.read_depth(out, key=CAMERA)[0].round() - millimetres) <= depth.stated_error(millimetres)).all()
    fill(millimetres := depth.depth_map(0, farthest=30_000))
    with pytest.raises(RecorderError, match="would clip"):
        export_dataset(root, root.with_name("clipped"), to_video=True)
    export_dataset(root, small := root.with_name("small"), crop=(0, 0, 63, 48), resize=(21, 16))
    assert np.array_equal(Dataset(small)[0].frame("front", 0)[..., 0], millimetres[1::3, 1:63:3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resize": "wrist=32x32"}, "no camera 'wrist'"),
        ({"resize": "33x32"}, "even sides, such as 34x32"),
        ({"resize": "large"}, "--resize: write 'large' as WIDTHxHEIGHT"),
        ({"resize": ["32x32", "16x16"]}, "given twice"),
        ({"crop": "90,0,8,8"}, "96x64, too small"),
        ({"encoder": "h246"}, "no video encoder 'h246'"),
        ({"encoder": "h264", "encoder_options": {"quality": "high"}}, "no option 'quality'"),
        ({"fps": 0}, "--fps: "),
    ],
)
def test_bad_options_leave_nothing(a, out, options, message):
    with pytest.raises(RecorderError, match=message):
        export_dataset(a, out, **options)
    assert list(out.parent.iterdir()) == [a]
