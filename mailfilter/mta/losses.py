"""What a site's Postfix uses that a placement cannot keep."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from mailfilter.config import Settings
from mailfilter.errors import UserError
from mailfilter.mta import run
from mailfilter.mta.placements import PLACEMENTS, Placement
from mailfilter.mta.postfix import Postfix
from mailfilter.mta.services import Service, words
from mailfilter.mta.wiring import entrances, fronts

_STAGES = ("client", "helo", "sender", "relay", "recipient", "data", "end_of_data")
_KEY_AND_RESULT = re.compile(r"(?m)^(?:!?/(?:\\.|[^/\\\n])*/\S*|[^#\s]\S*)[ \t]+(\w+)")
_READ_AS_TEXT = ("cidr", "pcre", "regexp", "texthash")
_LISTED_BY_POSTMAP = ("btree", "cdb", "dbm", "hash", "lmdb")
_ASKED_OVER_A_NETWORK = ("ldap", "memcache", "mysql", "pgsql", "socketmap", "sqlite", "tcp")
_PREFERRED = ("before-queue", "after-queue", "milter", "port-25")
_NO_LIMIT = 2**31 - 1
# An smtpd with a proxy filter writes no queue file, and these act on one.
_QUEUE_ACTIONS = ("BCC", "DISCARD", "FILTER", "HOLD", "REDIRECT")
_NEEDING_THE_CONNECTION = (
    "check_ccert_access",
    "permit_tls_all_clientcerts",
    "permit_tls_clientcerts",
    "reject_plaintext_session",
    "reject_unauth_pipelining",
)


def losses(bare: Postfix, placement: Placement, settings: Settings) -> list[str]:
    """`bare` is Postfix without any placement's lines."""
    smtpds = fronts(bare, settings)
    found = [loss for front in smtpds for loss in _of_front(bare, front, placement, settings)]
    if placement == "port-25" and any(e.command == "postscreen" for e in entrances(bare, settings)):
        found.append("postscreen")
    if placement in ("before-queue", "port-25") and any(
        each.options != smtpds[0].options for each in smtpds
    ):
        found.append("different options for each address on port 25")
    return list(dict.fromkeys(found))


def unlistable(bare: Postfix, placement: Placement, settings: Settings) -> str | None:
    """Name the checks whose answers we cannot see, if the placement would lose some answers."""
    sources = []
    for front in fronts(bare, settings) if placement == "before-queue" else ():
        for before, word in pairwise(["", *_restrictions(bare, front)]):
            kind = word.removeprefix("proxy:").partition(":")[0]
            if before == "check_policy_service" or kind in _ASKED_OVER_A_NETWORK:
                sources.append(word)
    if not sources:
        return None
    return (
        f"what {', '.join(dict.fromkeys(sources))} answers cannot be listed; before-queue keeps "
        f"all but {', '.join(_QUEUE_ACTIONS)}, and after-queue keeps those too, except FILTER"
    )


def size_limit(postfix: Postfix, settings: Settings) -> int:
    """The largest message that it takes on port 25."""
    limits = [postfix.value(front, "message_size_limit") for front in fronts(postfix, settings)]
    return max((int(limit) or _NO_LIMIT for limit in limits if limit.isdecimal()), default=0)


def remedy(bare: Postfix, settings: Settings) -> str:
    for placement in sorted(PLACEMENTS, key=_PREFERRED.index):
        if not losses(bare, placement, settings):
            return f"{placement} keeps that; run: sudo mailfilter connect --placement {placement}"
    lost = "; ".join(f"{p} loses {losses(bare, p, settings)[0]}" for p in PLACEMENTS)
    return f"no placement keeps everything ({lost}), so one of these has to go"


def _of_front(
    postfix: Postfix, front: Service, placement: Placement, settings: Settings
) -> Iterator[str]:
    restrictions = _restrictions(postfix, front)
    if placement != "port-25" and (other := postfix.value(front, "smtpd_proxy_filter")):
        yield f"the other smtpd_proxy_filter, {other}"
    if placement == "before-queue":
        yield from _actions(restrictions, _QUEUE_ACTIONS)
    elif placement == "after-queue":
        yield from _actions(restrictions, ("FILTER",))  # it would take mail past us
        if other := postfix.value(front, "content_filter"):
            yield f"the other content_filter, {other}"
    elif placement == "milter":
        if "no_milters" in postfix.value(front, "receive_override_options"):
            yield "no_milters in receive_override_options"
    else:
        yield from (name for name in _NEEDING_THE_CONNECTION if name in restrictions)
        if postfix.value(front, "smtpd_sasl_auth_enable") == "yes":
            yield "logins on port 25 (smtpd_sasl_auth_enable)"
        if postfix.value(front, "smtpd_tls_security_level") == "encrypt":
            yield "mandatory TLS (smtpd_tls_security_level)"
        if postfix.value(front, "smtpd_upstream_proxy_protocol") and not settings.balancers:
            yield "the balancer in front of Postfix, until it is listed under `balancers`"


def _restrictions(postfix: Postfix, front: Service) -> list[str]:
    """With those of the restriction classes, which any table may name."""
    names = [f"smtpd_{stage}_restrictions" for stage in _STAGES]
    names += words(postfix.value(front, "smtpd_restriction_classes"))
    return [word for name in names for word in words(postfix.value(front, name))]


def _actions(restrictions: list[str], actions: tuple[str, ...]) -> Iterator[str]:
    for before, word in pairwise(["", *restrictions]):
        # In a client, HELO, sender or recipient list, a table may also stand alone.
        if ":" in word and before != "check_policy_service":
            found = {action.upper() for action in _first_words_of_results(word)}
            yield from (f"the {action} action in {word}" for action in actions if action in found)


def _first_words_of_results(table: str) -> list[str]:
    """None for a table that cannot be listed, such as one in SQL or LDAP."""
    kind, _, name = table.removeprefix("proxy:").partition(":")
    if kind == "static":
        return name.strip("{ }").split()[:1]
    if kind == "inline":
        return re.findall(r"=\s*(\w+)", name)
    if kind in ("pipemap", "unionmap"):
        return [word for inner in words(name[1:-1]) for word in _first_words_of_results(inner)]
    try:
        if kind in _LISTED_BY_POSTMAP:
            text = run("postmap", "-s", f"{kind}:{name}")
        elif kind in _READ_AS_TEXT and name.startswith("{"):
            text = "\n".join(entry[1:-1].strip() for entry in words(name[1:-1]))
        elif kind in _READ_AS_TEXT:
            text = Path(name).read_text(errors="replace")
        else:
            return []
    except (OSError, UserError):  # Postfix cannot use it either
        return []
    return _KEY_AND_RESULT.findall(re.sub(r"\n[ \t]+", " ", text))
