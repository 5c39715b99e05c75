import os

import pytest

from tests.rig.console.harness import CHROMIUM, TIMEOUT_S, Console, launch_chromium, write_rig_file


@pytest.fixture
def channels():
    """The DAQ channels of the console's simulator. None stands for all, without a rig file."""
    return


@pytest.fixture
def console(tmp_path, channels):
    options = ("--simulate", "--rig", write_rig_file(tmp_path / "data", *channels)) if channels else ()
    with Console(tmp_path / "data", *options) as started:
        yield started


@pytest.fixture
def page():
    """A page in Chromium. The test fails if a script raises, or if anything is fetched from another host."""
    if not CHROMIUM:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            "browser tests need chromium on PATH"
        )
    from playwright.sync_api import expect

    expect.set_options(timeout=1000 * TIMEOUT_S)
    problems = []
    with launch_chromium() as browser:
        new_page = browser.new_context(viewport={"width": 1366, "height": 768}).new_page()
        new_page.set_default_timeout(1000 * TIMEOUT_S)
        new_page.on("pageerror", problems.append)
        new_page.on("dialog", problems.append)
        new_page.on(
            "request",
            lambda request: (
                request.url.startswith(("http://127.0.0.1:", "data:")) or problems.append(request)
            ),
        )
        yield new_page
    assert not problems
