"""The three placements, with the snippets in config/postfix and Debian's Postfix."""

import base64
import os
import re
import subprocess
import time

import dkim
import pytest
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support import HOST, OUTSIDER, wait_for
from tests.support.mail import HAM, SPAM, TEST_STRING
from tests.support.postfix import PLAIN, snippet
from tests.support.wire import Client, crlf, framed, send

SETTINGS = {
    "before-queue": {},
    "after-queue": {"after_queue": True},
    "port-25": {"proxy_protocol": True, "trusted_peers": ["127.0.0.1"]},
    "port-25-xclient": {"trusted_peers": ["127.0.0.1"]},
}
RELAYING = (
    "v@elsewhere.example",
    "v%elsewhere.example@example.net",
    '"v@elsewhere.example"@example.net',
)


@pytest.fixture
def place(trained, postfix):
    """Start a placement; return the MTA and the port that the world would use."""

    def start(placement, settings=None, **main_cf):
        mta = postfix(snippet(placement), trained.port, **main_cf)
        trained.beside(mta, **SETTINGS[placement] if settings is None else settings)
        return mta, trained.port if placement.startswith("port-25") else mta.front

    return start


def signed(raw):
    key = rsa.generate_private_key(65537, 2048)
    private = key.private_bytes(
        pem.Encoding.PEM, pem.PrivateFormat.TraditionalOpenSSL, pem.NoEncryption()
    )
    public = key.public_key().public_bytes(pem.Encoding.DER, pem.PublicFormat.SubjectPublicKeyInfo)
    signature = dkim.sign(raw, b"s", b"example.org", private, canonicalize=(b"simple", b"simple"))
    return signature + raw, lambda *_, **__: b"v=DKIM1; k=rsa; p=" + base64.b64encode(public)


@pytest.mark.parametrize("placement", SETTINGS)
def test_mail_arrives_signed_and_scored_and_an_outsider_cannot_relay(place, trained, placement):
    mta, port = place(placement)
    raw, record = signed(
        crlf(
            b"Cc:  Odd   <spacing@example.org>\n\t(folded)\n"
            + HAM
            + b".dot \n\xc3\xa4\t\nFrom x\n"
            + b"y" * 3000
            + b"\n"
        )
    )
    assert send(port, b"X-Spam-Probability: 0.0000\r\n" + raw, OUTSIDER).startswith("250")
    (copy,) = mta.delivered()
    assert dkim.verify(crlf(copy), dnsfunc=record)
    (stated,) = re.findall(rb"X-Spam-Probability: (.*)", copy)
    assert f"{trained.score(copy)['probability']:.4f}" == stated.decode()
    assert trained.score(copy)["log_odds"] == trained.score(raw)["log_odds"]
    assert re.search(rb"Received: from client\.example \(unknown \[127\.0\.0\.2\]\)", copy)
    assert trained.has_logged(f"client={OUTSIDER} sender=")
    wait_for(lambda: re.search(rf"(orig_)?client=unknown\[{OUTSIDER}\]", mta.log))
    for recipient in RELAYING:
        assert "Relay access denied" in send(port, HAM, OUTSIDER, to=[recipient])
    assert send(port, HAM, to=RELAYING[:1]).startswith("250")  # loopback keeps its trust

    reply = send(port, SPAM, OUTSIDER)
    if placement == "after-queue":
        assert b"X-Spam-Flag: YES" in mta.delivered(2)[1]
    else:
        assert reply.startswith("550 5.7.1")
    assert "FAIL" not in trained.run("doctor").stdout


def test_without_identity_passing_an_outsider_gets_a_4xx(site, postfix):
    site.start(upstream=postfix().port, trusted_peers=["127.0.0.1"])
    for recipient in (*RELAYING, "user@example.net"):
        assert send(site.port, HAM, OUTSIDER, to=[recipient]).startswith("451")
    site.configure(trusted_peers=[])
    assert "outside clients would get a 4xx" in site.run("doctor", status=1).stdout


