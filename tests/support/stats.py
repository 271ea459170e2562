"""Compares stored statistics with NumPy's."""

import numpy as np

from recorder.meta.format.stats import QUANTILES

from .reading import read_episodes, read_json


def assert_describes(stats, values, tolerance=1e-6):
    for name in stats.keys() - {"count"}:
        true = np.nanquantile(values, QUANTILES[name], 0) if name in QUANTILES else getattr(np, f"nan{name}")(values, 0)
        assert np.shape(stats[name]) == true.shape
        assert np.allclose(stats[name], true, atol=tolerance), name


def assert_describes_all_rows(root, key):
    rows = np.concatenate([episode[key] for episode in read_episodes(root, pictures=False)])
    assert_describes(read_json(root / "meta/stats.json")[key], rows)
