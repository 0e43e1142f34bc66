import os
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import HOST, free_port

WIDTHS = {"desktop": 1280, "phone": 360}
_QUIET = ("background-networking", "component-update", "sync", "quic")


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or pytest.skip("needs chromium")
    expect.set_options(timeout=40_000)
    with sync_playwright() as driver:
        options = [f"--disable-{name}" for name in _QUIET]
        yield driver.chromium.launch(
            executable_path=program, args=options, chromium_sandbox=os.geteuid() != 0
        )


class Reader:
    """A person with a browser. All that it fetches or complains of is noted."""

    def __init__(self, context, link):
        self.page, self.origin = context.new_page(), link.partition("/login")[0]
        self.hosts, self.complaints, self.questions = set(), [], []
        self.page.on("request", lambda request: self.hosts.add(urlsplit(request.url).netloc))
        self.page.on("pageerror", self.complaints.append)
        self.page.on("console", lambda m: "Policy" in m.text and self.complaints.append(m.text))
        self.page.on("dialog", self._answer)
        self.page.goto(link)

    def _answer(self, dialog):
        (self.questions if dialog.type == "confirm" else self.complaints).append(dialog.message)
        dialog.accept()

    def open(self, path, status=200):
        assert self.page.goto(self.origin + path).status == status
        expect(self.page.locator("progress:visible")).to_have_count(0)
        width = self.page.evaluate("document.documentElement.scrollWidth")
        assert width <= self.page.viewport_size["width"], f"{path} is too wide"
        return self.page.inner_text("main")

    def row(self, text):
        return self.page.locator("li", has_text=text).first

    def click(self, button, within=None):
        (within or self.page).get_by_role("button", name=button, exact=True).first.click()

    def is_told(self, text):
        expect(self.page.locator("#notices form").last).to_contain_text(text)

    def undo(self, text):
        self.click("Undo", self.page.locator("#notices"))
        self.is_told(text)


@pytest.fixture(params=WIDTHS)
def reader_of(browser, request):
    context = browser.new_context(viewport={"width": WIDTHS[request.param], "height": 800})
    readers = []

    def log_in(link):
        readers.append(Reader(context, link))
        return readers[-1]

    yield log_in
    context.close()
    for reader in readers:
        assert not reader.complaints and reader.hosts == {urlsplit(reader.origin).netloc}


@pytest.fixture
def with_page(recorder):
    """Start a site with its page, and return a link that logs in."""

    def start(site, **settings):
        site.start(upstream=recorder.port, web=f"{HOST}:{free_port()}", **settings)
        return site.run("web").stdout.strip()

    return start
