"""All speed and memory figures but the peers': python -m benchmarks.speed CORPUS [PART]...

A CORPUS is a folder {train,test}/{ham,spam}/ with one message a file; stores are made of all such
folders beside it. It needs root, Debian's
postfix, dovecot-imapd, procmail and time, 15 GB of scratch space and about 25 minutes.
"""

import argparse
import contextlib
import sys
import tempfile
from pathlib import Path

from benchmarks import journal, learning, proxy, ways_in
from benchmarks.bench import Bench

PARTS = {
    part.__name__: part
    for part in (
        proxy.workers,
        proxy.sizes,
        proxy.port_25,
        proxy.connections,
        proxy.hostile,
        proxy.long_run,
        ways_in.milter,
        ways_in.pipe,
        ways_in.imap,
        journal.journal,
        learning.mailboxes,
        learning.hook,
        learning.small_store,
        learning.medium_store,
        learning.large_store,
        learning.huge_store,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=lambda text: Path(text).resolve(), metavar="CORPUS")
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        bench = Bench(options.corpus, Path(scratch), stack)
        for name in options.parts or PARTS:
            PARTS[name](bench)


if __name__ == "__main__":
    main()
