"""Measure mailfilter and its peers in one run, on one core.

    python -m benchmarks.side_by_side speed CORPUS...      CPU and memory, as a median of runs
    python -m benchmarks.side_by_side learning CORPUS...   CPU to learn 10,000 messages
    python -m benchmarks.side_by_side accuracy CORPUS...   the peers' 1-AUC %, for accuracy.json

It needs root and Debian's rspamd, redis-server, postfix, spampd, spamd and bogofilter.
"""

import argparse
import json
import os
import random
import statistics
import sys
import tempfile
from pathlib import Path

from sklearn.metrics import roc_auc_score

from benchmarks.bench import varied
from benchmarks.peers.bogofilter import Bogofilter
from benchmarks.peers.harness import HOST, LABELS, SINK_PORT, SMTP_PORT, Peer
from benchmarks.peers.measuring import isolate, measure_smtp, measured
from benchmarks.peers.postfix import BehindPostfix
from benchmarks.peers.rspamd import Rspamd, RspamdBayes
from benchmarks.peers.spamassassin import SpamAssassin, SpamAssassinBayes

NOT_THE_FILTER = ("master", "postfix", "smtp-sink")


class Mailfilter(Peer):
    """One worker, and rejection off so that every message makes the whole trip."""

    milter_socket, proxy_port = None, SMTP_PORT

    def _start(self):
        settings = (
            f"listen: {HOST}:{self.proxy_port}\nupstream: {HOST}:{SINK_PORT}\n"
            "state_dir: state\nworkers: 1\nthresholds: {reject: null}"
        )
        if self.milter_socket:
            settings += f"\nmilter: unix:{self.milter_socket}"
        self.command = (
            sys.executable,
            "-m",
            "mailfilter",
            "--config",
            self._write("mailfilter.yaml", settings),
        )

    def train(self, paths, label):
        self._run(*self.command, "learn", f"--{label}", paths[0].parent)

    def train_mixed(self, entries):
        self._run(*self.command, "learn", entries[0][1].parents[1])

    def _scan(self, paths):
        lines = self._run(*self.command, "score", "--json", *paths).splitlines()
        return [{"log_odds": json.loads(line)["log_odds"]} for line in lines]

    def start_smtp(self):
        self.spawn("mailfilter", SMTP_PORT, *self.command, "serve")


class MailfilterMilter(BehindPostfix, Mailfilter):
    """In the place that rspamd has."""

    milter_socket, proxy_port = "milter.sock", SMTP_PORT + 7

    def start_smtp(self):
        self.spawn("mailfilter", self.proxy_port, *self.command, "serve")
        super().start_smtp()


def entries(corpus, part):
    found = [
        (label, path) for label in LABELS for path in sorted((corpus / part / label).iterdir())
    ]
    random.Random(0).shuffle(found)
    return found


def cost(peer, corpus, messages):
    """CPU and memory are the filter's own. Wall time is the whole path: for rspamd, Postfix too."""
    train, test = entries(corpus, "train"), [path for _, path in entries(corpus, "test")]
    with peer:
        with measured(peer, len(train)) as learning:
            peer.train_mixed(train)
        smtp = measure_smtp(peer, (test * 10)[:messages])
    assert not isinstance(peer, Mailfilter) or set(smtp["replies"]) == {250}
    return {
        "smtp_cpu_ms": sum(
            v for k, v in smtp["cpu_ms_per_message"].items() if k not in NOT_THE_FILTER
        ),
        "smtp_wall_ms": 1000 / smtp["messages_per_s"],
        "learn_cpu_ms": sum(learning["cpu_ms_per_message"].values()),
        "memory_mib": sum(v for k, v in smtp["pss_mib"].items() if k not in NOT_THE_FILTER),
    }


def speed(corpus, options):
    peers = {
        "mailfilter": (Mailfilter, 1000),
        "milter": (MailfilterMilter, 1000),
        "rspamd": (lambda: Rspamd(learn_all=True), 1000),
        "spampd": (SpamAssassin, 200),
    }
    results = {name: [] for name in options.only or peers}
    for _ in range(options.runs):  # in turns, since a shared machine's speed drifts
        for name, runs in results.items():
            make, messages = peers[name]
            runs.append(cost(make(), corpus, messages))
    for name, runs in results.items():
        medians = {key: round(statistics.median(run[key] for run in runs), 2) for key in runs[0]}
        print(corpus.name, name, json.dumps(medians), flush=True)


def learning(corpus, options):
    """The corpus's own mail, with some words made new."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "train")
        for number, (label, raw) in enumerate(varied(sorted(corpus.glob("*/*/*")), 10_000)):
            (folder / label).mkdir(parents=True, exist_ok=True)
            (folder / label / f"{number}.eml").write_bytes(raw)
        Path(scratch).chmod(0o755)
        for name, make in {
            "mailfilter": Mailfilter,
            "rspamd": lambda: Rspamd(learn_all=True),
        }.items():
            runs = []
            for _ in range(options.runs):
                with make() as peer, measured(peer, 10_000) as result:
                    peer.train_mixed(entries(Path(scratch), "train"))
                runs.append(result["cpu_s"])
            print(corpus.name, name, f"{statistics.median(runs)} s of CPU", flush=True)


def accuracy(corpus, options):
    peers = {
        "bogofilter": Bogofilter(),
        "spamassassin-bayes": SpamAssassinBayes(),
        "rspamd-bayes": RspamdBayes(),
        "rspamd-bayes-learn-all": RspamdBayes(learn_all=True),
    }
    labels, paths = zip(*entries(corpus, "test"), strict=True)
    errors = {}
    for name in options.only or peers:
        with peers[name] as peer:
            peer.train_mixed(entries(corpus, "train"))
            errors[name] = round(100 - 100 * roc_auc_score(labels, peer.score(paths)), 4)
    print(f'"{corpus.name}": {json.dumps(errors)}', flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=("speed", "learning", "accuracy"))
    parser.add_argument(
        "corpora", type=lambda text: Path(text).resolve(), nargs="+", metavar="CORPUS"
    )
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", action="append", metavar="FILTER")
    options = parser.parse_args()
    isolate()
    os.umask(0o022)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for corpus in options.corpora:
        {"speed": speed, "learning": learning, "accuracy": accuracy}[options.what](corpus, options)


if __name__ == "__main__":
    main()
