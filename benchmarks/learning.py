"""Learning and the commands, on small and large stores."""

import os
import shutil
import statistics
import subprocess
import tempfile

from benchmarks.bench import latencies, p99, seconds, timed_command
from mailfilter.state import shipped
from tests.support import wait_for
from tests.support.mail import HAM, SPAM, as_mbox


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


def _correct(site):
    """Drop one message; return a test of whether its model is live."""
    before = (site.state / "models/current").read_text()
    site.write("spam.eml", SPAM)
    site.write("state/drop/spam/spam.eml", SPAM)
    return lambda: (
        (now := (site.state / "models/current").read_text()) != before
        and f"model_live model={now.strip()}" in site.log
    )


def small_store(bench):
    site = _store(bench, 1000).start()
    print(f"  a correction is live after {seconds(lambda: wait_for(_correct(site))):.1f} s")
    _commands(site)


def medium_store(bench):
    site = _store(bench, 10_000).start()
    print(f"  a correction is live after {seconds(lambda: wait_for(_correct(site))):.1f} s")
    _commands(site)


def large_store(bench):
    site = _store(bench, 100_000).start()
    calm = latencies(site.port, bench.mail, lambda count: count < 4000)
    busy, is_live = [], _correct(site)
    elapsed = seconds(
        lambda: busy.extend(latencies(site.port, bench.mail, lambda n: n % 50 or not is_live()))
    )
    print(
        f"  a correction is live after {elapsed:.0f} s under load; 99th percentile "
        f"{p99(calm):.1f} ms before, {p99(busy):.1f} ms meanwhile"
    )
    _commands(site)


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
