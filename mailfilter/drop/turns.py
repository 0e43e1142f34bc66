"""Which of the waiting inputs are learned next. None may hold up another for long. No I/O."""

import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from mailfilter.drop.folder import Extent, mover_of
from mailfilter.drop.process import pause_after
from mailfilter.state import State

SETTLE_SECONDS = 1.5
# How long what has settled waits for the rest of its burst, so that they are one batch.
_BURST_SECONDS, _MOVES_BURST_SECONDS = 3, 60
_HARMLESS_SIZE = 2**20  # bytes; an input this small is not what the trainer is killed for


@dataclass
class _Input:
    extent: Extent
    ready_at: float
    deaths: int = 0  # of the trainer, while it had this input


class Turns:
    def __init__(self, state: State) -> None:
        self._state = state
        self._inputs: dict[Path, _Input] = {}

    def __bool__(self) -> bool:
        return bool(self._inputs)

    @property
    def is_near(self) -> bool:
        """Whether an input is about to have its turn."""
        soon = time.monotonic() + SETTLE_SECONDS
        return any(each.ready_at <= soon for each in self._inputs.values())

    def see(self, extents: dict[Path, Extent]) -> None:
        """All that waits now."""
        settled_at, inputs = time.monotonic() + SETTLE_SECONDS, {}
        for path, extent in extents.items():
            known = inputs[path] = self._inputs.get(path) or _Input(extent, settled_at)
            if known.extent != extent:
                inputs[path] = _Input(extent, settled_at)
        self._inputs = inputs

    def ready(self, now: float) -> list[Path]:
        """`now` is when the last look at them began."""
        return self._ready_for_first_try(now) or self._ready_for_another(now)

    def deaths(self, paths: list[Path]) -> int:
        return min((self._inputs[path].deaths for path in paths), default=0)

    def note_death(self, paths: list[Path]) -> None:
        ready_at = time.monotonic() + pause_after(self.deaths(paths))
        for path in paths:
            self._inputs[path].deaths += 1
            self._inputs[path].ready_at = ready_at

    def _ready_for_first_try(self, now: float) -> list[Path]:
        """A burst is one user's moves, or all that was dropped."""
        bursts: dict[tuple[bool, str | None], dict[Path, float]] = defaultdict(dict)
        for path, each in self._inputs.items():
            if not each.deaths:
                is_move = path.parent == self._state.moves
                bursts[is_move, mover_of(self._state, path)][path] = now - each.ready_at
        ready = []
        for (is_move, _), waited in bursts.items():
            patience = _MOVES_BURST_SECONDS if is_move else _BURST_SECONDS
            if min(waited.values()) > 0 or max(waited.values()) > patience:
                ready += [path for path in waited if waited[path] > 0]
        return ready

    def _ready_for_another(self, now: float) -> list[Path]:
        """Each large input by itself, to find the guilty one. The small ones stay a batch."""
        due = [path for path, each in self._inputs.items() if each.deaths and each.ready_at < now]
        due.sort(key=lambda path: self._inputs[path].extent.size)
        return [path for path in due if self._inputs[path].extent.size < _HARMLESS_SIZE] or due[:1]
