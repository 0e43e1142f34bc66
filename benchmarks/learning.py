"""Learning and the commands, on small and large stores."""

import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time

from benchmarks import page
from benchmarks.bench import cpu, latencies, p99, seconds, timed_command
from benchmarks.journal import fill_journal
from mailfilter.drop.turns import SETTLE_SECONDS
from mailfilter.pipe.asking import ask_daemon
from mailfilter.state import State, shipped
from tests.support import HOST, free_port, wait_for
from tests.support.mail import HAM, as_mbox, made_up
from tests.support.wire import crlf


def _store(bench, count):
    site = bench.site(learned=False)
    folder = bench.write_store(site.folder / "in", count)
    print("learn {:,} examples: {} s, {} MB".format(count, *timed_command(site, "learn", folder)))
    shutil.rmtree(folder)
    return site


def _commands(site):
    one = site.write("one.eml", HAM)
    for words in (["--help"], ["status"], ["score", one], ["explain", one]):
        print(
            f"  {words[0]}: {statistics.median(timed_command(site, *words)[0] for _ in range(5))} s"
        )
    for words in (
        ["evaluate"],
        ["export", site.folder / "out"],
        ["learn", "--ham", one],
        ["undo"],
        ["forget", site.folder / "spam.eml"],
    ):
        print("  {}: {} s, {} MB".format(words[0], *timed_command(site, *words)), flush=True)
    site.stop()
    shutil.rmtree(site.folder)


def _until_live(site, raw, name):
    """Seconds from the end of the drop folder's wait until a worker has the new model."""

    def model():
        return re.search(r"model=(\w+)", ask_daemon(State(site.state), crlf(raw), None).fields)[1]

    before = model()
    site.write(f"state/drop/spam/{name}.eml", raw)
    started = time.perf_counter()
    wait_for(lambda: model() != before)
    return time.perf_counter() - started - SETTLE_SECONDS


def _correct(site, count=3):
    before, waits = cpu(site.process.pid), []
    for number in range(count):
        waits.append(_until_live(site, made_up("ham", number), number))
        site.receipt(f"{number}.eml"), time.sleep(1)
    spent = (cpu(site.process.pid) - before) / count
    print(
        f"  a correction is live after {statistics.median(waits):.2f} s, {max(waits):.2f} at "
        f"worst, for {spent:.1f} s of CPU"
    )
    site.write("spam.eml", made_up("ham", 0))


def small_store(bench):
    site = _store(bench, 1000).start()
    _correct(site), _commands(site)


def medium_store(bench):
    site = _store(bench, 10_000).start()
    _correct(site), _commands(site)


def large_store(bench):
    site = _store(bench, 100_000)
    fill_journal(State(site.state))
    site.start(web=f"{HOST}:{free_port()}", journal={"copies": "all"})
    calm = latencies(site.port, bench.mail, lambda count: count < 2000)
    page.screens(site)
    _correct(site, 9)
    wait_for(lambda: site.status()["daemon"]["training"], 600)
    during = _until_live(site, made_up("ham", 99), "late")
    busy = latencies(site.port, bench.mail, lambda count: count < 2000)
    print(
        f"  during the rebuild, a correction is live after {during:.2f} s; 99th percentile "
        f"{p99(calm):.1f} ms before, {p99(busy):.1f} ms meanwhile"
    )
    site.stop()
    _commands(site)


def huge_store(bench):
    site = _store(bench, 300_000)
    one = site.write("one.eml", HAM)
    print("  a rebuild: {} s, {} MB".format(*timed_command(site, "learn", "--ham", one)))
    _correct(site.start())
    site.stop()
    shutil.rmtree(site.folder)


def mailboxes(bench):
    site, data = bench.site(), as_mbox(bench.mail)
    elapsed, _ = timed_command(site, "score", site.write("test.mbox", data * 5))
    print(f"score on an mbox: {5 * len(bench.mail) / elapsed:.0f} messages/s")
    with (site.folder / "ham.mbox").open("wb") as file:
        while file.tell() < 2**31:
            file.write(data)
    print(
        "read a 2 GB mbox: {} s, {} MB".format(
            *timed_command(bench.site(learned=False), "learn", site.folder / "ham.mbox")
        )
    )
    os.unlink(site.folder / "ham.mbox")


def hook(bench):
    with tempfile.TemporaryDirectory() as folder:
        script = (
            shipped("config/dovecot/teach").read_text().replace("/var/lib/mailfilter/moves", folder)
        )
        times = [
            seconds(
                lambda raw=raw: subprocess.run(
                    ["sh", "-c", script, "teach", "spam"], input=raw, check=True
                )
            )
            for raw in bench.mail[:200]
        ]
    print(
        f"the Dovecot hook: {1000 * statistics.median(times):.0f} ms, at worst "
        f"{1000 * max(times):.0f}"
    )
