import shutil

import pytest

from tests.support.takes import (
    record,
)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return record(tmp_path_factory.mktemp("takes") / "four", range(4))


@pytest.fixture
def a(original, root):
    return shutil.copytree(original, root)


@pytest.fixture
def b(original, tmp_path):
    return shutil.copytree(original, tmp_path / "b")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
