"""Statistics in LeRobot's shapes: exact for an episode, and accumulated for a whole dataset.

NaN and infinity are left out, because one such value would break the normalisation of every row.
"""

from __future__ import annotations

import base64
import sys
import zlib
from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recorder.meta.format.depth import TOP_CODE, DepthScale

if sys.version_info >= (3, 14):
    from recorder.meta.format.sketch import LevelSketch as Sketch
else:
    from datasketches import kll_doubles_sketch as Sketch  # noqa: N812

Stats = dict[str, list[Any]]
Floats = NDArray[np.float64]

QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
_NAMES = ("min", "max", "mean", "std", *QUANTILES)
_SHARES = np.array(list(QUANTILES.values()))
_BATCH_VALUES = 2_000_000  # bounds the memory for the copies of a large column
_SKETCH_SIZE = 2000  # exact up to this many rows; beyond, the rank error is under 0.15% at 99% confidence


def _named(table: Floats, count: int, shape: tuple[int, ...]) -> Stats:
    """`table` has a row for each of _NAMES."""
    rows = np.where(np.isfinite(table), table, 0).reshape(len(_NAMES), *shape).tolist()
    return dict(zip(_NAMES, rows, strict=True), count=[count])


def _exact(series: NDArray[Any]) -> Floats:
    """Returns a row for each of _NAMES, and a column for each row of `series`. Sorts `series` in place."""
    if not series.shape[1]:
        return np.zeros((len(_NAMES), len(series)))
    series.sort()
    if not np.isfinite(series[:, [0, -1]]).all():
        return np.hstack([_exact(row[np.isfinite(row)][None]) for row in series])
    places = _SHARES * (series.shape[1] - 1)
    low, high = (series[:, place.astype(int)].astype(np.float64) for place in (np.floor(places), np.ceil(places)))
    with np.errstate(over="ignore", invalid="ignore"):
        quantiles, mean = low + (high - low) * (places % 1), series.mean(axis=1, dtype=np.float64)
        pieces = np.array_split(series, 1 + series.size // _BATCH_VALUES, axis=1)
        squares = sum(np.square(piece - mean[:, None]).sum(axis=1) for piece in pieces)
        return np.vstack([series[:, 0], series[:, -1], mean, np.sqrt(squares / series.shape[1]), quantiles.T])


def _exact_in_pieces(series: NDArray[Any]) -> Floats:
    """Copies only a few rows of `series` at a time, in their own type."""
    step = max(1, _BATCH_VALUES // series.shape[1])
    return np.hstack([_exact(series[start : start + step].copy()) for start in range(0, len(series), step)])


def table_stats(columns: Mapping[str, NDArray[Any]], shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Stats]:
    """`shapes` gives the shape of each column's statistics. If it omits a row's first axes, they are pooled."""
    alike: dict[int, dict[str, NDArray[Any]]] = {}  # columns of equal length are computed together
    stats = {}
    for key, values in columns.items():
        flat = values.reshape(-1, prod(shapes[key]))
        if flat.size > _BATCH_VALUES:
            stats[key] = _named(_exact_in_pieces(flat.T), len(values), shapes[key])
        else:
            alike.setdefault(len(flat), {})[key] = flat.T
    for group in alike.values():
        table, start = _exact(np.ascontiguousarray(np.concatenate(list(group.values()), dtype=np.float64))), 0
        for key, series in group.items():
            stats[key] = _named(table[:, start : start + len(series)], len(columns[key]), shapes[key])
            start += len(series)
    return {key: stats[key] for key in columns}


def column_stats(values: NDArray[Any], shape: tuple[int, ...] | None = None) -> Stats:
    return table_stats({"": values}, {"": shape or values.shape[1:]})[""]


def shifted(name: str, values: list[Any], by: int) -> list[Any]:
    """A statistic of a column, after `by` is added to each of its values."""
    return [value + by for value in values] if name in _NAMES and name != "std" else values


def valid_rgb_stats(stored: Any) -> Stats | None:
    """Returns another tool's statistics of a colour camera, without the count. None if no images could have them."""
    try:
        names = [*_NAMES[:4], *(name for name in QUANTILES if stored.get(name) is not None)]
        table = np.array([np.array(stored[name], np.float64).reshape(3) for name in names])
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        return None
    low, high, mean, std = table[:4]
    if not ((table >= 0) & (table <= 1)).all() or not ((std > 0) & (std**2 <= (high - mean) * (mean - low))).all():
        return None
    return dict(zip(names, table.reshape(-1, 3, 1, 1).tolist(), strict=True))


class Moments:
    """Count, minimum, maximum, mean and summed squared deviation: a row each, and a column for each dimension."""

    def __init__(self, table: Floats) -> None:
        self.table = table

    @classmethod
    def of(cls, flat: Floats) -> Moments:
        is_finite = np.isfinite(flat)
        finite = True if is_finite.all() else is_finite  # a mask makes each sum several times slower
        count = np.full(flat.shape[1], len(flat)) if finite is True else is_finite.sum(axis=0)
        with np.errstate(over="ignore", invalid="ignore"):
            mean = flat.sum(axis=0, where=finite) / np.maximum(count, 1)
            squares = np.square(flat - mean).sum(axis=0, where=finite)
        low, high = flat.min(axis=0, where=finite, initial=np.inf), flat.max(axis=0, where=finite, initial=-np.inf)
        return cls(np.stack([count, low, high, mean, squares]))

    def merged(self, other: Moments) -> Moments:
        (n, low, high, mean, squares), (m, other_low, other_high, other_mean, other_squares) = self.table, other.table
        step, share = other_mean - mean, m / np.maximum(n + m, 1)
        bounds = np.minimum(low, other_low), np.maximum(high, other_high)
        return Moments(np.stack([n + m, *bounds, mean + step * share, squares + other_squares + step**2 * n * share]))

    def summary(self) -> list[Floats]:
        count, low, high, mean, squares = self.table
        return [low, high, mean, np.sqrt(squares / np.maximum(count, 1))]


class RunningColumn:
    """A column's statistics over any number of episodes, in constant space."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        width = prod(shape)
        self.rows = 0
        self.moments = Moments.of(np.empty((0, width)))
        self.sketches = [Sketch(_SKETCH_SIZE) for _ in range(width)]

    def add(self, values: NDArray[Any]) -> None:
        self.rows += len(values)
        flat = values.reshape(-1, prod(self.shape))
        step = max(1, _BATCH_VALUES // flat.shape[1])
        for start in range(0, len(flat), step):
            self._add(flat[start : start + step].astype(np.float64))

    def _add(self, flat: Floats) -> None:
        self.moments = self.moments.merged(Moments.of(flat))
        columns = np.array(flat.T, order="C")
        columns.sort()  # a sketch takes sorted values several times faster
        is_finite = np.isfinite(columns).all()
        for sketch, column in zip(self.sketches, columns, strict=True):
            sketch.update(column if is_finite else column[np.isfinite(column)])

    def stats(self) -> Stats:
        quantiles = np.transpose([self._quantiles(sketch) for sketch in self.sketches])
        return _named(np.vstack([*self.moments.summary(), quantiles]), self.rows, self.shape)

    @staticmethod
    def _quantiles(sketch: Any) -> Floats:
        """Interpolates between neighbouring values, as NumPy does."""
        if sketch.is_empty():
            return np.zeros_like(_SHARES)
        below, fraction = np.divmod(_SHARES * (sketch.n - 1), 1)
        ranks = np.minimum((np.concatenate([below, below + 1]) + 0.5) / sketch.n, 1)
        low, high = np.reshape(sketch.get_quantiles(ranks.tolist(), True), (2, -1))
        between: Floats = low + (high - low) * fraction
        return between

    def pack(self) -> list[Any]:
        return [self.shape, self.rows, self.moments.table.tobytes(), [sketch.serialize() for sketch in self.sketches]]

    @classmethod
    def unpack(cls, packed: list[Any]) -> RunningColumn:
        shape, rows, moments, sketches = packed
        column = cls((0,))
        column.shape, column.rows = tuple(shape), rows
        column.moments = Moments(np.frombuffer(moments).reshape(5, len(sketches)))
        column.sketches = [Sketch.deserialize(sketch) for sketch in sketches]
        return column


class Histogram:
    """How often each level occurs in each colour, in a sample of a camera's frames. `rows` is its weight in a sum.

    With a `depth` scale, there is one channel and its levels are that scale's codes.
    """

    LEVELS = 256
    _SAMPLE_WIDTH = 150  # LeRobot downsamples to the same width

    def __init__(self, counts: Floats | None = None, rows: int = 0, depth: DepthScale | None = None) -> None:
        self.counts = np.zeros((1, TOP_CODE + 1) if depth else (3, self.LEVELS)) if counts is None else counts
        self.depth = depth
        self.rows = rows

    def sample(self, pixels: NDArray[Any]) -> None:
        """Counts the pixels of one image, which is RGB or depth codes."""
        stride = max(1, max(pixels.shape) // self._SAMPLE_WIDTH)
        thinned = np.atleast_3d(pixels[::stride, ::stride])
        for channel, counts in enumerate(self.counts):
            counts += np.bincount(thinned[..., channel].ravel(), minlength=len(counts))

    def add(self, other: Histogram) -> None:
        self.counts = self.counts + other.counts * (other.rows / max(other.counts[0].sum(), 1))
        self.rows += other.rows

    def stats(self) -> Stats:
        levels = self.depth.levels() if self.depth else np.arange(self.LEVELS) / (self.LEVELS - 1)
        shares = self.counts / np.maximum(self.counts.sum(axis=1, keepdims=True), 1e-9)
        mean = (shares * levels).sum(axis=1)
        std = np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1))
        low, high = levels[(shares > 0).argmax(axis=1)], levels[::-1][(shares[:, ::-1] > 0).argmax(axis=1)]
        quantiles = levels[(shares.cumsum(axis=1) >= _SHARES[:, None, None]).argmax(axis=2)]
        return _named(np.vstack([low, high, mean, std, quantiles]), self.rows, (len(self.counts), 1, 1))

    def pack(self) -> str:
        counts = base64.b64encode(zlib.compress(self.counts.astype("<f4").tobytes())).decode()
        return f"{self.depth.model_dump_json()} {counts}" if self.depth else counts

    @classmethod
    def unpack(cls, packed: str, rows: int) -> Histogram:
        scale, _, counts = packed.rpartition(" ")
        histogram = cls(rows=rows, depth=DepthScale.model_validate_json(scale) if scale else None)
        raw = zlib.decompressobj().decompress(base64.b64decode(counts), histogram.counts.size * 4)
        histogram.counts += np.frombuffer(raw, "<f4").reshape(histogram.counts.shape)
        return histogram
