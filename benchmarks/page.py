"""How long each screen of the review page takes to answer."""

import re
import statistics
from urllib import request

from benchmarks.bench import seconds
from tests.support import wait_for


def screens(site):
    """The first time, and the median of five. The evaluation runs meanwhile."""
    browser, link = request.build_opener(request.HTTPCookieProcessor()), site.run("web").stdout
    origin = link.partition("/login")[0]
    browser.open(link.strip()).read()

    def get(path):
        return browser.open(origin + path).read().decode()

    def time_each(*paths):
        for path in paths:
            times = [1000 * seconds(lambda path=path: get(path)) for _ in range(5)]
            print(f"  page {path}: {times[0]:.0f} ms, then {statistics.median(times):.0f}")

    message = re.search(r'href="(/mail/\w+)"', get("/mail"))[1]
    searches = ("to=user0@example.net", "from=@site7.example", "action=none", "subject=in+none")
    time_each("/", "/mail", *(f"/mail?{each}" for each in searches), "/review", "/rules")
    time_each(message, f"{message}/similar", "/teaching", "/accuracy", "/", message)
    wait_for(lambda: "Confusion matrix" in get("/accuracy"), 600)
    time_each("/teaching", "/accuracy?threshold=0.95")
