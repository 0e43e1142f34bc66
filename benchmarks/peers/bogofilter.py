"""bogofilter as a peer."""

import re
from collections.abc import Sequence
from pathlib import Path

from benchmarks.peers.harness import Label, Peer, Scores


class Bogofilter(Peer):
    """bogofilter with its built-in defaults. It has no daemon: one process does a whole batch."""

    thresholds = {"bayes": {"unsure": 0.45, "tag": 0.99}}

    def _start(self) -> None:
        (self.dir / "db").mkdir()

    def _bulk(self, mode: str, names: Sequence[str], ok: Sequence[int]) -> str:
        listing = "".join(f"{name}\n" for name in names)
        return self._run("bogofilter", "-C", "-d", "db", "-b", mode, stdin=listing, ok=ok)

    def train(self, paths: Sequence[Path], label: Label) -> None:
        with self._staged(paths) as names:
            self._bulk("-s" if label == "spam" else "-n", names, ok=(0,))
        counts = self._run("bogoutil", "-C", "-w", "db", ".MSG_COUNT").split()
        self.events[f"learned {label}"] = int(counts[-2 if label == "spam" else -1])

    def _scan(self, paths: Sequence[Path]) -> list[Scores]:
        with self._staged(paths) as names:
            output = self._bulk("-TT", names, ok=(0, 1, 2))  # spam, ham, unsure
        found = dict(re.findall(r"^(.+) ([\d.]+)$", output, re.M))
        return [{"bayes": float(found[name])} if name in found else {} for name in names]
