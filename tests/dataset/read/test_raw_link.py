"""An episode has raw messages only while they explain its rows."""

from recorder import Dataset
from tests.support import other_tool
from tests.support.editing import record
from tests.support.raw import plant_raw, with_own_raw
from tests.support.writing import add, create


def test_an_episode_says_why_it_has_no_raw_messages(root, version, tmp_path):
    ids = plant_raw(record(root, range(5), version))
    record(root, [5])
    (root / f"raw/{ids[0]}.mcap").unlink()
    (root / f"raw/{ids[1]}.mcap").rename(tmp_path / "outside")
    (root / f"raw/{ids[1]}.mcap").symlink_to(tmp_path / "outside")
    other_tool.change_one(root, 2, lambda episode: episode.only(range(1, 5)))
    other_tool.change_one(root, 3, lambda episode: episode.scaled("action", 2))
    changed = "another tool changed its rows after its raw messages were kept"
    missing = [f"raw/{name}.mcap is missing" for name in ids[:2]]
    reasons = [episode.why_no_raw() for episode in Dataset(root)]
    assert reasons == [*missing, changed, changed, None, "its raw messages were not kept"]
    assert with_own_raw(root) == ids[4:]


def test_raw_messages_stay_with_episodes_that_another_tool_renumbers(root, version):
    ids = plant_raw(record(root, range(4), version))
    other_tool.reorder(root, [3, 0, 2])
    assert with_own_raw(root) == [ids[3], ids[0], ids[2]]


def test_a_cut_is_noticed_in_rows_that_are_all_zero(root):
    with create(root) as writer:
        add(writer, [0] * 6)
        writer.save_episode()
    plant_raw(root)
    assert Dataset(root)[0].raw
    other_tool.change_one(root, 0, lambda episode: episode.only(range(1, 5)))
    assert Dataset(root)[0].raw is None
