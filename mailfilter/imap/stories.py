"""What it means that a message has turned up in a folder, given where it has been. No I/O."""

from itertools import takewhile
from typing import Literal, NamedTuple

from mailfilter.imap.ledger import Stay


class Story(NamedTuple):
    kind: Literal["new mail", "crossing", "nothing"]
    sources: tuple[Stay, ...] = ()  # of a crossing; it is a move once the message has left one


def story_of(stay: Stay, history: list[Stay]) -> Story:
    """A crossing goes into or out of Junk. Only mail that we have never seen before is new.

    So what a person has taken out of Junk is never moved again, and what the provider files as
    Junk teaches nothing. Nor do our own moves.
    """
    earlier = [each for each in history if each.id < stay.id]
    if all(each.role == "sent" or _is_twin(each) for each in earlier):
        return Story("new mail" if stay.role == "inbox" else "nothing")
    if stay.role == "junk" and _is_on_its_way(earlier):
        return Story("nothing")
    places = [
        e for e in earlier if e.role in ("inbox", "kept", "junk") and e.task in (None, "move")
    ]
    across = takewhile(lambda each: (each.role == "junk") != (stay.role == "junk"), places[::-1])
    # Other folders may have copies of their own. Before a stay in Junk, there is only the past.
    sources = tuple(across)[: None if stay.role == "junk" else 1]
    return Story("crossing" if sources else "nothing", sources)


def _is_on_its_way(earlier: list[Stay]) -> bool:
    """We have moved it, and not seen it in Junk since. Other folders may have had copies."""
    of_junk = [each for each in earlier if each.role == "junk"]
    return bool(of_junk) and of_junk[-1].copy_from is not None


def _is_twin(earlier: Stay) -> bool:
    """It has come to the Inbox twice, and the first has not been judged yet."""
    return earlier.role == "inbox" and earlier.task == "settle"
