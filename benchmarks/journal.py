"""The journal at a million entries: searching it, and pruning it while mail flows."""

import random
import statistics
import time

from benchmarks.bench import latencies, p99, seconds, timed_command
from mailfilter.journal import reading
from mailfilter.journal.entry import Entry
from mailfilter.journal.writing import Record, Writer
from mailfilter.state import State
from tests.support.mail import TEST_STRING
from tests.support.wire import send

ENTRIES, DAYS = 1_000_000, 29


def fill_journal(state):
    """A thousand recipients, of whom the first gets a tenth of the mail."""
    chance, writer, start = random.Random(0), Writer(state), time.time() - DAYS * 86400

    def entry(number):
        user = 0 if chance.random() < 0.1 else chance.randrange(1000)
        author = f"sender{chance.randrange(200_000)}@site{chance.randrange(30_000)}.example"
        return Entry(
            id=f"{chance.getrandbits(48):012x}",
            time=start + number * DAYS * 86400 / ENTRIES,
            client="192.0.2.7",
            helo="mail.site.example",
            sender=f"bounce-{number}-{author}",
            recipients=(f"user{user}@example.net",),
            size=40_000,
            action=chance.choice(["accept", "accept", "flag", "reject"]),
            reason="model",
            author=author,
            subject=f"About the usual length of a subject, number {number}",
            identity=chance.randbytes(16),
            probability=chance.random(),
            verdict="ham",
            model="0123456789ab",
        )

    for first in range(0, ENTRIES, 20_000):
        writer.write([Record(entry(number)) for number in range(first, first + 20_000)], 0)
    writer.database.close()


def journal(bench):
    site = bench.site(thresholds={"reject": 0.999})
    state = State(site.state)
    fill_journal(state)
    print(f"{ENTRIES:,} entries take {(state.journal / 'journal.db').stat().st_size >> 20} MB")
    for search in (
        ["--to", "user0@example.net"],
        ["--to", "user7@example.net", "--json"],
        ["--to", "nobody@example.net"],
        ["--to", "user0@example.net", "--action", "none"],
        ["--from", "@site7.example"],
        ["--subject", "in none of them"],
    ):
        elapsed = statistics.median(timed_command(site, "log", *search)[0] for _ in range(5))
        print(f"  log {' '.join(search)}: {elapsed} s")

    ham = [path.read_bytes() for path in sorted(bench.corpus.glob("train/ham/*"))[:500]]
    rejections = []

    def reject_one():
        replies = []
        rejections.append(1000 * seconds(lambda: replies.append(send(site.port, TEST_STRING))))
        assert replies[0].startswith("550")

    def is_pruning(count):
        if count % 20 == 0:
            reject_one()
        return count % 200 or reading.find(state, last_to_go.id)

    last_to_go = next(
        entry
        for entry in reading.newest_first(state, reading.Search(to="user7@example.net"))
        if entry.time < time.time() - 15 * 86400
    )
    calm, busy = latencies(site.start().port, ham, lambda count: count < 2000), []
    site.reconfigure(journal={"days": 15})
    elapsed = seconds(lambda: busy.extend(latencies(site.port, ham, is_pruning)))
    print(
        f"  pruning half of them takes {elapsed:.0f} s; 99th percentile {p99(calm):.1f} ms before, "
        f"{p99(busy):.1f} ms meanwhile; a rejection {statistics.median(rejections):.0f} ms, at "
        f"worst {max(rejections):.0f}"
    )
    site.stop()
