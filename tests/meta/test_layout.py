"""One reading of the lists, which either raises or records the damage."""

import pytest

from recorder.errors import DatasetError
from recorder.meta.format.info import read_info
from recorder.meta.format.layouts.list_damage import ListDamage
from recorder.meta.format.layouts.versions import layout_type
from tests.support import faults, writing


@pytest.fixture
def open_layout(root, version):
    writing.write(root, range(3), range(4), range(5), format=version)
    return lambda damage=None: layout_type(version)(root, read_info(root), damage)


def test_both_readings_agree_on_sound_lists(open_layout):
    strict, tolerant = open_layout(), open_layout(ListDamage())
    assert (strict.episodes(), strict.tasks) == (tolerant.episodes(), tolerant.tasks)
    assert strict.episode_stats(["action"]) == tolerant.episode_stats(["action"]) != {}
    assert tolerant.damage == ListDamage()


def test_a_damaged_entry_raises_or_is_recorded(open_layout, root):
    faults.edit_list(root, {1: {"episode_index": None}})
    with pytest.raises(DatasetError, match="damaged"):
        open_layout().episodes()
    damage = ListDamage()
    assert [entry.index for entry in open_layout(damage).episodes()] == [0, 2]
    assert len(damage.unreadable) == 1
