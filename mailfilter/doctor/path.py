"""Try the way that mail takes, as far as RCPT. No message is ever sent."""

import contextlib
import smtplib
from collections.abc import Iterator

from mailfilter.config import Address, Settings
from mailfilter.doctor.finding import Finding
from mailfilter.mta import wiring
from mailfilter.mta.placements import Placement
from mailfilter.mta.postfix import Postfix
from mailfilter.service.control import ask_daemon
from mailfilter.state import State
from mailfilter.upstream.gate import DOCTOR_HELO, GREETING_SECONDS

_MILTER_IS_DOWN = "Service unavailable - try again later"  # as Postfix puts it
_SEE_LOGS = "see `journalctl -u mailfilter` and Postfix's log"


def through_us(postfix: Postfix, placement: Placement, settings: Settings) -> Iterator[Finding]:
    """Yields only what is wrong, or could not be tried."""
    before = _probes_seen(settings)
    if before is None:
        text = "the daemon is not running, so all mail is deferred"
        yield Finding("FAIL", "mail path", text, "sudo systemctl start mailfilter")
        return
    if not settings.balancers and placement != "milter":
        # Postfix's lines name loopback, whatever we listen on.
        address = (
            settings.listen
            if placement == "port-25"
            else settings.listen._replace(host="127.0.0.1")
        )
        reply = _begin_mail(address, forwarding=placement == "before-queue")
        if not reply.startswith(("2", "5")):
            text = f"the filter at {address} takes no mail: {reply}"
            yield Finding("FAIL", "mail path", text, _SEE_LOGS)
            return
    fronts = wiring.fronts(postfix, settings)
    asks_at_once = placement in ("before-queue", "milter")
    for entrance in wiring.entrances(postfix, settings) if asks_at_once else ():
        if any("speed_adjust" in postfix.value(front, "smtpd_proxy_options") for front in fronts):
            continue  # it would come to us only with a whole message
        before = _probes_seen(settings)
        reply = _begin_mail(
            Address(entrance.host or "127.0.0.1", entrance.port or 25), "postmaster"
        )
        reached_us = _probes_seen(settings) != before
        if reply.startswith("2") and not reached_us:
            text = f"`{entrance.name}` takes mail without asking us; it has not read its new lines"
            yield Finding("FAIL", "mail path", text, "sudo postfix reload")
        elif reply.startswith("4") and (reached_us or _MILTER_IS_DOWN in reply):
            yield Finding("FAIL", "mail path", f"mail through us is deferred: {reply}", _SEE_LOGS)
        elif not reached_us:
            yield Finding("note", "mail path", f"`{entrance.name}` could not be tried: {reply}")


def _probes_seen(settings: Settings) -> int | None:
    report = ask_daemon(State(settings.state_dir))
    return int(report.get("probes", 0)) if report else None


def _begin_mail(address: Address, recipient: str | None = None, forwarding: bool = False) -> str:
    """Return the last reply, or why there was none."""
    try:
        with contextlib.closing(
            smtplib.SMTP(*address.from_this_machine(), DOCTOR_HELO, 2 * GREETING_SECONDS)
        ) as smtp:
            smtp.ehlo()
            if forwarding:
                smtp.docmd(f"XFORWARD ADDR=127.0.0.1 HELO={DOCTOR_HELO}")
            code, text = smtp.docmd("MAIL FROM:<>")
            if recipient and code == 250:
                code, text = smtp.docmd(f"RCPT TO:<{recipient}>")
            with contextlib.suppress(OSError):
                smtp.quit()
            return f"{code} {text.decode(errors='replace')}"
    except OSError as error:
        return f"no answer ({error.strerror or error})"
