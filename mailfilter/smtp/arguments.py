"""The arguments of MAIL and RCPT, for the log and the policy. It is the MTA that judges them."""

import re
from typing import NamedTuple

from mailfilter.upstream.relay import EnvelopeLine

NOT_IN_A_COMMAND = re.compile(r"[\0\r]")
_QUOTED = r'"(?>(?:\\.|[^"\\])*)"'
_PATH = re.compile(rf"[^:]*:\s*(?:<(?:@[^:>]*:)?((?>(?:{_QUOTED}|[^>])*))>|(\S*))")
_SIZE = re.compile(r"\sSIZE=([0-9]{1,20})(?!\S)", re.IGNORECASE)


class Path(NamedTuple):
    address: str
    line: EnvelopeLine

    @property
    def announced_size(self) -> int:
        found = _SIZE.search(self.line.parameters)
        return int(found[1]) if found else 0


def read_path(verb: str, argument: str | None) -> Path | None:
    if not argument or NOT_IN_A_COMMAND.search(argument) or not (found := _PATH.match(argument)):
        return None
    line = EnvelopeLine(f"{verb} {found[0]}", argument[found.end() :])
    return Path(found[1] or found[2] or "", line)