@pytest.mark.parametrize("placement", ["port-25", "port-25-xclient"])
def test_the_mtas_checks_see_the_real_address_name_and_helo(place, placement):
    checks = (
        "check_helo_access inline:{{bad.example=REJECT by helo}},"
        "check_client_access "
        f"inline:{{{{{OUTSIDER}=REJECT by address}}, {{localhost=REJECT by name}}}}"
    )
    _, port = place(
        placement, SETTINGS[placement] | {"trusted_peers": []}, smtpd_recipient_restrictions=checks
    )
    assert "by address" in send(port, HAM, OUTSIDER)
    assert "by name" in send(port, HAM)
    with Client(port, "127.0.0.3") as client:
        assert client.send(crlf(HAM)).startswith("250")
        client.ask("EHLO bad.example")
        assert "by helo" in client.send(crlf(HAM))


def test_a_content_filter_never_rejects_even_if_nobody_said_so(place, trained):
    mta, port = place("after-queue", {})
    assert send(port, TEST_STRING).startswith("250")
    assert b"X-Spam-Flag: YES" in mta.delivered()[0]
    assert "set after_queue: true" in trained.run("doctor", status=1).stdout


@pytest.mark.parametrize("placement", ["before-queue", "after-queue", "port-25"])
def test_pickup_bypasses_the_filter(place, placement):
    mta, _ = place(placement)
    subprocess.run(
        ["/usr/sbin/sendmail", "-C", mta.config, "user@example.net"], input=TEST_STRING, check=True
    )
    assert b"X-Spam" not in mta.delivered()[0]


def test_odd_mail_fares_as_with_the_mta_alone(site, postfix):
    mta = postfix(local_header_rewrite_clients="")
    site.start(upstream=mta.port)
    envelopes = [
        "MAIL FROM:<> BODY=8BITMIME RET=HDRS ENVID=Case|RCPT TO:<user@example.net> "
        "NOTIFY=NEVER ORCPT=rfc822;U@x",
        'mail from:<"a b"@example.org> SMTPUTF8|rcpt to:<nobody@example.net>|'
        'rcpt to:<"c d"@example.net>',
        f"MAIL FROM:<{'x' * 200}@example.org> SMTPUTF8|RCPT "
        "TO:<jürgen@example.net>|RCPT TO:<a@b> BOGUS=1",
    ]
    bodies = [
        b"",
        b"Subject: bare\n\n.dot\n.\nend\r\n",
        b"Subject: a\r\n\r\n.\r\n..\r\n\0\xff\ra\r\n" + b"z" * 100_000 + b"\r\n",
        b"Subject : a\r\nodd\r\n",
    ]
    outcomes = []
    for port in (mta.port, site.port):
        replies = []
        with Client(port) as client:
            for envelope in envelopes:
                for body in bodies:
                    replies += [client.ask(line) for line in (*envelope.split("|"), "DATA")][:-1]
                    client.socket.sendall(framed(body))
                    replies.append(client.read()[:20])
        copies = mta.delivered(12 * (len(outcomes) + 1))[-12:]
        outcomes.append(
            (
                replies,
                sorted(
                    re.sub(rb"(?m)^(Received:|\t|X-Spam-).*\n", b"", copy)
                    .replace(b"\n\n", b"\n")
                    .strip()
                    for copy in copies
                ),
            )
        )
    assert outcomes[0] == outcomes[1]


def test_no_spelling_of_our_headers_survives_postfix(site, postfix):
    mta = postfix()
    forged = (
        b"X-Spam-Flag\r: YES\r\nx-spam-verdict \r\t: ham\r\nA: b\rX-Spam-Flag: YES\r\n"
        b"odd\r\nX-Spam-Probability: 0\r\n"
    )
    with Client(site.start(upstream=mta.port).port, helo=None) as client:  # Postfix needs no HELO
        assert client.send(forged + crlf(HAM)).startswith("250")
    assert mta.delivered()[0].lower().count(b"x-spam-") == 2


def test_a_copy_that_postfix_completed_is_the_same_message(trained, postfix):
    mta = postfix()
    trained.start(upstream=mta.port, thresholds={"reject": None})
    sent = [
        b"Subject: no date, sender or id\n\nthe notes on the budget\n",
        HAM,
        b"Subject : x\nodd line\nTo: a@b\n\nbody\n",
        b" indented\n",
    ]
    for number, raw in enumerate(sent):
        send(trained.port, raw)
        copy = mta.delivered(number + 1)[-1]
        assert b"Message-Id:" in copy
        assert trained.score(copy)["log_odds"] == trained.score(raw)["log_odds"]


