"""Finds the features that datasets really store, compares them, and adapts them to a format."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Protocol

import pyarrow as pa

from recorder.dataset.quality.groups import limbs_of
from recorder.dataset.read.dataset import Dataset
from recorder.errors import DatasetError, NeedsOptionsError
from recorder.media.stills import decode_still
from recorder.meta.format.info import INFO, MODALITY
from recorder.meta.format.layouts.versions import layout_type
from recorder.meta.format.mends import Mends
from recorder.meta.format.relative_stats import ACTION, RelativeStats, why_not_relative, with_relative_stats
from recorder.meta.format.schema import CAPTURE_PREFIX, STANDARD, SUCCESS, Feature
from recorder.meta.ledger.records import changed_scaling
from recorder.text import Tell

MASKS = "mask_path"  # in info.json: GR00T N1.7's mask files, which are named by episode number
_DEPTH_FLAGS = ("is_depth_map", "video.is_depth_map")
_MUST_MATCH = ("video.codec", "video.pix_fmt")


class Conversion(Protocol):
    """Changes the rate or the images, so that sources which differ in them can be merged."""

    @property
    def fps(self) -> int | None: ...

    def converted(self, sources: dict[Dataset, dict[str, Feature]]) -> dict[Dataset, dict[str, Feature]]: ...


def stored_features(dataset: Dataset, tell: Tell) -> dict[str, Feature]:
    """Leaves out features that are declared but not stored, and adds columns that are stored but not declared."""
    features = {key: feature.model_copy(deep=True) for key, feature in dataset.features.items()}
    for key, feature in features.items():
        feature.shape = feature.shape or (1,)
        if key in STANDARD and not (feature.is_numeric and feature.shape == (1,)):
            features[key] = STANDARD[key].model_copy()
    if dataset.episodes:
        stored = dataset.column_names(dataset.episodes[0].entry)
        for key, feature in dataset.features.items():
            if key not in (dataset.stored_cameras if feature.is_video else (*stored, *STANDARD)):
                tell(f"Leaving out {key}: {dataset.root} declares it, but stores no values for it.")
                del features[key]
        undeclared = [n for n in stored if n not in features and n not in STANDARD and not n.startswith("__")]
        rows = dataset.episodes[0].table(undeclared) if undeclared else pa.table({})
        for name in rows.column_names:
            if (found := infer_feature(rows[name])) is None:
                raise DatasetError(f"{dataset.root} has a column {name!r} that {INFO} lacks. Declare it there.")
            features[name] = found
    return features | {key: feature.model_copy() for key, feature in STANDARD.items() if key not in features}


def infer_feature(column: pa.ChunkedArray) -> Feature | None:
    """Infers a feature from the column's first row. None if LeRobot has no name for its type."""
    value, kind, shape = column[0].as_py(), getattr(column.type, "storage_type", column.type), list[int]()
    with suppress(DatasetError):
        return Feature(dtype="image", shape=decode_still(value, "").shape, names=["height", "width", "channels"])
    while isinstance(value, list) and value:
        shape, value, kind = [*shape, len(value)], value[0], kind.value_type
    dtype = {"float": "float32", "double": "float64", "halffloat": "float16", "large_string": "string"}
    feature = Feature(dtype=dtype.get(str(kind), str(kind)), shape=tuple(shape or [1]))
    return feature if feature.is_numeric or feature.dtype == "string" else None


def common_features(
    datasets: Sequence[Dataset],
    tell: Tell,
    plain: bool = False,
    conversion: Conversion | None = None,
    *,
    first_stays: bool = False,
) -> dict[str, Feature]:
    """Raises, naming each difference, if the datasets differ in more than their `capture.*` columns.

    With `first_stays`, the error offers only options that leave the first dataset as it is.
    """
    each = [stored_features(dataset, tell) for dataset in datasets]
    capture = [key for features in each for key in features if key.startswith(CAPTURE_PREFIX)]
    dropped = {key for key in capture if plain or not all(key in features for features in each)}
    if dropped and not plain:
        tell(f"Leaving out {len(dropped)} {CAPTURE_PREFIX}* columns, which not every dataset has.")
    each = [{key: feature for key, feature in features.items() if key not in dropped} for features in each]
    if {features[SUCCESS].dtype for features in each if SUCCESS in features} == {"bool", "float32"}:
        for features in (features for features in each if SUCCESS in features):
            features[SUCCESS].dtype = "float32"  # NaN marks an unknown outcome in one dataset
    fps = conversion.fps if conversion else None
    if conversion:
        each = list(conversion.converted(dict(zip(datasets, each, strict=True))).values())
    for other, features in zip(datasets[1:], each[1:], strict=True):
        one, two = datasets[0].modality, other.modality
        conflicts = one.conflicts(two) if one and two else []
        if differences := _differences(datasets[0], each[0], other, features, fps) or conflicts:
            problem = f"{datasets[0].root} and {other.root} differ: {'; '.join(differences)}."
            raise _refusal(problem, datasets, each, fps, first_stays)
    _tell_of_scaling(datasets, tell)
    timestamp = max((features["timestamp"] for features in each), key=lambda feature: feature.dtype == "float64")
    return each[0] | {"timestamp": timestamp}


