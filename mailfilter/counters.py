"""Counts that all workers share: metrics, heartbeats and open connections.

They live in one block of shared memory with a row for each worker. A worker writes only its own
row, so nothing needs a lock and a killed worker leaves nothing half done.
"""

import mmap
import time
import zlib
from bisect import bisect_left

from mailfilter.memory import memory_file

ACTIONS = ("accept", "flag", "reject")
ERRORS = ("upstream", "scoring", "journal")
JOURNAL_TROUBLES = ("slow", "full", "broken")
HISTOGRAMS = {
    "probability": (0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999, float("inf")),
    "latency": (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, float("inf")),
}

_BUCKETS = {name: [f"{name} {end}" for end in ends] for name, ends in HISTOGRAMS.items()}
_NAMES = (
    *ACTIONS,
    *ERRORS,
    *(each for name in HISTOGRAMS for each in (*_BUCKETS[name], f"{name} sum")),
    "dropped lines",  # of the log
    "probes",  # transactions that `doctor` began
    "heartbeat",  # from here on, a row is cleared when its worker dies
    "wants snapshot",
    *(f"journal {trouble}" for trouble in JOURNAL_TROUBLES),  # when it last was; 0 once it is over
    "connections",
)
_COLUMN = {name: column for column, name in enumerate(_NAMES)}
_CLIENT_SLOTS = 8192  # clients share a slot by hash, which can only make the limit stricter
_ROW = len(_NAMES) + _CLIENT_SLOTS


class Counters:
    def __init__(self, descriptor: int, row: int = 0) -> None:
        self.descriptor = descriptor
        self._cells = memoryview(mmap.mmap(descriptor, 0)).cast("d")
        self._own = row * _ROW

    @classmethod
    def create(cls, workers: int) -> "Counters":
        return cls(memory_file(bytes(workers * _ROW * 8)))

    def add(self, name: str, amount: float = 1) -> None:
        self._cells[self._own + _COLUMN[name]] += amount

    def set(self, name: str, value: float) -> None:
        self._cells[self._own + _COLUMN[name]] = value

    def own(self, name: str) -> float:
        return self._cells[self._own + _COLUMN[name]]

    def highest(self, name: str) -> float:
        return max(self._cells[_COLUMN[name] :: _ROW])

    def observe(self, name: str, value: float) -> None:
        self.add(_BUCKETS[name][bisect_left(HISTOGRAMS[name], value)])
        self.add(f"{name} sum", value)

    def total(self, name: str) -> float:
        return sum(self._cells[_COLUMN[name] :: _ROW])

    def add_client(self, client: bytes, amount: int) -> float:
        """Count a client's connections up or down, and return how many it has in all."""
        column = len(_NAMES) + zlib.crc32(client) % _CLIENT_SLOTS
        self._cells[self._own + column] += amount
        return sum(self._cells[column::_ROW])

    def beat(self) -> None:
        self.set("heartbeat", time.monotonic())

    def last_beat(self, row: int) -> float:
        """When that worker last ran, or 0 if it has not started yet."""
        return self._cells[row * _ROW + _COLUMN["heartbeat"]]

    def ask_for_snapshot(self) -> None:
        self.set("wants snapshot", 1)

    def take_wish_for_snapshot(self, row: int) -> bool:
        cell = row * _ROW + _COLUMN["wants snapshot"]
        if wished := bool(self._cells[cell]):
            self._cells[cell] = 0
        return wished

    def release(self, row: int) -> None:
        """A dead worker holds no connections. What it counted stays."""
        for cell in range(row * _ROW + _COLUMN["heartbeat"], (row + 1) * _ROW):
            self._cells[cell] = 0.0
