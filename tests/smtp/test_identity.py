"""Promise 3, where it needs an MTA that misbehaves. tests/mta has the real ones."""

import ssl

import pytest
import trustme

from mailfilter.upstream.client import endpoint, proxy_header
from tests.support import OUTSIDER, wait_for
from tests.support.mail import HAM, TEST_STRING
from tests.support.wire import Client, crlf, send

XCLIENT = "XCLIENT NAME ADDR PORT"
FROM_AFAR = proxy_header(endpoint(("2001:db8::7", 4000)), endpoint(("192.0.2.1", 25)))


@pytest.fixture
def guarded(site, recorder):
    return site.start(upstream=recorder.port, trusted_peers=["127.0.0.1"])


@pytest.mark.parametrize(
    ("offer", "reply"),
    [
        ("XFORWARD NAME ADDR", "220 x"),
        ("XCLIENT NAME HELO", "220 x"),
        (XCLIENT, "250 Ok"),
        (XCLIENT, "550 No"),
    ],
)
def test_an_outsider_gets_a_4xx_unless_the_mta_takes_its_address(guarded, recorder, offer, reply):
    recorder.extensions.append(offer)
    recorder.replies["XCLIENT"] = reply
    assert send(guarded.port, HAM).startswith("250")  # leaves a trusted connection to reuse
    recorder.commands.clear()
    assert send(guarded.port, HAM, OUTSIDER).startswith("451")
    assert not any(command.startswith("MAIL") for command in recorder.commands)


def test_trust_that_is_withdrawn_ends_on_open_connections_too(guarded):
    with Client(guarded.port) as client:
        assert client.send(crlf(HAM)).startswith("250")
        guarded.reconfigure(trusted_peers=[])
        assert client.send(crlf(HAM)).startswith("451")


def test_an_outsiders_own_xclient_and_xforward_are_not_obeyed(guarded, recorder):
    recorder.extensions += [XCLIENT, "XFORWARD ADDR"]
    with Client(guarded.port, OUTSIDER) as client:
        assert "XCLIENT" not in client.offers and "XFORWARD" not in client.offers
        assert client.ask("XCLIENT ADDR=127.0.0.1").startswith("550")
        assert client.ask("XFORWARD ADDR=127.0.0.1").startswith("550")
        assert client.send(crlf(HAM)).startswith("250")
    told, hello = recorder.commands[1:3]
    assert told.startswith("XCLIENT NAME=[") and told.endswith(f"ADDR={OUTSIDER}")
    assert hello == "EHLO client.example"


def test_a_trusted_peer_that_names_its_client_gives_up_its_trust(guarded, recorder):
    recorder.extensions.append(XCLIENT)
    with Client(guarded.port) as client:
        assert client.ask("XCLIENT ADDR=192.0.2.9 NAME=far.example HELO=far").startswith("220")
        client.ask("EHLO near")
        assert client.ask("XCLIENT ADDR=127.0.0.1").startswith("550")
        assert client.send(crlf(HAM)).startswith("250")
    assert any("NAME=far.example" in c and c.endswith("ADDR=192.0.2.9") for c in recorder.commands)
    assert "EHLO far" in recorder.commands


def test_forwarded_attributes_stay_text_and_reach_the_exceptions(site, recorder):
    recorder.extensions.append("XFORWARD ADDR HELO")
    site.start(upstream=recorder.port, never_reject={"clients": ["192.0.2.0/24"]})
    with Client(site.port) as client:
        client.ask("XFORWARD ADDR=192.0.2.9 NAME=far HELO=a+0D+0ADATA")
        assert client.send(crlf(TEST_STRING)).startswith("250")
        assert client.send(crlf(TEST_STRING)).startswith("550")
    assert [c for c in recorder.commands if c.startswith("XF")] == [
        "XFORWARD ADDR=192.0.2.9 HELO=a+0D+0ADATA"
    ]


def test_a_balancer_must_name_its_client_and_lends_no_trust(site, recorder):
    recorder.extensions.append(XCLIENT)
    site.start(upstream=recorder.port, balancers=["127.0.0.1"])
    for header in (b"PROXY UNKNOWN\r\n", FROM_AFAR[:12] + b"\x20\0\0\0"):
        with Client(site.port, first=header) as client:
            assert client.send(crlf(HAM)).startswith("451")
    for junk in (b"EHLO client.example\r\n", b"PROXY TCP4 1.2.3.4\r\n"):
        with Client(site.port, first=junk) as client:
            assert client.greeting == ""
    for header, address in (
        (FROM_AFAR, "IPV6:2001:db8::7"),
        (b"PROXY TCP4 192.0.2.9 192.0.2.1 1 25\r\n", "192.0.2.9"),
    ):
        with Client(site.port, first=header) as client:
            assert client.send(crlf(HAM)).startswith("250")
        assert any(command.endswith(f"ADDR={address}") for command in recorder.commands)
    assert len(recorder.messages) == 2


@pytest.mark.parametrize("header", [FROM_AFAR, b"PROXY TCP4 192.0.2.9 192.0.2.1 1 25\r\n"])
def test_nobody_else_may_send_a_proxy_header(guarded, recorder, header):
    with Client(guarded.port, first=header + b"EHLO x\r\nMAIL FROM:<>\r\n", helo=None) as client:
        assert b"250" not in client.file.read()
    assert not recorder.commands


def test_starttls_drops_injected_commands_and_takes_up_a_renewal(site, recorder):
    def issue():
        authority, context = trustme.CA(), ssl.create_default_context()
        authority.configure_trust(context)
        certificate = authority.issue_cert("mx.example.net")
        site.write("cert.pem", certificate.cert_chain_pems[0].bytes())
        return context, certificate.private_key_pem.bytes()

    def deliver(context):
        with Client(site.port) as client:
            client.start_tls(context, injected=b"MAIL FROM:<injected@example.org>\r\n")
            assert "STARTTLS" not in client.offers and "AUTH" not in client.offers
            assert client.send(crlf(HAM) + b"x" * 2_000_000).startswith("250")

    old, key = issue()
    site.write("key.pem", key)
    site.start(upstream=recorder.port, tls={"certificate": "cert.pem", "key": "key.pem"})
    deliver(old)
    with Client(site.port) as client:
        client.ask("STARTTLS")
        client.ask("not a handshake")
    new, key = issue()
    wait_for(lambda: "event=reload_failed" in site.log)  # the key has not come yet
    deliver(old)
    site.write("key.pem", key)
    wait_for(lambda: "event=settings_reloaded" in site.log)
    site.status()
    deliver(new)
    assert not any("injected" in command for command in recorder.commands)


def test_an_mta_that_refuses_every_proxy_header_costs_a_4xx(site, recorder):
    recorder.replies["greeting"] = "554 SMTP synchronization error"
    site.start(upstream=recorder.port, proxy_protocol=True, trusted_peers=[])
    assert send(site.port, HAM).startswith("451")
