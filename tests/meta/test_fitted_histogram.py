import numpy as np
import pytest

from recorder.meta.format.fitted_histogram import fitted_histogram
from recorder.meta.format.stats import QUANTILES, Histogram


def episodes(seed, count=8):
    """Dark shapes on a light table, in changing light."""
    random, found = np.random.default_rng(seed), []
    for _ in range(count):
        levels = np.where(random.random((60, 60, 1)) < 0.25, 60, 170) + random.normal(0, 25, (60, 60, 3))
        found.append(histogram := Histogram(rows=int(random.integers(10, 300))))
        histogram.sample((levels + random.normal(0, 3, 3)).clip(3, 255).astype(np.uint8))
    return found


def fit(parts, stats, sample):
    return fitted_histogram(stats, [part.rows for part in parts], lambda: sample)


def without_quantiles(parts):
    return [{name: value for name, value in part.stats().items() if name not in QUANTILES} for part in parts]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("has_quantiles", [True, False])
def test_it_has_the_statistics_of_all_the_pixels(seed, has_quantiles):
    parts, whole = episodes(seed), Histogram()
    for part in parts:
        whole.add(part)
    stats = [part.stats() for part in parts] if has_quantiles else without_quantiles(parts)
    packed = fit(parts, stats, None if has_quantiles else parts[0]).pack()
    found = Histogram.unpack(packed, whole.rows).stats()
    for name, wanted in whole.stats().items():
        assert np.array(found[name]) == pytest.approx(np.array(wanted), abs=0.03 if name in QUANTILES else 1e-5), name


def test_there_is_none_if_the_quantiles_or_the_sample_contradict_the_mean():
    parts, dark = episodes(0), Histogram()
    dark.sample(np.random.default_rng(0).integers(0, 150, (60, 60, 3), np.uint8))
    assert fit(parts, without_quantiles(parts), dark) is None
    assert fit(parts, without_quantiles(parts), Histogram()) is None
    assert fit(parts, [part.stats() | {name: dark.stats()[name] for name in QUANTILES} for part in parts], None) is None
