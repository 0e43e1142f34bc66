"""Checks of a site's set-up. Each yields findings, and each failure comes with its fix."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    outcome: Literal["ok", "note", "FAIL"]
    topic: str
    text: str
    fix: str = ""
