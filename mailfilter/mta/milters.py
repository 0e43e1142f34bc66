"""Put our milter into Postfix's lists of milters, and take it out again. No I/O.

The lists get a parameter of ours at their end, which each smtpd sets for itself. So the site's own
milters stay in main.cf, and a later change to them still counts everywhere.
"""

import re
from dataclasses import replace
from pathlib import Path

from mailfilter.config import Address, Settings
from mailfilter.errors import UserError
from mailfilter.mta.postfix import Postfix
from mailfilter.mta.services import Service

SWITCH = "mailfilter_milter"
INCOMING, OUTGOING = "mailfilter_incoming", "mailfilter_outgoing"
SUBMISSION_PORTS = (465, 587)
_ADDED_TO = {"smtpd_milters": SWITCH, "non_smtpd_milters": OUTGOING}
_OUR_ENDING = re.compile(rf"[ ,]*\$(?:{SWITCH}|{OUTGOING})\b")
_OTHER_LIST = re.compile(r"\$(?:non_smtpd_milters\b|[{(]non_smtpd_milters[})])")
_BRIEF_PATIENCE = "connect_timeout=5s, command_timeout=5s, content_timeout=15s"
_LOGINS_ONLY = re.compile(r"permit_sasl_authenticated[ ,]+reject$")


def in_postfix(milter: Address | Path, queue: Path) -> str:
    """As Postfix writes it. Only a path within its queue works from inside a chroot too."""
    if isinstance(milter, Path):
        return f"unix:{milter.relative_to(queue) if milter.is_relative_to(queue) else milter}"
    return f"inet:{milter.from_this_machine()}"


def own_parameters(milter: Address | Path, queue: Path, is_judging: bool) -> dict[str, str]:
    """While we are down, incoming mail must wait, or forged verdicts would get in."""
    where = in_postfix(milter, queue)
    own = {SWITCH: "", OUTGOING: f"{{ {where}, default_action=accept, {_BRIEF_PATIENCE} }}"}
    if is_judging:  # Postfix warns of a parameter that nothing uses
        own[INCOMING] = f"{{ {where}, default_action=tempfail }}"
    return own


def main_cf_lines(milter: Address | Path, is_judging: bool) -> str:
    """As a comment, to go with the lines for master.cf."""
    own = own_parameters(milter, Path("/var/spool/postfix"), is_judging)
    lines = [f"{name} = {value}" for name, value in own.items()]
    lines += (f"{name} = YOUR OTHER MILTERS, ${ours}" for name, ours in _ADDED_TO.items())
    return (
        "# In main.cf:\n"
        + "".join(f"#   {line}".rstrip() + "\n" for line in lines)
        + f"# And on the submission services:\n#   -o {SWITCH}=${OUTGOING}\n"
    )


def wanted_main_cf(
    postfix: Postfix, settings: Settings | None, is_judging: bool = False
) -> dict[str, str]:
    """All that main.cf is to set: with our milter as those settings have it, or without it."""
    wanted = {k: v for k, v in postfix.main_cf.items() if k not in (SWITCH, INCOMING, OUTGOING)}
    for name, ours in _ADDED_TO.items():
        written = wanted.get(name, "")
        theirs = _OUR_ENDING.sub("", written).lstrip(" ,")
        if settings and settings.milter:
            # Or an smtpd would get our milter from both lists.
            other = _OUR_ENDING.sub("", wanted.get("non_smtpd_milters", "")).lstrip(" ,")
            theirs = _OTHER_LIST.sub(other.replace("\\", "\\\\"), theirs)
            wanted[name] = f"{theirs}, ${ours}" if theirs else f"${ours}"
        elif theirs:
            wanted[name] = theirs
        elif written:
            del wanted[name]
    if settings and settings.milter:
        _require_reachable(settings.milter, postfix)
        wanted |= own_parameters(settings.milter, postfix.queue, is_judging)
    return wanted


def _require_reachable(milter: Address | Path, postfix: Postfix) -> None:
    is_jailed = any(each.command == "smtpd" and each.chroot == "y" for each in postfix.services)
    if isinstance(milter, Path) and is_jailed and not milter.is_relative_to(postfix.queue):
        raise UserError(
            f"Postfix cannot reach {milter} from its chroot; put the socket under {postfix.queue}, "
            "or set `milter` to a port"
        )


def judges(service: Service) -> bool:
    return service.options.get(SWITCH) == f"${INCOMING}"


def without_milter(service: Service) -> Service:
    options = {name: value for name, value in service.options.items() if name != SWITCH}
    if "smtpd_milters" in options:
        options["smtpd_milters"] = _OUR_ENDING.sub("", options["smtpd_milters"]).lstrip(" ,")
    return replace(service, options=options)


def with_milter(service: Service, direction: str) -> Service:
    """`direction` is INCOMING or OUTGOING."""
    options = service.options | {SWITCH: f"${direction}"}
    if (own := options.get("smtpd_milters")) is not None:
        options["smtpd_milters"] = f"{own},${SWITCH}" if own else f"${SWITCH}"
    return replace(service, options=options)


def takes_submissions(service: Service) -> bool:
    """By its port, or by letting in nobody without a login."""
    checks = (value for name, value in service.options.items() if name.endswith("_restrictions"))
    is_for_users = service.port in SUBMISSION_PORTS or any(map(_LOGINS_ONLY.search, checks))
    return service.command == "smtpd" and service.kind == "inet" and is_for_users
