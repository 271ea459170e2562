"""Columns read in blocks, beside those read for one episode at a time."""

import re

import numpy as np
import pyarrow.parquet as pq
import pytest

from recorder import Dataset, RecorderError
from recorder.dataset.read import blocks
from tests.support.faults import share_files
from tests.support.writing import write

TAKES = [range(10 * n, 10 * n + 3 + n) for n in range(6)]
NAMES = ["action", "task_index", "frame_index"]


@pytest.fixture(params=["own files", "shared files", "some by another tool"])
def dataset(request, root):
    write(root, *TAKES)
    if request.param == "shared files":
        share_files(root, TAKES, [[0, 1, 2, 3], [5, 4]])
    elif request.param == "some by another tool":
        for path in sorted(root.glob("data/*/*"))[::3]:
            pq.write_table(pq.read_table(path), path)
    return Dataset(root)


def test_blocks_hold_their_episodes_rows_and_a_wrong_length_names_the_file(dataset, monkeypatch):
    for values, numbers in (1000, range(6)), (40, range(6)), (1000, (0, 2, 3, 5)):
        monkeypatch.setattr(blocks, "BLOCK_VALUES", values)
        found = list(blocks.column_blocks(dataset, episodes := [dataset[n] for n in numbers], NAMES))
        assert [each for block, _ in found for each in block] == episodes and (len(found) > 1) == (values == 40)
        for block, columns in found:
            for name in NAMES:
                assert np.array_equal(columns[name], np.concatenate([each[name] for each in block]))
    path = dataset.root / dataset[2].entry.data
    pq.write_table(pq.read_table(path).slice(1), path)
    with pytest.raises(RecorderError, match=re.escape(str(path)) + " has . rows"):
        list(blocks.column_blocks(changed := Dataset(dataset.root), changed.episodes, NAMES))


def test_a_file_that_is_replaced_or_leads_outside_is_not_read(root, tmp_path_factory):
    write(root, *TAKES[:3])
    dataset = Dataset(root)
    (path := root / dataset[2].entry.data).rename(outside := tmp_path_factory.mktemp("outside") / "file.parquet")
    path.write_bytes(outside.read_bytes())
    with pytest.raises(RecorderError, match="was edited"):
        list(blocks.column_blocks(dataset, dataset.episodes, NAMES))
    path.unlink()
    path.symlink_to(outside)
    with pytest.raises(RecorderError, match="leads outside"):
        list(blocks.column_blocks(dataset, dataset.episodes, NAMES))
