"""A page in real Chromium. Screenshots are left in each test's temporary folder."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@pytest.fixture
def page(tmp_path):
    """Any script error, breach of the content policy or request to another host fails the test."""
    chromium, faults = shutil.which("chromium"), []
    assert chromium, "install chromium"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_context(has_touch=True).new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        page.on(
            "request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request)
        )
        page.shoot = lambda name: page.screenshot(path=tmp_path / f"{name}.png")
        yield page
    assert not faults


def visit(page, server, address=""):
    page.goto(f"{server.url}/#token={server.token}&{address}")


def refreshed(page):
    for _ in range(2):  # the second is asked for once the first is drawn
        page.wait_for_event("response", lambda response: "/overview" in response.url)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def press(page, name):
    """By keyboard, once the last command is through."""
    expect(button(page, name)).to_be_enabled()
    button(page, name).press("Enter")
