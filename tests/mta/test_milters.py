"""Promise 3 with Debian's OpenDKIM and OpenDMARC: they judge and sign as they do without us."""

import smtplib
import subprocess

import pytest

from tests.support import HOST, OUTSIDER, free_port
from tests.support.mail import message
from tests.support.milters import OUR_DOMAIN, STRICT_DOMAIN, start_milters
from tests.support.postfix import POSTSCREEN, UNCONNECTED, snippet
from tests.support.wire import crlf, send

EXPOSED = {"trusted_peers": [HOST]}
SET_UPS = {
    "without us": (UNCONNECTED, {}),
    "before-queue": (snippet("before-queue"), {}),
    "after-queue": (snippet("after-queue"), {"after_queue": True}),
    "port-25": (snippet("port-25"), EXPOSED | {"proxy_protocol": True}),
    "port-25-xclient": (snippet("port-25-xclient"), EXPOSED),
    "connected with postscreen": (POSTSCREEN, {}),
    "connected as milter": (POSTSCREEN, {}),
}


@pytest.mark.parametrize("name", SET_UPS)
def test_forgeries_are_refused_and_only_our_own_mail_is_signed(
    site, postfix, dovecot, program, tmp_path, stack, name
):
    program("opendkim"), program("opendmarc")
    milters, submission = start_milters(tmp_path, stack), free_port()
    lines, settings = SET_UPS[name]
    mta = postfix(
        f"{lines}\n{HOST}:{submission} inet n - n - - smtpd -o smtpd_client_restrictions=\n",
        site.port,
        smtpd_milters=milters,
        non_smtpd_milters=milters,
        smtpd_sasl_auth_enable="yes",
        smtpd_sasl_type="dovecot",
        smtpd_sasl_path=f"inet:{HOST}:{dovecot().auth_port}",
    )
    site.beside(mta, **settings)
    if name.startswith("connected"):
        placement = "milter" if name.endswith("milter") else "before-queue"
        site.run("connect", "--yes", "--no-dovecot", "--placement", placement)
        assert "postscreen" in mta.tool("postconf", "-M")
    port = site.port if name.startswith("port-25") else mta.front
    copies = []

    def next_copy():
        copies[:] = mta.delivered(len(copies) + 1)
        return copies[-1]

    def mail_from(domain):
        return message(f"someone@{domain}", "Your account", "Please have a look.")

    bank = mail_from(STRICT_DOMAIN)
    refusal = f"550 5.7.1 rejected by DMARC policy for {STRICT_DOMAIN}"
    assert send(port, bank, OUTSIDER, sender="forger@elsewhere.example") == refusal
    assert send(port, bank, OUTSIDER, sender=f"someone@{STRICT_DOMAIN}").startswith("250")
    assert b"dmarc=pass" in next_copy()
    assert (b"X-Spam-Probability" in copies[-1]) == (name != "without us")

    assert send(port, b"Reply-To: boss\n" + mail_from(OUR_DOMAIN), OUTSIDER).startswith("250")
    assert b"DKIM-Signature" not in next_copy()
    assert b"Reply-To: boss\n" in copies[-1] and b"Message-Id" not in copies[-1]

    assert send(port, mail_from(OUR_DOMAIN), HOST).startswith("250")
    assert next_copy().count(b"DKIM-Signature") == 1
    sendmail = ["/usr/sbin/sendmail", "-C", mta.config, "user@example.net"]
    subprocess.run(sendmail, input=mail_from(OUR_DOMAIN), check=True)
    assert next_copy().count(b"DKIM-Signature") == 1
    for entrance in [submission] if name.startswith("port-25") else [submission, port]:
        with smtplib.SMTP(HOST, entrance, "laptop.example", source_address=(OUTSIDER, 0)) as user:
            user.login("ann", "secret")
            recipients = ["user@example.net", "friend@elsewhere.example"]
            assert not user.sendmail("ann@example.net", recipients, crlf(mail_from(OUR_DOMAIN)))
        assert next_copy().count(b"DKIM-Signature") == 1
