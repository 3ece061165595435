"""A real browser, on a page of a served store."""

import importlib.util
import os
import shutil

import pytest

from tests.support.builders import served

NO_BACKGROUND_TRAFFIC = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not (chromium and importlib.util.find_spec("playwright")):
        reason = "needs chromium on PATH, and playwright: pip install -e '.[dev]'"
        if os.environ.get("PINPACK_REQUIRE_EXTRAS"):
            pytest.fail(reason)
        pytest.skip(reason)
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=NO_BACKGROUND_TRAFFIC)


@pytest.fixture
def expect(browser):
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect


@pytest.fixture
def url(store):
    with served(store) as url:
        yield url


@pytest.fixture
def page(browser, url):
    """A page that fails its test on an error in the console, an alert, or a request to anywhere else."""
    with browser.new_context(base_url=url) as context:
        page = context.new_page()
        trouble = []
        # The browser logs each status that is no success. A test adds those that it means to get.
        page.expected_statuses = []

        def on_console(message):
            is_expected = any(f"status of {status}" in message.text for status in page.expected_statuses)
            if message.type in ("error", "warning") and not is_expected:
                trouble.append(message.text)

        def on_dialog(dialog):
            trouble.append(dialog.message)
            dialog.dismiss()

        def on_request(request):
            if not request.url.startswith(url + "/"):
                trouble.append(request.url)

        page.on("console", on_console)
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("dialog", on_dialog)
        page.on("request", on_request)
        yield page
        assert trouble == []
