"""`mailfilter filter`: one message in, and the same out with our headers.

The command asks the daemon over a socket that any local user may open. It sends a line of JSON and
the message, and gets back a line of JSON: what to put into that very message, and nothing else.
"""

from typing import NamedTuple

VERSION = 1
PATIENCE_SECONDS = 60


class Stamping(NamedTuple):
    fields: str  # our header lines, with CRLF
    subject_tag: str | None
    only_observed: bool
    is_spam: bool
