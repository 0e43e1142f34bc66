"""Checks of the MTA behind us, through the proxy's own upstream code. No message is ever sent."""

import asyncio
import contextlib
from collections.abc import Iterator

from mailfilter.config import Settings
from mailfilter.config.loading import command_line
from mailfilter.doctor.finding import Finding
from mailfilter.errors import UserError
from mailfilter.mta import program, run
from mailfilter.mta.placements import placement_of, takes_outsiders
from mailfilter.upstream.client import UNAVAILABLE, Client, Endpoint, parse_ip
from mailfilter.upstream.connection import UpstreamError
from mailfilter.upstream.gate import ANY_FILTER, GREETING_SECONDS, Refused, SpeaksLmtp, Upstream

# Reserved for documentation (RFC 5737 and RFC 2606). They are only named, never contacted.
_OUTSIDER, _ELSEWHERE = Endpoint(parse_ip("203.0.113.77"), 25025), "example.com"
_LOOPBACK = Endpoint(parse_ip("127.0.0.1"), 25)
_OWN_HOSTS = 256  # a public network with more addresses is not one site's


def upstream(settings: Settings) -> Iterator[Finding]:
    return iter(asyncio.run(_probe(settings)))


async def _probe(settings: Settings) -> list[Finding]:
    mta = Upstream(settings, ANY_FILTER)
    lines = command_line("init", "--print", "--placement", placement_of(settings))
    connect = f"`sudo {command_line('connect')}` sets Postfix up, and `{lines}` shows the lines"
    try:
        (await mta.open(Client(_LOOPBACK, _LOOPBACK, trusted=True), {})).quit()
    except UpstreamError as error:
        fix = f"start it, and check `upstream` and proxy_protocol on both sides; {connect}"
        if isinstance(error, SpeaksLmtp):
            fix = "point `upstream` at the MTA that delivers to it"
        return [Finding("FAIL", "MTA", f"{settings.upstream}: {error}", fix)]
    findings = [Finding("ok", "MTA", f"{settings.upstream} answers, and is not this filter")]
    if not takes_outsiders(settings):
        text = "only trusted peers can reach us, so the MTA in front of us decides"
        return [*findings, Finding("ok", "relaying", text)]
    for network in settings.trusted_peers:
        if network.is_global and network.num_addresses > _OWN_HOSTS:
            fix = "keep trusted_peers to your own hosts"
            findings.append(Finding("FAIL", "relaying", f"all of {network} may relay", fix))
    try:
        relayed_to = await _try_relaying(mta)
    except UpstreamError as error:
        text = f"outside clients would get a 4xx: {error}"
        return [*findings, Finding("FAIL", "identity", text, connect)]
    method = "a PROXY header" if settings.proxy_protocol else "XCLIENT"
    findings.append(Finding("ok", "identity", f"the MTA takes the client's address by {method}"))
    if relayed_to:
        text = f"open relay: the MTA lets an outsider send to {relayed_to}"
        fix = (
            "in Postfix, narrow mynetworks and end smtpd_relay_restrictions with "
            "reject_unauth_destination; in Exim, check relay_from_hosts"
        )
        return [*findings, Finding("FAIL", "relaying", text, fix)]
    return [*findings, Finding("ok", "relaying", "the MTA refuses to relay for an outsider")]


async def _try_relaying(mta: Upstream) -> str | None:
    """Return a foreign recipient that the MTA accepts from an outsider, if there is one."""
    outsider = Client(_OUTSIDER, _LOOPBACK, False, f"mail.{_ELSEWHERE}", (UNAVAILABLE, UNAVAILABLE))
    try:
        connection = await mta.open(outsider, {})
    except Refused:
        return None
    try:
        await connection.ask(b"MAIL FROM:<>", GREETING_SECONDS)
        for target in (f"doctor@{_ELSEWHERE}", f"doctor%{_ELSEWHERE}@{connection.name}"):
            if (await connection.ask(f"RCPT TO:<{target}>".encode(), GREETING_SECONDS)).ok:
                return target
        return None
    finally:
        connection.quit()


def exim(settings: Settings) -> Iterator[Finding]:
    name = next(filter(program, ("exim4", "exim")), None)
    limit = ""
    if name and takes_outsiders(settings):
        with contextlib.suppress(UserError):
            limit = run(name, "-bP", "smtp_accept_max_per_host").partition("=")[2].strip()
    if limit.isdecimal() and int(limit):
        text = f"smtp_accept_max_per_host takes all clients for one, so only {limit} get in at once"
        yield Finding("FAIL", "Exim", text, "unset it, and set limits.connections_per_client")
