"""Features of several axes, such as a window of forces or a tactile pad, which a sample holds in their own shape."""

from __future__ import annotations

from collections.abc import Sequence

from recorder.dataset.read.dataset import Dataset
from recorder.errors import InputError, suggest

ArrayShapes = dict[str, tuple[int, ...]]


def array_shapes(names: Sequence[str], datasets: Sequence[Dataset]) -> ArrayShapes:
    """Each must be in at least one dataset, and have the same shape wherever it is."""
    known = {
        key
        for dataset in datasets
        for key, feature in dataset.features.items()
        if feature.is_numeric and len(feature.shape) > 1 and key not in ("state", "action")
    }
    shapes = {}
    for name in names:
        if name not in known:
            hint = suggest(name, known) if known else "Name a vector under `state`."
            raise InputError(f"arrays names {name!r}, but no dataset has such a feature of several axes. {hint}")
        first, *others = (dataset for dataset in datasets if name in dataset.features)
        shapes[name] = first.features[name].shape
        for other in others:
            if (shape := other.features[name].shape) != shapes[name]:
                raise InputError(
                    f"{name} has shape {list(shapes[name])} in {first.root}, and {list(shape)} in {other.root}. "
                    "Rebuild one of them, or leave it out."
                )
    return shapes
