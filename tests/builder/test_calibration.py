"""Each episode keeps its cameras' intrinsics."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recorder import Dataset, export_dataset
from recorder.builder.rebuild.run import rebuild
from recorder.meta.calibration import Calibration
from recorder.meta.profile.rig import Camera
from recorder.sources.image_transforms import transformed
from recorder.sources.intrinsics import stored_calibration
from tests.support.editing import command
from tests.support.pictures import numbered
from tests.support.scripted import ScriptedRig, Sender, camera, changed
from tests.support.signals import recorded

HEIGHT, WIDTH = numbered(0).shape[:2]
K, D = [50.0, 0, 30, 0, 52, 20, 0, 0, 1], [0.1, -0.02, 0.03, -0.04, 0.001]
INFO = {"width": WIDTH, "height": HEIGHT, "k": K, "d": D, "distortion_model": "plumb_bob"}


def rig_with(info=lambda t: INFO):
    senders = {"front": camera(), "arm": Sender(100), "info": Sender(5, edit=lambda t, fields: fields | info(t))}
    return ScriptedRig(senders, {"cameras.front.calibration.source": "info"})


def projected(point, calibration):
    zero = np.zeros(3)
    return cv2.projectPoints(np.array([point]), zero, zero, calibration.matrix, np.array(calibration.distortion))[
        0
    ].ravel()


@given(
    st.tuples(st.floats(-0.25, 0.25), st.floats(-0.25, 0.25)),
    st.sampled_from([None, (20, 30, 250, 200)]),
    st.sampled_from([0, 90, 180, 270, -90]),
    st.sampled_from([None, (100, 120), (400, 300)]),
)
def test_a_point_projects_to_where_the_stored_image_shows_it(place, crop, rotate, resize):
    sent = Calibration(fx=300, fy=280, cx=150, cy=125, size=(320, 240), distortion=[0.1, -0.02, 0.09, -0.06])
    setting = Camera(source="s", crop=crop, rotate=rotate, resize=resize)
    (u, v), (rows, columns) = projected([*place, 1.0], sent), np.mgrid[:240, :320]
    spot = transformed(np.exp(-((columns - u) ** 2 + (rows - v) ** 2) / 32), setting)
    seen = [np.average(axis, weights=spot) for axis in np.indices(spot.shape)[::-1]]
    stored, (x, y) = stored_calibration(sent, setting, (320, 240)), place
    for _ in range(stored.rotated // 90):
        x, y = -y, x
    assert stored.fits_video and stored.size == spot.shape[::-1]
    assert projected([x, y, 1.0], stored) == pytest.approx(seen, abs=0.05)


def test_a_distortion_that_cannot_be_turned_stays_as_sent():
    sent = Calibration(fx=3, fy=2, cx=1, cy=1, size=(8, 4), model="odd", distortion=[1, 2, 3, 4])
    stored = stored_calibration(sent, Camera(source="s", rotate=90), (8, 4))
    assert stored == sent.model_copy(update={"fits_video": False})


def test_it_stays_with_each_episode_through_export_and_merge(tmp_path):
    for name, fx in (("a", 50.0), ("b", 60.0)):
        rig = rig_with(lambda t, fx=fx: INFO | {"k": [fx, *K[1:]]})
        rig.senders["arm"] = Sender(fx + 1)  # otherwise the two would be copies
        episode = recorded(tmp_path / name, rig, seconds=0.5)
        assert episode.record.problems == [] and episode.calibration("front").distortion == tuple(D)
    export_dataset(tmp_path / "a", tmp_path / "older", format="v2.1")
    command("merge", tmp_path / "older", tmp_path / "b", "--output", tmp_path / "both")
    found = [episode.calibration("front").matrix.ravel().tolist() for episode in Dataset(tmp_path / "both")]
    assert found == [K, [60, *K[1:]]]


def test_a_rebuild_finds_one_that_was_sent_and_follows_a_new_size(root):
    intrinsics = {"fx": 50, "fy": 52, "ppx": 30, "ppy": 20}
    rig = rig_with()
    rig.senders["front"] = camera(edit=lambda t, fields: fields | {"intrinsics": intrinsics})
    rig.changes = {}
    assert recorded(root, rig, seconds=0.5).calibration("front") is None
    for number, setting in enumerate([{"source": "info"}, {"field": "intrinsics"}]):
        changes = {"cameras.front.calibration": setting, "cameras.front.resize": [WIDTH // 2, HEIGHT // 2]}
        rebuild(Dataset(root), changed(rig.profile, changes), output := root.parent / f"again{number}")
        stored = Dataset(output)[0].calibration("front")
        assert (stored.fx, stored.fy, stored.cx, stored.cy, stored.fits_video) == (25, 26, 14.75, 9.75, True)


@pytest.mark.parametrize(
    ("info", "problem", "is_warned", "fits"),
    [
        (lambda t: INFO | {"k": [0] * 9}, "front has no calibration: the message has a matrix of zeros", True, None),
        (lambda t: {"k": "text"}, "front has no calibration: 'k' does not hold numbers", True, None),
        (
            lambda t: INFO | {"k": [-1, *K[1:]]},
            "front has no calibration: the message has an impossible fx",
            True,
            None,
        ),
        (lambda t: INFO | {"width": 1280}, f"front is calibrated for 1280x{HEIGHT}, but sends {WIDTH}x", True, False),
        (lambda t: INFO | {"d": [t > 3.5]}, "the calibration of front changed during the take", False, True),
    ],
)
def test_one_that_cannot_be_used_is_named_before_the_take_and_with_it(root, info, problem, is_warned, fits):
    rig = rig_with(info)
    warnings = [message[: len(problem)] for _, _, message in rig.listen(1).signals.warnings()]
    assert warnings == [problem] * is_warned
    episode = recorded(root, rig)
    assert [found[: len(problem)] for found in episode.record.problems] == [problem]
    assert getattr(episode.calibration("front"), "fits_video", None) is fits
