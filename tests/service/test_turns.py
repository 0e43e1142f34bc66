"""No waiting input holds up another, or takes it along when it fails."""

import time
from pathlib import Path

import pytest

from mailfilter.drop.folder import Extent
from mailfilter.drop.turns import SETTLE_SECONDS, Turns
from mailfilter.state import State

STATE = State(Path("/state"))
MAILBOX, OTHER_MAILBOX = STATE.drop / "ham/large", STATE.drop / "ham/other"


def move(user, number=0):
    return STATE.moves / f"{number}-ab-{user}.spam.eml"


@pytest.fixture
def look(monkeypatch):
    """Let some seconds pass, with these sizes at their end, and return what is ready."""
    clock, turns = [1.0], Turns(STATE)
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])

    def after(seconds, sizes):
        clock[0] += seconds
        turns.see({path: Extent(size, 0, 0, 1) for path, size in sizes.items()})
        return turns.ready(clock[0])

    after.turns = turns
    return after


def test_a_move_waits_only_for_the_same_users_next_moves(look):
    sizes = {move("ann"): 9, move("bob"): 9, MAILBOX: 1}
    assert look(0, sizes) == []
    sizes |= {move("bob", 1): 9, move("cy"): 9, MAILBOX: 2}
    assert look(SETTLE_SECONDS + 0.1, sizes) == [move("ann")]
    del sizes[move("ann")]
    sizes[MAILBOX] = 3
    assert set(look(SETTLE_SECONDS + 0.1, sizes)) == {move("bob"), move("bob", 1), move("cy")}


def test_after_a_death_each_large_input_is_tried_alone_and_new_ones_go_first(look):
    sizes = {MAILBOX: 9 * 2**20, OTHER_MAILBOX: 2**21, move("ann"): 9, move("ann", 1): 9}
    look(0, sizes)
    look.turns.note_death(look(2, sizes))
    assert look(1, sizes) == []
    for wanted in ([move("ann"), move("ann", 1)], [OTHER_MAILBOX]):
        assert look(2, sizes) == wanted
        sizes = {path: size for path, size in sizes.items() if path not in wanted}
    for deaths in range(1, 8):
        assert look(301, sizes) == [MAILBOX] and look.turns.deaths([MAILBOX]) == deaths
        look.turns.note_death([MAILBOX])
    sizes[move("bob")] = 9
    look(0, sizes)
    assert look(2, sizes) == [move("bob")] and look.turns.deaths([move("bob")]) == 0
