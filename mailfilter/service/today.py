"""Today's counts of accepted, flagged and rejected mail, which outlast a restart."""

import contextlib
import json
import time

from mailfilter.counters import ACTIONS, Counters
from mailfilter.state import State, replace_file

_SAVE_SECONDS = 30


def saved_counts(state: State) -> dict[str, int]:
    with contextlib.suppress(OSError, ValueError, KeyError):
        saved = json.loads(state.today.read_bytes())
        if saved["day"] == _day():
            return {action: int(saved["counts"][action]) for action in ACTIONS}
    return dict.fromkeys(ACTIONS, 0)


class Today:
    def __init__(self, state: State, counters: Counters) -> None:
        self._state, self._counters = state, counters
        self._day = _day()
        self._offset = self._saved = saved_counts(state)
        self._next_save = 0.0

    def counts(self) -> dict[str, int]:
        totals = {action: int(self._counters.total(action)) for action in ACTIONS}
        if self._day != _day():
            self._day, self._offset = _day(), {action: -total for action, total in totals.items()}
        return {action: total + self._offset[action] for action, total in totals.items()}

    def save(self, now: bool = False) -> None:
        counts = self.counts()
        if counts != self._saved and (now or time.monotonic() > self._next_save):
            self._saved, self._next_save = counts, time.monotonic() + _SAVE_SECONDS
            with contextlib.suppress(OSError):  # not worth more than the mail
                replace_file(
                    self._state.today,
                    json.dumps({"format": 1, "day": self._day, "counts": counts}).encode(),
                )


def _day() -> str:
    return time.strftime("%Y-%m-%d")
