import pytest

from recorder.dataset.quality.rules import spoken_camera


@pytest.mark.parametrize(("name", "spoken"), [("camera_0", "camera 0"), ("cam_left_wrist", "left wrist camera")])
def test_a_number_follows_the_word_camera(name, spoken):
    assert spoken_camera(f"observation.images.{name}") == spoken
