"""Reads a camera's intrinsics from a message, and takes them through the camera's crop, rotation and resizing."""

from __future__ import annotations

from typing import Any

from pydantic import ValidationError

from recorder.meta.calibration import Calibration
from recorder.meta.format.schema import even
from recorder.meta.profile.rig import Camera
from recorder.sources.fields import AbsentError, Fields, MalformedError, find, flat_numbers

_MATRIX = ("k", "K", "camera_matrix", "matrix")
_DISTORTION = ("d", "D", "distortion", "coeffs", "dist_coeffs", "distortion_coefficients")
_MOST_COEFFICIENTS = 14
_RADIAL_MODELS = ("equidistant", "fisheye", "kannala", "ftheta")
_TANGENTIAL_MODELS = ("plumb_bob", "rational_polynomial", "brown_conrady", "radtan", "opencv")  # k1, k2, p1, p2...


def given_calibration(camera: Camera, fields: Fields, sent: tuple[int, int]) -> Calibration:
    """The numbers in the profile, or else in the message. `sent` is their image's size, unless they name one."""
    setting = camera.calibration
    assert setting
    found = find(fields, setting.field) if setting.field else fields
    found = found if setting.is_sent else setting.model_dump(exclude_none=True)
    entries = found if isinstance(found, dict) else {"matrix": found}
    where = setting.field or "the message"

    def numbers_in(*names: str, at_most: int = 1) -> list[Any]:
        name = next((name for name in names if name in entries), None)
        value = [] if name is None else entries[name]
        value = value.get("data") if isinstance(value, dict) else value  # as in a ROS calibration file
        return [float(number) for number in flat_numbers(value, f"{name}", at_most)]

    matrix = numbers_in(*_MATRIX, at_most=9)
    pinhole = [*numbers_in("fx"), *numbers_in("fy"), *numbers_in("cx", "ppx"), *numbers_in("cy", "ppy")]
    if len(matrix) == 9:
        if not matrix[0]:
            raise MalformedError(f"{where} has a matrix of zeros, so the camera is not calibrated")
        if any(matrix[n] for n in (1, 3, 6, 7)):
            raise MalformedError(f"{where} has a matrix that is not [fx, 0, cx, 0, fy, cy, 0, 0, 1]")
        pinhole = [matrix[n] for n in (0, 4, 2, 5)]
    if len(pinhole) != 4:
        raise AbsentError(f"{where} has neither a 3x3 matrix `k` nor `fx`, `fy`, `cx` and `cy`")
    size = numbers_in("size", at_most=2) or numbers_in("width", "image_width") + numbers_in("height", "image_height")
    model = entries.get("distortion_model", entries.get("model"))
    values: dict[str, Any] = dict(zip(("fx", "fy", "cx", "cy"), pinhole, strict=True))
    values["size"] = size if any(size) else sent
    values["model"] = model[:100] if isinstance(model, str) and model else None
    values["distortion"] = numbers_in(*_DISTORTION, at_most=_MOST_COEFFICIENTS)
    try:
        return Calibration.model_validate(values)
    except ValidationError as error:
        raise MalformedError(f"{where} has an impossible {error.errors()[0]['loc'][0]}") from None


def stored_calibration(given: Calibration, camera: Camera, sent: tuple[int, int]) -> Calibration:
    """For the stored video. If that cannot be worked out, it keeps its numbers and says so."""
    turns, distortion = camera.rotate // 90 % 4, list(given.distortion)
    model = (given.model or "opencv").lower()
    is_radial = not any(distortion) or any(name in model for name in _RADIAL_MODELS)
    is_tangential = any(name in model for name in _TANGENTIAL_MODELS) and not any(distortion[8:])
    if given.size != sent or (turns and not is_radial and not is_tangential):
        return given.model_copy(update={"fits_video": False})
    part = given.cropped(*camera.crop or (0, 0, *sent))
    fx, fy, cx, cy, (width, height) = part.fx, part.fy, part.cx, part.cy, part.size
    for _ in range(turns):
        fx, fy, cx, cy, width, height = fy, fx, height - 1 - cy, cx, height, width
        if not is_radial and len(distortion) > 2:
            p1, p2 = [*distortion, 0.0][2:4]
            distortion[2:4] = p2, -p1
    size = camera.stored_size(sent)
    changes = {"fx": fx, "fy": fy, "cx": cx, "cy": cy, "size": (width, height), "distortion": tuple(distortion)}
    turned = given.model_copy(update=changes | {"rotated": 90 * turns})
    return turned.resized(size).model_copy(update={"size": even(size)})


def size_mismatch(given: Calibration, sent: tuple[int, int]) -> str | None:
    """A phrase that can follow the camera's name."""
    if given.size == sent:
        return None
    return "is calibrated for {}x{}, but sends {}x{}".format(*given.size, *sent)
