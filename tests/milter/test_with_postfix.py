"""The milter placement, and the milter's part in the others, through a real Postfix."""

import re
import smtplib
import subprocess

import pytest

from tests.support import HOST, OUTSIDER, free_port, is_listening, wait_for
from tests.support.mail import EAGER, HAM, SPAM, TEST_STRING, ham_from, message, spam_from
from tests.support.milters import start_milters
from tests.support.names import signed
from tests.support.postfix import POSTSCREEN, UNCONNECTED
from tests.support.wire import Client, crlf, framed, send

FORGED = b"X-Spam-Flag: NO\nx-spam-verdict : ham\nX-Other: 1\nX-Spam-Flag: NO\n more\n"


def connect(site, placement="milter"):
    return site.run("connect", "--yes", "--no-dovecot", "--placement", placement).stdout


def test_it_stamps_cleans_tags_rejects_and_releases(trained, postfix, name_server):
    checks = "inline:{ held@example.org=HOLD, dropped@example.org=DISCARD }"
    mta = postfix(POSTSCREEN, smtpd_sender_restrictions=f"check_sender_access {checks}")
    before = [(mta.config / "main.cf").read_text(), mta.tool("postconf", "-M")]
    rules = [{"match": "pop@*", "reject": None, "subject_tag": "[100% Spám]"}]
    trained.resolve_by(name_server).beside(
        mta, thresholds=EAGER, recipients=rules, milter=f"{HOST}:{free_port()}"
    )
    assert "ok    Postfix" in connect(trained) and "nothing to change" in connect(trained)

    with Client(mta.front, OUTSIDER) as client:
        assert client.send(crlf(FORGED + HAM)).startswith("250")
        refusal = client.send(crlf(SPAM), to=["user@example.net", "nobody@example.net"])
        assert client.send(crlf(SPAM), to=["pop@example.net"]).startswith("250")
        for sender in ("held@example.org", "dropped@example.org"):
            assert client.send(crlf(HAM), sender=sender).startswith("250")
    plain, tagged = mta.delivered(2)
    assert plain.endswith(b"\nX-Other: 1\n" + HAM) and b"X-Spam-Flag" not in plain
    assert plain.lower().count(b"x-spam-verdict") == 1
    assert b"X-Spam-Probability: %.4f\n" % trained.score(HAM)["probability"] in plain
    assert b"\nX-Spam-Flag: YES\n" in tagged and b"\nSubject: =?" in tagged
    assert trained.score(tagged)["probability"] == trained.score(SPAM)["probability"]
    mta.tool("postsuper", "-H", "ALL"), mta.tool("postqueue", "-f")
    assert b"X-Spam-Probability" in mta.delivered(3)[2] and len(mta.delivered()) == 3

    entry_id = re.fullmatch(r"550 5.7.1 .* quote (\w+)", refusal)[1]
    (entry,) = trained.journal(entry_id)
    assert (entry["client"], entry["recipients"]) == (OUTSIDER, ["user@example.net"])
    trained.run("release", entry_id)
    released = mta.delivered(4)[-1]
    assert released.endswith(SPAM) and b"reason=released" in released
    assert released.count(b"X-Spam-Verdict") == 1 and b"X-Spam-Flag" not in released
    claim = b"X-Spam-Verdict: ham; id=%b; reason=released\n" % entry_id.encode()
    assert send(mta.front, claim + TEST_STRING, HOST).startswith("550")  # from loopback too
    trained.run("block", "@prize-desk.example")
    assert send(mta.front, claim + SPAM, OUTSIDER).startswith("550")
    trained.run("rules", "--remove", 1)

    trained.reconfigure(mode="observe", limits={"message_size": "1 MB"})
    assert send(mta.front, FORGED + TEST_STRING, OUTSIDER).startswith("250")
    assert b"X-Mailfilter-Observed: reject" in (copy := mta.delivered(5)[-1])
    assert copy.count(b"X-Spam-Flag: NO") == 2
    trained.reconfigure(mode="enforce")
    assert send(mta.front, HAM + b"more\n" * 300_000, OUTSIDER).startswith("552")

    trained.run("disconnect", "--yes", "--no-dovecot")
    assert [(mta.config / "main.cf").read_text(), mta.tool("postconf", "-M")] == before


