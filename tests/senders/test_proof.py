"""SPF, DKIM and DMARC, against a name server of our own."""

import time
from ipaddress import ip_address

import pytest
from dkim.canonicalization import Relaxed, Simple
from hypothesis import given, settings
from hypothesis import strategies as st

from mailfilter.policy import Envelope
from mailfilter.senders import resolver
from mailfilter.senders.proof import Inquiry
from mailfilter.senders.signatures import canonical_body
from tests.support.mail import ham_from
from tests.support.names import signed
from tests.support.wire import crlf

ANN, DOMAIN, CLIENT = "ann@firm.example", "firm.example", "192.0.2.7"
MAIL = crlf(ham_from(ANN))


@pytest.fixture
def proof(name_server, tmp_path, monkeypatch):
    (tmp_path / "resolv.conf").write_text(f"nameserver {name_server.address}\n")
    monkeypatch.setattr(resolver, "_SETTINGS", str(tmp_path / "resolv.conf"))
    resolver._resolver.cache_clear()
    name_server.publish(DOMAIN, spf=f"ip4:{CLIENT} -all")
    name_server.publish("evil.example", spf="+all")

    def proof(raw, sender="x@evil.example", client="198.51.100.1", author=ANN, seconds=2):
        envelope = Envelope(sender, (), ip_address(client), helo=DOMAIN)

        def pieces():
            return (raw[at : at + 5000] for at in range(0, len(raw), 5000))

        return Inquiry(author, envelope, pieces, time.monotonic() + seconds).of_author()

    return proof


def test_what_proves_an_author(proof, name_server):
    name_server.texts[f"mail.{DOMAIN}"] = f"v=spf1 mx:{DOMAIN} -all"
    name_server.others = {(DOMAIN, "MX"): f"5 mx.{DOMAIN}.", (f"mx.{DOMAIN}", "A"): "192.0.2.25"}
    name_server.publish(f"sub.{DOMAIN}", dmarc=None)
    assert proof(signed(MAIL, DOMAIN)) == proof(signed(MAIL, DOMAIN, b"simple")) == "proven"
    assert proof(signed(signed(MAIL, f"sub.{DOMAIN}"), "evil.example")) == "proven"
    assert proof(signed(MAIL, DOMAIN) + b" \t" * 50_000 + b"\r\n" * 50_000) == "proven"
    assert proof(MAIL, ANN, CLIENT) == proof(MAIL, "", CLIENT) == "proven"
    assert proof(MAIL, f"bounces@mail.{DOMAIN}", "192.0.2.25") == "proven"
    asked = len(name_server.asked)
    assert proof(signed(MAIL, DOMAIN)) == "proven" and len(name_server.asked) == asked


def test_no_trick_turns_a_forgery_into_anything_else(proof):
    good = signed(MAIL, DOMAIN)
    for raw in (
        MAIL,
        signed(MAIL, "evil.example"),
        good.replace(b"Agenda", b"Invoice"),
        good + b"Pay here.\r\n",
        good + b" " * 3_000_000 + b"x\r\n",
        signed(MAIL, DOMAIN, length=True) + b"Pay here.\r\n",
        b"From: ann@firm.example\r\n" + good,
        b"Odd : line\r\n" + MAIL,
        good.replace(b"s=s;", b"s=" + b"x" * 99 + b";"),
        good.replace(b"a=rsa-sha256", b"a=ed25519-sha256"),
        good.replace(b" b=", b" b=" + b" " * 3000 + b"!"),
        b"DKIM-Signature: d=firm.example; \xff\r\n" * 50 + MAIL,
    ):
        assert proof(raw) == "forged", raw[:400]
    assert proof(MAIL, ANN) == proof(MAIL, "%{x}\udcff@..firm.example") == "forged"
    assert proof(MAIL, author=f"ann@sub.{DOMAIN}") == "forged"


@pytest.mark.parametrize(
    ("record", "unsigned", "signed_by_subdomain"),
    [
        ("v=DMARC1; p=none", "unproven", "proven"),
        ("v=DMARC1;p = Quarantine; adkim=s", "forged", "forged"),
        ("something else", "unproven", "proven"),
    ],
)
def test_the_dmarc_record_counts(proof, name_server, record, unsigned, signed_by_subdomain):
    name_server.texts[f"_dmarc.{DOMAIN}"] = record
    name_server.publish(f"sub.{DOMAIN}", dmarc=None)
    assert (proof(MAIL), proof(signed(MAIL, f"sub.{DOMAIN}"))) == (unsigned, signed_by_subdomain)


def test_a_look_up_that_fails_proves_nothing_and_forges_nothing(proof, name_server):
    assert proof(MAIL) == "forged"  # now the policy is in the cache
    name_server.is_down = True
    assert proof(signed(MAIL, DOMAIN), seconds=0.1) == "unproven"
    assert proof(MAIL, ANN, CLIENT, seconds=0.1) == "unproven"


@settings(max_examples=1500)
@given(
    st.lists(st.sampled_from([b"a", b" ", b"\t", b"\r\n", b"\r"]), max_size=14),
    st.integers(1, 6),
    st.booleans(),
)
def test_a_body_in_any_pieces_has_the_canonical_form_that_dkimpy_gives(parts, size, is_relaxed):
    body = b"".join(parts) + b"\r\n"
    pieces = [body[at : at + size] for at in range(0, len(body), size)]
    expected = (Relaxed if is_relaxed else Simple).canonicalize_body(body)
    assert b"".join(canonical_body(pieces, is_relaxed)) == expected
