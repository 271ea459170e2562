import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["RECORDER_SPEAK"] = os.environ["RECORDER_BROWSER"] = "0"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does; idle threads spin
pytest.register_assert_rewrite("tests.support")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("heavy") and not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(600))


@pytest.fixture(scope="session", autouse=True)
def own_sockets(tmp_path_factory):
    """So that no test's key reaches a real recorder, and no person's key reaches a test."""
    os.environ["RECORDER_SOCKETS"] = str(tmp_path_factory.mktemp("s"))


@pytest.fixture(scope="session", autouse=True)
def own_token(tmp_path_factory):
    """So that no test reads or renews the user's token."""
    os.environ["RECORDER_TOKEN_FILE"] = str(tmp_path_factory.mktemp("token") / "token")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """So that no test reads or fills the user's cache of checks."""
    os.environ["RECORDER_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def robot():
    from tests.support.robot import Robot

    with Robot() as publishing:
        yield publishing


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data set é"


@pytest.fixture(params=["v3.0", "v2.1"])
def version(request):
    return request.param


@pytest.fixture(scope="session")
def real_data():
    """Datasets that other people recorded. They are not ours to ship, and must not be changed."""
    folder = Path(__file__).parents[2] / "shared/data"
    if not folder.is_dir():
        pytest.skip("needs the sample datasets in ../shared/data")
    return folder