def _refusal(
    problem: str, datasets: Sequence[Dataset], each: Sequence[dict[str, Feature]], fps: int | None, first_stays: bool
) -> DatasetError:
    """The options suit all the datasets at once. They take the names that most have, or else the better spelt."""
    names = [[(key, feature.sample.flat_names()) for key, feature in sorted(features.items())] for features in each]
    likeliest = max(range(len(each)), key=lambda n: (names.count(names[n]), -_unknown_words(each[n])))
    usual, mends, slices_differ = 0 if first_stays else likeliest, Mends(both=not first_stays), False
    for dataset, features in zip(datasets, each, strict=True):
        mends.fps(fps or dataset.fps, fps or datasets[usual].fps)
        mends.robot_type(dataset.info.robot_type, datasets[usual].info.robot_type or datasets[0].info.robot_type)
        mends.features(features, each[usual])
        have, want = dataset.modality, datasets[usual].modality
        is_alike = not _differences(dataset, features, datasets[usual], each[usual], fps)
        if is_alike and have and want and have.conflicts(want):
            slices_differ = True
            mends.slices(have, want, features)
    if mends.is_whole and mends.options:
        return NeedsOptionsError(f"{problem} {mends.condition}", mends.options)
    advice = f"If one {MODALITY} is wrong, correct it. If not, keep" if slices_differ else "Keep"
    return DatasetError(f"{problem} {advice} them as two datasets.")


def _unknown_words(features: dict[str, Feature]) -> int:
    """How many names show no limb. Between `elbow` and `elbw`, that tells which one is the typo."""
    values = (name for feature in features.values() if feature.is_numeric for name in feature.sample.flat_names() or ())
    return len(limbs_of([*features, *values]).get("", ()))


def _tell_of_scaling(datasets: Sequence[Dataset], tell: Tell) -> None:
    """No refusal: a merge is the way to join takes from before and after a sender changed its units."""
    if len(datasets) < 2:
        return
    latest = {d.root: e.record.scaling for d in datasets for e in d.episodes if e.record.profile}
    for (first, one), (second, other) in pairwise(latest.items()):
        if change := changed_scaling(one, other):
            part, old, new = change
            tell(f"{part} has {old} in {first}, but {new} in {second}. The result takes their units to be the same.")


def _differences(
    a: Dataset, first: dict[str, Feature], b: Dataset, second: dict[str, Feature], fps: float | None
) -> list[str]:
    pairs: list[tuple[str, object, object]] = [("fps", fps or a.fps, fps or b.fps)]
    if a.info.robot_type and b.info.robot_type:
        pairs.append(("robot_type", a.info.robot_type, b.info.robot_type))
    lone = [f"only the {'first' if key in first else 'second'} has {key}" for key in sorted({*first} ^ {*second})]
    for key in (key for key in first if key in second and key not in STANDARD):
        one, two = first[key], second[key]
        pairs.append((f"the type of {key}", one.dtype, two.dtype))
        if one.is_camera and two.is_camera:
            pairs.append((f"the size of {key}", "{}x{}".format(*one.size), "{}x{}".format(*two.size)))
            pairs.append((f"the depth scale of {key}", one.depth_scale, two.depth_scale))
            both = (name for name in _MUST_MATCH if name in one.video_info and name in two.video_info)
            pairs += [(f"{name} of {key}", one.video_info[name], two.video_info[name]) for name in both]
        else:
            pairs.append((f"the shape of {key}", list(one.shape), list(two.shape)))
            names = zip(one.sample.flat_names() or (), two.sample.flat_names() or (), strict=False)
            pairs += [(f"value {n} of {key}", x, y) for n, (x, y) in enumerate(names) if x != y][:1]
    return lone + [f"{what} is {x!r} in the first and {y!r} in the second" for what, x, y in pairs if x != y]


def in_format(features: dict[str, Feature], version: str, fps: float, tell: Tell) -> dict[str, Feature]:
    """Declares the features as the readers of that format need them."""
    layout, features = layout_type(version), dict(features)
    for key, feature in list(features.items()):
        if feature.is_depth and not layout.HAS_DEPTH:
            drops = [word for name, camera in features.items() if camera.is_depth for word in ("--drop", name)]
            raise NeedsOptionsError(f"{key} is depth, which {version} cannot hold. Keep v3.0, or leave it out", drops)
        if feature.is_camera:
            named = feature.model_copy(update={"names": feature.names if names_axes(feature) else _axes(feature)})
            features[key] = _video(named, fps, layout.DEPTH_FLAG) if feature.is_video else named
        elif feature.dtype == "language" and not layout.HAS_LANGUAGE:
            tell(f"Leaving out {key}, which {version} readers cannot load.")
            del features[key]
    if RelativeStats.declared(features.get(ACTION)) and (why := why_not_relative(features, version)):
        tell(f"The statistics of {ACTION} will be absolute, not relative: {why}.")
        features[ACTION] = with_relative_stats(features[ACTION], None)
    return features


def names_axes(camera: Feature) -> bool:
    """Whether the axes have the usual names. LeRobot finds the channels by them, and GR00T N1.5 the size."""
    return camera.names in (_axes(camera), _axes(camera, "channel"))


def _axes(camera: Feature, channels: str = "channels") -> list[str]:
    return ["height", "width", channels] if camera.shape[:2] == camera.size[::-1] else [channels, "height", "width"]


def _video(feature: Feature, fps: float, depth_flag: str) -> Feature:
    (width, height), is_depth = feature.size, feature.is_depth
    needed = {"video.height": height, "video.width": width, "video.fps": fps, "video.channels": 1 if is_depth else 3}
    given = {name: value for name, value in feature.video_info.items() if name not in _DEPTH_FLAGS}
    declared = feature.model_dump(exclude={"video_info"})
    return Feature.model_validate(declared | {"info": needed | given | {depth_flag: is_depth}})
