"""Raw files reach the Hub only with `--raw`."""

import pytest

from recorder import Dataset
from tests.support.pushing import ID, discard, published, succeeds
from tests.support.raw import SECRET, files_with_raw, plant_raw, with_own_raw


@pytest.mark.slow
@pytest.mark.parametrize("in_place", [False, True])
def test_only_the_raw_files_of_kept_episodes_are_pushed_and_only_when_asked(hub, data, tmp_path, in_place):
    ids = plant_raw(data)
    discard(data, 1, in_place=in_place)
    (data / f"raw/{ids[3]}.mcap").unlink()
    assert "Leaving out the raw messages of 2 episodes" in succeeds(hub, "push", data, ID)
    plain = published(hub)
    assert not any(SECRET in content for content in plain.values())
    assert b'"raw"' not in plain["meta/recorder/ledger.jsonl"]

    said = succeeds(hub, "push", data, ID, "--raw")
    assert "Including the raw messages of 2 episodes" in said and said.count(f"{ids[3]}.mcap is missing") == 1
    succeeds(hub, "pull", ID, pulled := tmp_path / "pulled")
    assert with_own_raw(pulled) == [ids[0], ids[2]] and len(files_with_raw(pulled)) == 2
    assert Dataset(pulled)[2].record.raw is None

    assert "Removing 2 raw files" in succeeds(hub, "push", data, ID)
    assert published(hub).keys() == plain.keys() and with_own_raw(data) == [
        ids[0],
        *(ids[1:3] if in_place else ids[2:0:-1]),
    ]


@pytest.mark.slow
def test_a_link_to_a_raw_file_is_not_followed(hub, data):
    (data / "LICENSE").symlink_to(f"raw/{plant_raw(data)[0]}.mcap")
    assert "Leaving out LICENSE" in succeeds(hub, "push", data, ID)
    assert not any(SECRET in content for content in published(hub).values())
