"""A real Chromium for the tests of the pages, and what every page must pass."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

PHONE, DESKTOP = {"width": 390, "height": 844}, {"width": 1280, "height": 800}
_AXE = Path(__file__).parents[2] / ".tools/axe/node_modules/axe-core/axe.min.js"
_SERIOUS = """async () => (await axe.run({resultTypes: ["violations"]})).violations
    .filter(it => ["serious", "critical"].includes(it.impact))
    .flatMap(it => it.nodes.map(node => `${it.id}: ${node.html} ${node.failureSummary}`))"""

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


def sign_in(page, url, token="operator-token"):
    page.goto(url)
    page.get_by_label("Token").fill(token)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def update(page):
    """Has the page update itself now, as it does when the network comes back, and waits until it has."""
    page.evaluate("""() => new Promise(done => {
        addEventListener("updated", done, {once: true});
        dispatchEvent(new Event("online"));
    }).then(() => null)""")


def faults_of(page):
    """What axe-core finds serious, and any sideways scrolling: on a phone and a desktop, in light and in dark."""
    page.evaluate(_AXE.read_text())
    faults = []
    for size, scheme in ((PHONE, "light"), (PHONE, "dark"), (DESKTOP, "light"), (DESKTOP, "dark")):
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme)
        faults += [f"{size['width']} px, {scheme}: {each}" for each in page.evaluate(_SERIOUS)]
        if page.evaluate("document.documentElement.scrollWidth") > size["width"]:
            faults.append(f"it is wider than {size['width']} px")
    return faults


def tab_to(page, target):
    """Presses Tab until that element has the focus, which must show."""
    target.wait_for()
    for _ in range(150):
        page.keyboard.press("Tab")
        if target.evaluate("it => it === document.activeElement"):
            assert target.evaluate("it => getComputedStyle(it).outlineStyle") != "none"
            return
    raise AssertionError(f"the keyboard does not reach {target}")
