"""The milter, `filter` and IMAP, as users call them."""

import shlex
import statistics
import subprocess
import time

from benchmarks.bench import cpu, latencies, memory, seconds
from mailfilter.mailboxes import read_path
from tests.support import HOST, free_port, wait_for
from tests.support.mail import TEST_STRING
from tests.support.postfix import Postfix
from tests.support.provider import Provider


def milter(bench):
    for where in (f"inet:{HOST}:{free_port()}", "unix:mailfilter.sock"):
        mta = bench.stack.enter_context(Postfix(smtpd_milters=where, virtual_transport="discard"))
        own = where.replace("inet:", "").replace("unix:", f"unix:{mta.folder}/queue/")
        site = bench.site().start(milter=own)
        before = cpu(site.process.pid)
        waits = latencies(mta.port, bench.mail, lambda count: count < 2000, pause=0)
        spent = 1000 * (cpu(site.process.pid) - before) / len(waits)
        print(
            f"milter, {where[:4]}: {spent:.2f} ms of CPU, {statistics.median(waits):.1f} ms in all"
        )
        site.stop()


def pipe(bench):
    site = bench.site()
    recipe = f"DEFAULT={site.folder}/inbox/\n:0fw\n| {shlex.join(site.command('filter'))}\n"
    command = ["procmail", "-pm", site.write("procmailrc", recipe.encode())]

    def deliver(raw):
        return 1000 * seconds(lambda: subprocess.run(command, input=raw, check=True))

    for name in ("alone", "with the daemon"):
        times = list(map(deliver, bench.mail[:40]))
        large = deliver(bench.mail[0] + b"more of the text\n" * 600_000)
        print(f"procmail, {name}: {statistics.median(times):.0f} ms,", end=" ")
        print(f"{max(times):.0f} at worst; 10 MB: {large:.0f} ms")
        if not site.process:
            site.start()
    copies = [path.read_bytes() for path in site.folder.glob("inbox/new/*")]
    assert len(copies) == 82 and all(b"X-Spam-Probability" in copy for copy in copies)


def imap(bench):
    provider = bench.stack.enter_context(Provider())
    for count in (5000, 100_000):
        box, store = provider.mailbox(f"u{count}"), bench.scratch / f"mailbox-{count}"
        bench.write_store(store, count)
        for label, folder in (("ham", "INBOX"), ("spam", "Junk")):
            found = read_path(store / f"{label}.mbox", 2**40)
            box.fill((b"Received: id %d\n%b" % (n, m.raw) for n, m in enumerate(found)), folder)
        site = bench.site(learned=False, accounts=[provider.account(f"u{count}")])
        first = seconds(lambda site=site: site.run("imap", "--once"))
        later = seconds(lambda site=site: _start(site))
        waits = [_until_in_junk(box, number) for number in range(10)]
        print(
            f"imap, {count} messages: first run {first:.0f} s, {sum(site.examples())} learned;",
            f"later start {later:.1f} s; spam in Junk after {statistics.median(waits):.2f} s,",
            f"{max(waits):.2f} at worst; {memory(site):.0f} MiB",
        )
        site.stop()


def _start(site):
    site.start("imap")
    wait_for(lambda: "event=account_ready" in site.log)


def _until_in_junk(box, number):
    def in_junk():
        return box.imap.folder_status("Junk", "MESSAGES")[b"MESSAGES"]

    box.imap.select_folder("Junk", readonly=True), box.imap.unselect_folder()
    before = in_junk()
    time.sleep(1.5)
    started = time.perf_counter()
    box.imap.append("INBOX", b"Received: new %d\n" % number + TEST_STRING)
    wait_for(lambda: in_junk() > before)
    return time.perf_counter() - started
