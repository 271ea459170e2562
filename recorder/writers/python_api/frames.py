"""Checks the features and frames that a program hands to the Python writer."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from recorder.errors import InputError, suggest
from recorder.media.encode import Pixels
from recorder.meta.format.arrays import Array, as_array, check_numbers
from recorder.meta.format.depth import DEFAULT_SCALE
from recorder.meta.format.schema import CAPTURE_PREFIX, MAX_IMAGE_SIDE, STANDARD, Feature, check_feature_name, check_key
from recorder.meta.text_checks import as_json, check_text
from recorder.meta.user_input import explained

MAX_VALUES = 4096  # per feature and frame; each value has a quantile sketch, which every commit rewrites


def check_features(features: Mapping[str, Mapping[str, Any]]) -> dict[str, Feature]:
    """Checks LeRobot-style `features`. Drops the standard columns, so that a dataset's own list can be passed."""
    if not isinstance(features, Mapping):
        raise InputError("features must be a dict that gives each feature's name its dtype, shape and names.")
    checked = {}
    for key, declared in features.items():
        if key in STANDARD:
            continue
        with explained(f"feature {key!r}"):
            feature = Feature.model_validate(as_json(declared, f"feature {key!r}"))
        try:
            checked[key] = _check_feature(check_text(key, "its name"), feature)
        except ValueError as error:
            raise InputError(f"feature {key!r}: {error}") from None
    return checked


def _check_feature(key: str, feature: Feature) -> Feature:
    if feature.is_camera:
        check_key(key)
        if len(feature.shape) != 3 or sorted(feature.shape) != sorted((*feature.size, 1 if feature.is_depth else 3)):
            raise ValueError(
                f"an image's shape is (height, width, 3), not {feature.shape}. "
                "Depth is (height, width, 1), with 'info': {'is_depth_map': True}."
            )
        if not all(0 < side <= MAX_IMAGE_SIDE for side in feature.size):
            raise ValueError(f"an image's sides are 1 to {MAX_IMAGE_SIDE} pixels, not {feature.shape}.")
        info = DEFAULT_SCALE.info() | feature.video_info if feature.is_depth else feature.info
        return feature.model_copy(update={"dtype": "video", "info": info})
    (check_key if key.startswith(CAPTURE_PREFIX) else check_feature_name)(key)
    if not feature.is_numeric and feature.dtype != "string":
        raise ValueError(f"dtype {feature.dtype!r} is not video, string, bool or a NumPy number type such as float32.")
    if not 1 <= len(feature.shape) <= 5 or 0 in feature.shape or (feature.dtype == "string" and feature.shape != (1,)):
        raise ValueError(f"shape {feature.shape} cannot be stored. A single value has shape (1,).")
    if prod(feature.shape) > MAX_VALUES:
        raise ValueError(f"shape {feature.shape} has over {MAX_VALUES} values. Use fewer values, or store it as video.")
    return feature


def check_frame(frame: Mapping[str, Any], features: Mapping[str, Feature]) -> dict[str, Any]:
    """Checks a frame, and returns it as a row for `EpisodeBuffer.add`."""
    if not isinstance(frame, Mapping):
        raise InputError(f"A frame is a dict of its features, not {type(frame).__name__}.")
    for key in frame:
        if key not in features and key not in ("task", "timestamp"):
            advice = "The writer fills it in; leave it out." if key in STANDARD else suggest(key, features)
            raise InputError(f"The frame has {key!r}, which is not one of its features. {advice}")
    row: dict[str, Any] = {}
    for key, feature in features.items():
        if key not in frame:
            if key.startswith(CAPTURE_PREFIX):
                continue
            raise InputError(f"The frame lacks the feature {key!r}. Give every feature in every frame.")
        if feature.dtype == "string":
            row[key] = check_text(frame[key], f"Feature {key!r}")
        elif feature.is_depth:
            row[key] = _depth(as_array(frame[key], key), key, feature)
        else:
            values = as_array(frame[key], key)
            row[key] = _image(values, key, feature) if feature.is_video else check_numbers(values, key, feature)
    return row


def _depth(values: Array, key: str, feature: Feature) -> Array:
    width, height = feature.size
    if values.shape not in ((height, width), (height, width, 1), (1, height, width)):
        raise InputError(f"Feature {key!r} has shape {values.shape}, but was declared as {(height, width, 1)}.")
    if values.itemsize == 1:
        raise InputError(f"Feature {key!r} is {values.dtype}. Depth is uint16 millimetres, or floats in metres.")
    return np.ascontiguousarray(values.reshape(height, width))


def _image(values: Array, key: str, feature: Feature) -> Pixels:
    width, height = feature.size
    if values.shape == (3, height, width) != (height, width, 3):
        values = values.transpose(1, 2, 0)
    if values.shape != (height, width, 3):
        raise InputError(f"Feature {key!r} has shape {values.shape}, but was declared as {(height, width, 3)}.")
    if values.dtype != np.uint8:
        top = 1 if values.dtype.kind == "f" else 255
        if not 0 <= values.min() <= values.max() <= top:
            found = f"{values.dtype} from {values.min():g} to {values.max():g}"
            raise InputError(f"Feature {key!r} is {found}. Images are uint8, or floats from 0 to 1.")
        values = np.rint(values * (255 / top))
    return np.ascontiguousarray(values, np.uint8)
