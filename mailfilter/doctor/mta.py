"""Checks of the MTA, through the proxy's own upstream code. No message is ever sent."""

import asyncio
import ipaddress
import os
import re
import shutil
import subprocess
from collections.abc import Iterator

from mailfilter.config import Settings
from mailfilter.config.loading import command_line
from mailfilter.doctor import Finding
from mailfilter.policy import may_reject
from mailfilter.upstream import client as identity
from mailfilter.upstream.client import Client, Endpoint
from mailfilter.upstream.connection import UpstreamError
from mailfilter.upstream.gate import GREETING_SECONDS, Upstream

# Reserved for documentation (RFC 5737 and RFC 2606). They are only named, never contacted.
_OUTSIDER, _ELSEWHERE = Endpoint(identity.parse_ip("203.0.113.77"), 25025), "example.com"
_LOOPBACK = Endpoint(identity.parse_ip("127.0.0.1"), 25)


def _lines(placement: str) -> str:
    return (
        f"`{command_line('init', '--print', '--placement', placement)}` shows the lines for the MTA"
    )


def upstream(settings: Settings) -> Iterator[Finding]:
    return iter(asyncio.run(_probe(settings)))


async def _probe(settings: Settings) -> list[Finding]:
    mta, exposed = Upstream(settings, " ESMTP mailfilter "), _takes_outsiders(settings)
    lines = _lines(
        "port-25" if exposed else "after-queue" if settings.after_queue else "before-queue"
    )
    try:
        (await mta.open(Client(_LOOPBACK, _LOOPBACK, trusted=True), {})).quit()
    except UpstreamError as error:
        fix = f"start it, and check `upstream` and that both sides agree on proxy_protocol; {lines}"
        return [Finding("FAIL", "MTA", f"{settings.upstream}: {error}", fix)]
    findings = [Finding("ok", "MTA", f"{settings.upstream} answers, and is not this filter")]
    if not exposed:
        return [
            *findings,
            Finding(
                "ok",
                "relaying",
                "only trusted peers can reach us, so the MTA in front of us decides",
            ),
        ]
    if public := [
        str(net) for net in settings.trusted_peers if net.is_global and net.num_addresses > 256
    ]:
        findings.append(
            Finding(
                "FAIL",
                "relaying",
                f"all of {public[0]} may relay",
                "keep trusted_peers to your own hosts",
            )
        )
    unnamed = (identity.UNAVAILABLE, identity.UNAVAILABLE)
    try:
        connection = await mta.open(
            Client(_OUTSIDER, _LOOPBACK, False, f"mail.{_ELSEWHERE}", unnamed), {}
        )
        ours = connection.name.encode()
        await connection.ask(b"MAIL FROM:<>", GREETING_SECONDS)
        targets = (b"doctor@" + _ELSEWHERE.encode(), b"doctor%" + _ELSEWHERE.encode() + b"@" + ours)
        accepted = [
            t for t in targets if (await connection.ask(b"RCPT TO:<%b>" % t, GREETING_SECONDS)).ok
        ]
        connection.quit()
    except UpstreamError as error:
        return [
            *findings,
            Finding("FAIL", "identity", f"outside clients would get a 4xx: {error}", lines),
        ]
    method = "a PROXY header" if settings.proxy_protocol else "XCLIENT"
    findings.append(Finding("ok", "identity", f"the MTA takes the client's address by {method}"))
    if accepted:
        fix = (
            "in Postfix, narrow mynetworks and end smtpd_relay_restrictions with "
            "reject_unauth_destination; in Exim, check relay_from_hosts"
        )
        return [
            *findings,
            Finding(
                "FAIL",
                "relaying",
                f"open relay: the MTA lets an outsider send to {accepted[0].decode()}",
                fix,
            ),
        ]
    return [*findings, Finding("ok", "relaying", "the MTA refuses to relay for an outsider")]


def _takes_outsiders(settings: Settings) -> bool:
    try:
        address = ipaddress.ip_address(settings.listen.host.replace("localhost", "127.0.0.1"))
    except ValueError:
        return True
    private = address.is_loopback and identity.within(address, settings.trusted_peers)
    return not private or settings.proxy_protocol or bool(settings.balancers)


def postfix(settings: Settings) -> Iterator[Finding]:
    postconf = shutil.which("postconf", path=f"{os.environ.get('PATH', '')}:/usr/sbin")
    if not postconf:
        return
    runs = [
        subprocess.run([postconf, flags], capture_output=True, text=True, errors="replace")
        for flags in ("-nx", "-Px")
    ]
    if any(run.returncode for run in runs):
        yield Finding("note", "Postfix", "its settings cannot be read, so they are not checked")
        return
    text = "".join(run.stdout for run in runs)
    after, before = (
        re.search(rf"(?m)^(?:\S+/)?{name} = .*:{settings.listen.port}$", text)
        for name in ("content_filter", "smtpd_proxy_filter")
    )
    if after and may_reject(settings):
        yield Finding(
            "FAIL",
            "Postfix",
            "we are its content_filter, where a rejection would bounce to a forged sender",
            "set after_queue: true",
        )
    elif after or before:
        yield Finding(
            "ok",
            "Postfix",
            "it hands mail to us "
            f"{'after its queue, and we never reject' if after else 'before its queue'}",
        )
    elif not _takes_outsiders(settings):
        yield Finding(
            "note",
            "Postfix",
            f"it hands no mail to port {settings.listen.port} yet; {_lines('before-queue')}",
        )
