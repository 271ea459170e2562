"""`recorder pull`."""

import pytest

from tests.support.foreign import writable_copy
from tests.support.hub import Hub, RefusalError
from tests.support.pushing import ID, INFO, contents, discard, fails, refuse, succeeds


@pytest.mark.slow
def test_an_interrupted_pull_is_no_dataset_and_goes_on(hub, data, tmp_path):
    succeeds(hub, "push", data, ID)
    succeeds(hub, "push", data, "lab/other")
    copy = tmp_path / "copy"

    def before(action, name="", **_):
        if action == "download" and name.endswith("tasks.parquet"):
            raise RefusalError(403, "Interrupted")

    hub.before = before
    fails(hub, "pull", ID, copy)
    assert not (copy / INFO).exists()
    refuse(hub, None, 0)
    assert "holds files that differ" in fails(hub, "pull", "lab/other", copy)

    gone = "data/chunk-000/file-003.parquet"
    assert (copy / gone).exists()
    hub.repos[ID].commit({gone: None})
    hub.served.clear()
    succeeds(hub, "pull", ID, copy)
    assert not [name for name in hub.served if name.startswith("data/")]
    assert contents(copy).keys() - {"README.md"} == contents(data).keys() - {gone}


@pytest.mark.slow
def test_a_timeout_of_years_is_accepted(data, tmp_path):
    with Hub(tmp_path / "home") as hub:
        hub.env["HF_HUB_ETAG_TIMEOUT"] = "1500000000"
        succeeds(hub, "push", data, ID)
        succeeds(hub, "pull", ID, tmp_path / "copy")
    assert (tmp_path / "copy" / INFO).read_bytes() == (data / INFO).read_bytes()


@pytest.mark.slow
def test_pull_leaves_other_folders_alone(hub, data, tmp_path):
    succeeds(hub, "push", data, ID)
    discard(data, 0)
    before = contents(tmp_path)
    for taken in (data, data / "videos", data / INFO):
        assert "holds files that differ" in fails(hub, "pull", ID, taken)
    hub.repos[ID].commit({"../outside": b"x"})
    assert "outside" in fails(hub, "pull", ID, tmp_path / "copy")
    assert contents(tmp_path) == before


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["g1_real_v30", "g1_real_v21", "gr1_sim_v20"])
def test_real_datasets_come_back_the_same(hub, real_data, tmp_path, name):
    source = writable_copy(real_data / name, tmp_path / "source")
    succeeds(hub, "push", source, ID)
    succeeds(hub, "pull", ID, tmp_path / "copy")
    (tmp_path / "copy/README.md").unlink()
    assert contents(tmp_path / "copy") == contents(source)
