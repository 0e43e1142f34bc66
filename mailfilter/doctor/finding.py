"""The result of one check."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    outcome: Literal["ok", "note", "FAIL"]
    topic: str
    text: str
    fix: str = ""