def test_mail_is_deferred_while_the_mta_is_down_and_flows_when_it_returns(site, postfix):
    mta = postfix()
    site.start(upstream=mta.port)
    assert send(site.port, HAM).startswith("250")
    mta.delivered()
    mta.stop()
    assert send(site.port, HAM).startswith("451")
    mta.start()
    assert send(site.port, HAM).startswith("250")
    assert len(mta.delivered(2)) == 2


def test_a_slow_upload_outlasts_the_mtas_patience(site, postfix):
    mta = postfix(PLAIN, smtpd_timeout="1s")
    with Client(site.start(upstream=mta.port).port) as client:
        client.begin(to=["one@example.net", "nobody@example.net", "two@example.net"])
        client.socket.sendall(crlf(HAM))
        wait_for(lambda: "timeout after" in mta.log)
        time.sleep(0.1)
        assert client.ask(".").startswith("250")
    assert len(mta.delivered(2)) == 2


def test_a_loop_through_the_front_smtpd_is_a_4xx(site, postfix):
    mta = postfix(snippet("before-queue"), site.port)
    site.start(upstream=mta.front)
    assert send(mta.front, HAM, OUTSIDER).startswith("4")
    assert site.has_logged("hands mail to us")


def test_doctor_finds_an_open_relay_without_sending_mail(site, postfix):
    mta = postfix(snippet("port-25"), mynetworks="0.0.0.0/0")
    site.configure(upstream=mta.port, proxy_protocol=True)
    assert "open relay" in site.run("doctor", status=1).stdout
    assert not os.path.exists(mta.maildir / "box") and not mta.queued()


@pytest.mark.parametrize("placement", ["port-25", "port-25-xclient"])
def test_the_mtas_refusal_of_a_client_reaches_that_client(place, trained, placement):
    _, port = place(
        placement,
        smtpd_delay_reject="no",
        smtpd_client_restrictions=f"check_client_access inline:{{{{{OUTSIDER}=REJECT blocked}}}}",
        smtpd_helo_restrictions="check_helo_access inline:{{bad.example=550 by helo}}",
    )
    assert re.match("554 .*blocked", send(port, HAM, OUTSIDER))
    with Client(port, "127.0.0.3", helo="bad.example") as client:
        assert re.match("550 .*by helo", client.send(crlf(HAM)))
    assert send(port, HAM, "127.0.0.3").startswith("250")
    assert "upstream_error" not in trained.log


@pytest.mark.parametrize("placement", ["before-queue", "after-queue"])
def test_the_sites_checks_run_once(place, placement):
    mta, port = place(
        placement, smtpd_end_of_data_restrictions="check_client_access static:{INFO at the end}"
    )
    assert send(port, HAM, OUTSIDER).startswith("250")
    mta.delivered()
    assert mta.log.count("at the end") == 1


@pytest.mark.parametrize(
    "setting",
    [
        {"smtp_tls_wrappermode": "yes", "smtp_tls_security_level": "encrypt"},
        {"smtp_bind_address": "127.0.0.9"},
        {"smtp_tls_policy_maps": "static:encrypt"},
        {"smtp_header_checks": "regexp:{{/^Subject:/ IGNORE}}"},
    ],
)
def test_how_the_site_sends_to_the_world_does_not_apply_after_the_queue(place, setting):
    mta, port = place("after-queue", {"after_queue": True, "trusted_peers": [HOST]}, **setting)
    assert send(port, HAM, OUTSIDER).startswith("250")
    wait_for(lambda: "status=" in mta.log)
    assert "status=deferred" not in mta.log
    assert mta.delivered()[0].endswith(HAM) and b"X-Spam-Probability" in mta.delivered()[0]


def test_no_outsider_gets_through_to_the_smtpd_that_checks_nothing(place, trained):
    place("before-queue", {"trusted_peers": [HOST]})
    assert send(trained.port, HAM, OUTSIDER, to=RELAYING[:1]).startswith("451")
    assert trained.has_logged("this smtpd would relay for it")


def test_doctor_names_an_upstream_that_speaks_lmtp(site, dovecot):
    site.configure(upstream=dovecot().lmtp_port)
    output = site.run("doctor", status=1).stdout
    assert "it speaks LMTP" in output and "start it, and" not in output
