"""What the speed benchmarks share: mail, a sink, a cheap load generator, and meters."""

import asyncio
import itertools
import random
import re
import statistics
import subprocess
import time
from pathlib import Path

import uvloop

from benchmarks.peers.harness import process_tree, pss_mib
from tests.support import HOST, free_port, is_listening, wait_for
from tests.support.mail import as_mbox
from tests.support.site import Site
from tests.support.wire import crlf, framed, send


class Bench:
    def __init__(self, corpus, scratch, stack):
        self.corpus, self.scratch, self.stack = corpus, scratch, stack
        self.mail = [path.read_bytes() for path in sorted(corpus.glob("test/*/*"))]
        random.Random(0).shuffle(self.mail)
        self.sink_port, self._numbers = free_port(), itertools.count()
        self.sink = stack.enter_context(
            subprocess.Popen(
                ["/usr/sbin/smtp-sink", "-u", "nobody", f"{HOST}:{self.sink_port}", "1024"]
            )
        )
        stack.callback(self.sink.terminate)
        wait_for(lambda: is_listening(self.sink_port))

    def site(self, learned=True, **settings):
        site = Site(
            self.scratch / str(next(self._numbers)),
            upstream=self.sink_port,
            thresholds={"reject": None},
        )
        site.configure(**settings)
        self.stack.callback(site.stop)
        if learned:
            site.run("learn", self.corpus / "train")
        return site

    def write_store(self, folder, count):
        """From all corpora beside ours."""
        folder.mkdir()
        for label, raw in varied(sorted(self.corpus.parent.glob("*/t*/*am/*")), count):
            with (folder / f"{label}.mbox").open("ab") as file:
                file.write(as_mbox([raw]))
        return folder


def varied(paths, count):
    """Distinct examples: those messages again and again, with a tenth of the words made new."""
    chance = random.Random(count)
    chance.shuffle(paths)
    for number in range(count):
        path = paths[number % len(paths)]
        header, gap, body = path.read_bytes().partition(b"\n\n")
        words = body.split(b" ")
        for at in chance.sample(range(len(words)), len(words) // 10):
            words[at] = b"%x" % chance.randrange(200_000) if words[at].isalpha() else words[at]
        yield path.parent.name, b"Cc: %d@example.org\n" % number + header + gap + b" ".join(words)


def cpu(pid):
    return sum(process_tree(pid).values())


def memory(site):
    return pss_mib(process_tree(site.process.pid))


def private_memory(pid):
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return sum(map(int, re.findall(r"Private_\w+:\s+(\d+)", rollup))) / 1024


def flood(port, messages, count, connections=8):
    """Send `count` messages over pipelined connections, and return how long that took."""
    wires, numbers = [framed(crlf(raw)) for raw in messages[:2000]], iter(range(count))

    async def client():
        reader, writer = await asyncio.open_connection(HOST, port)
        await reader.readline()
        writer.write(b"HELO load.example\r\n")
        await reader.readline()
        for number in numbers:
            writer.write(b"MAIL FROM:<a@example.org>\r\nRCPT TO:<b@example.net>\r\nDATA\r\n")
            await reader.readuntil(b"<CR><LF>\r\n")
            writer.write(wires[number % len(wires)])
            assert (await reader.readline()).startswith(b"250")
        writer.close()

    async def clients():
        await asyncio.gather(*(client() for _ in range(connections)))

    return seconds(lambda: uvloop.run(clients()))


def latencies(port, messages, go_on, pause=0.005):
    """Milliseconds for each message, on a connection of its own, while `go_on(count)` holds."""
    found = []
    for raw in itertools.cycle(messages):
        if not go_on(len(found)):
            return found
        started = time.perf_counter()
        assert send(port, raw).startswith("250")
        found.append(1000 * (time.perf_counter() - started))
        time.sleep(pause)


def p99(values):
    return statistics.quantiles(values, n=100)[98]


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def timed_command(site, *words):
    """Seconds and peak megabytes. A small parent, because a child inherits its parent's peak."""
    report = site.folder / "time"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run(
        ["/usr/bin/time", "-f", "%e %M", "-o", report, *site.command(*words)], check=True, **quiet
    )
    elapsed, kilobytes = report.read_text().split()
    return float(elapsed), int(kilobytes) // 1024
