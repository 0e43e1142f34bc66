"""Whether a message is from whom it says: SPF, DKIM and DMARC's alignment (RFC 7489).

Calls block, and the libraries are slow to import. No Authentication-Results header is believed,
since anyone can write one.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import spf

from mailfilter.addresses import domain_of
from mailfilter.message.domains import registered_domain
from mailfilter.policy import Envelope
from mailfilter.policy.standing import AuthorProof, SpfResult
from mailfilter.senders import resolver
from mailfilter.senders.signatures import Signatures, has_body


class _Dmarc(NamedTuple):
    disowns_failures: bool = False  # its policy is quarantine or reject
    exact_dkim: bool = False
    exact_spf: bool = False


_UNREAD_DMARC = _Dmarc(exact_dkim=True, exact_spf=True)  # true whatever the record says


@dataclass
class Inquiry:
    """Into one message. Each question is put once, and only when its answer is wanted."""

    author: str
    envelope: Envelope
    message: Callable[[], Iterator[bytes]] | None  # in pieces, with CRLF; None if it is not whole
    deadline: float  # for all look-ups, by time.monotonic

    def of_author(self) -> AuthorProof:
        """A look-up that fails proves nothing and forges nothing."""
        if self.is_proven():
            return "proven"
        is_unsure = self.message is None or self._signatures.is_unsure
        is_unsure |= self._is_aligned(self._envelope_domain) and self.of_envelope == "unknown"
        return "forged" if not is_unsure and self._dmarc.disowns_failures else "unproven"

    def is_proven(self) -> bool:
        return self._passes_by_spf() or self._passes_by_dkim()

    def needs_its_signature(self) -> bool:
        """Whether a DMARC check behind us would refuse it, once its signature were broken."""
        return bool(self._signatures) and self._dmarc.disowns_failures and not self._passes_by_spf()

    @cached_property
    def of_envelope(self) -> SpfResult:
        envelope, left = self.envelope, self.deadline - time.monotonic()
        if envelope.client is None or left <= 0:
            return "unknown"
        local = envelope.sender.rpartition("@")[0] or "postmaster"
        sender = f"{local}@{self._envelope_domain}"
        try:
            result, _ = spf.check2(str(envelope.client), sender, envelope.helo, querytime=left)
        except Exception:  # pyspf raises errors of many kinds for a malformed name or record
            return "fail"
        if result == "temperror":
            return "unknown"
        return "pass" if result == "pass" else "fail"

    def _passes_by_spf(self) -> bool:
        domain = self._envelope_domain
        return (
            self._is_aligned(domain)
            and (domain == self._domain or not self._dmarc.exact_spf)
            and self.of_envelope == "pass"
        )

    def _passes_by_dkim(self) -> bool:
        bodies = self._signatures.bodies_vouched_for(self.deadline)
        return any(self.message and has_body(self.message(), body) for body in bodies)

    @cached_property
    def _signatures(self) -> Signatures:
        def counts(domain: str) -> bool:
            return self._is_aligned(domain) and (
                domain == self._domain or not self._dmarc.exact_dkim
            )

        return Signatures(next(self.message(), b"") if self.message else b"", counts)

    @cached_property
    def _domain(self) -> str:
        return domain_of(self.author)

    @cached_property
    def _envelope_domain(self) -> str:
        """A bounce has no sender, and goes by its HELO name (RFC 7208 section 2.4)."""
        return domain_of(self.envelope.sender or f"@{self.envelope.helo}")

    def _is_aligned(self, domain: str) -> bool:
        return bool(domain) and registered_domain(domain) == registered_domain(self._domain)

    @cached_property
    def _dmarc(self) -> _Dmarc:
        if not self._domain:
            return _Dmarc()
        try:
            for domain in dict.fromkeys((self._domain, registered_domain(self._domain))):
                if tags := _dmarc_tags(domain, self.deadline):
                    policy = tags.get("p") if domain == self._domain else tags.get("sp", tags["p"])
                    disowns = policy in ("quarantine", "reject")
                    return _Dmarc(disowns, tags.get("adkim") == "s", tags.get("aspf") == "s")
        except resolver.NoReply:
            return _UNREAD_DMARC
        return _Dmarc()


def _dmarc_tags(domain: str, deadline: float) -> dict[str, str] | None:
    texts = resolver.texts(f"_dmarc.{domain}", deadline)
    bare = ["".join(text.decode("latin-1").lower().split()) for text in texts]
    found = [text for text in bare if text.startswith("v=dmarc1")]
    if len(found) != 1:  # RFC 7489 section 6.6.3
        return None
    pairs = (pair.partition("=") for pair in found[0].split(";"))
    return {"p": "none"} | {name: value for name, _, value in pairs}


def _look_up_for_spf(name: str, kind: str, strict: object, seconds: float) -> list[Any]:
    def value_of(record: Any) -> object:
        if kind == "MX":
            return record.preference, record.exchange.to_text(True)
        if kind == "PTR":
            return record.target.to_text(True)
        return record.strings if kind == "TXT" else record.address

    try:
        found = resolver.records(name, kind, time.monotonic() + seconds)
    except resolver.NoReply:
        raise spf.TempError("DNS") from None
    return [((name, kind), value_of(record)) for record in found]


spf.DNSLookup = _look_up_for_spf  # pyspf has no other way to be given a resolver
