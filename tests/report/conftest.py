import pytest

from helpers.chromium import start_browser


@pytest.fixture(scope="module")
def browser():
    with start_browser() as driver:
        yield driver
