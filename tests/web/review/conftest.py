import pytest


@pytest.fixture(scope="package")
def browser():
    from tests.support.browser import chromium

    with chromium() as running:
        yield running
