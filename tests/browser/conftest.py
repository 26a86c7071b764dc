import os

import pytest

from tests.browser.lab import find_chromium, start_chromium, start_lab


@pytest.fixture(scope="package")
def chromium():
    """One Chromium for all the browser tests. It ends with them, because Playwright keeps an event
    loop running, which other tests would take for a notebook's."""
    if find_chromium() is None:
        reason = "Chromium was not found: put it on PATH, or set RLCOURSE_CHROMIUM to its path"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    with start_chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def lab(chromium):
    """One JupyterLab for all the browser tests that need a kernel."""
    with start_lab(chromium) as running:
        yield running