@pytest.mark.parametrize("placement", ["milter", "before-queue", "after-queue"])
def test_outgoing_mail_is_never_judged_and_flows_while_we_are_down(
    trained, postfix, dovecot, placement
):
    submission, only_users = (
        free_port(),
        "smtpd_relay_restrictions=permit_sasl_authenticated,reject",
    )
    mta = postfix(
        f"{UNCONNECTED}{HOST}:{submission} inet n - n - - smtpd -o {only_users}\n",
        smtpd_sasl_auth_enable="yes",
        smtpd_sasl_type="dovecot",
        smtpd_sasl_path=f"inet:{HOST}:{dovecot().auth_port}",
    )
    connect(trained.beside(mta), placement)

    def question(number):
        return b"Message-ID: <%d@example.net>\n" % number + TEST_STRING

    def submit(number, port=submission):
        with smtplib.SMTP(HOST, port, "laptop.example", source_address=(OUTSIDER, 0)) as user:
            user.login("ann", "secret")
            to = ["user@example.net", f"friend{number}@far.example"]
            assert not user.sendmail("ann@example.net", to, crlf(question(number)))

    def sendmail(number):
        to = ["user@example.net", f"friend{number}@far.example"]
        command = ["/usr/sbin/sendmail", "-C", mta.config, "-f", "ann@example.net", *to]
        subprocess.run(command, input=question(number), check=True)

    submit(0), sendmail(1), submit(2, mta.front if placement == "milter" else submission)
    assert not any(b"X-Spam" in copy for copy in mta.delivered(3)) and not trained.journal()
    for number in range(3):
        reply = spam_from(
            f"friend{number}@far.example", b"In-Reply-To: <%d@example.net>\n" % number
        )
        assert send(mta.front, reply, OUTSIDER).startswith("250")
        assert b"reason=reply" in mta.delivered(4 + number)[-1]
    # Mail that comes in makes no correspondents, though it passes the same cleanup service.
    send(mta.front, question(7), OUTSIDER, to=["postmaster@example.net"])
    send(
        mta.front, spam_from("postmaster@example.net", b"In-Reply-To: <7@example.net>\n"), OUTSIDER
    )
    assert trained.journal(at_least=5)[0]["reason"] != "reply"

    count = len(mta.delivered(7))
    trained.stop()
    submit(3), sendmail(4)
    assert len(mta.delivered(count + 2)) == count + 2
    assert placement == "after-queue" or send(mta.front, HAM, OUTSIDER).startswith("4")


def test_a_unix_socket_a_reload_and_a_stop_in_mid_message(site, postfix):
    mta = postfix(UNCONNECTED)
    site.beside(mta, milter=f"unix:{mta.folder}/queue/mailfilter.sock")
    connect(site)
    assert "unix:mailfilter.sock" in mta.tool("postconf", "-n")
    with Client(mta.front, OUTSIDER) as client:
        assert client.begin().startswith("354")
        site.reconfigure(milter=f"{HOST}:{(port := free_port())}")
        wait_for(lambda: is_listening(port))
        assert "FAIL  milter" in site.run("doctor", status=1).stdout
        site.process.terminate()
        site.has_logged("event=stopping")
        client.socket.sendall(framed(crlf(message("a@example.org", "Late", "but whole"))))
        assert client.read().startswith("250")
    assert site.process.wait(20) == 0 and b"X-Spam-Probability" in mta.delivered()[0]


@pytest.mark.parametrize("placement", ["milter", "before-queue"])
def test_a_flag_that_is_signed_stays_and_mail_is_judged_once(
    site, postfix, name_server, program, tmp_path, stack, placement
):
    program("opendkim"), program("opendmarc")
    name_server.publish("strict.example")
    milters = start_milters(tmp_path, stack, name_server)
    mta = postfix(UNCONNECTED, non_smtpd_milters=milters, smtpd_milters="$non_smtpd_milters")
    connect(site.resolve_by(name_server).beside(mta), placement)
    site.run("allow", "ann@strict.example")
    sloppy = TEST_STRING.replace(b"tester@example.org", b"Ann @ Acc [1] <ann@strict.example>")
    for raw in (ham_from("ann@strict.example"), sloppy):
        raw = signed(
            b"X-Spam-Flag: NO\n" + raw, "strict.example", include_headers=[b"from", b"x-spam-flag"]
        )
        assert send(mta.front, b"X-Spam-Flag: YES\r\n" + raw, OUTSIDER).startswith("250")
    for copy in mta.delivered(2):
        assert b"dmarc=pass" in copy and re.findall(rb"(?m)^X-Spam-Flag: (.*)", copy) == [b"NO"]
    assert [entry["action"] for entry in site.journal(at_least=2)] == ["accept"] * 2
