import shutil

import pytest

from tests.support import writing
from tests.support.hub import Hub


@pytest.fixture(scope="module")
def shared_hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("hf")) as hub:
        yield hub


@pytest.fixture
def hub(shared_hub):
    shared_hub.reset()
    return shared_hub


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub") / "original"
    writing.write(folder, *(range(start, start + 3) for start in (0, 10, 20, 30)))
    return folder


@pytest.fixture
def data(original, root):
    return shutil.copytree(original, root)
