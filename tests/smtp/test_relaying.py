"""Promises 1 and 2 against an MTA that records exact bytes and fails on cue."""

import re
import signal
import socket
import subprocess

import pytest

from tests.support import wait_for
from tests.support.mail import HAM, SPAM, TEST_STRING, multipart
from tests.support.wire import STAMP, Client, crlf, framed, send, unstamped


@pytest.fixture
def proxy(site, recorder):
    return site.start(upstream=recorder.port)


def test_headers_are_prepended_to_the_original_bytes(trained, recorder):
    trained.start(upstream=recorder.port, thresholds={"reject": None})
    for raw, verdict in ((HAM, b"ham"), (SPAM, b"spam")):
        assert send(trained.port, raw) == "250 2.0.0 Recorded"
        stamp = STAMP.match(recorder.messages[-1])
        assert (stamp[2], bool(stamp[4])) == (verdict, verdict == b"spam")
        assert float(stamp[1]) == pytest.approx(trained.score(raw)["probability"], abs=5e-5)
        assert unstamped(recorder.messages[-1]) == crlf(raw)


def test_spam_is_rejected_in_the_session_and_the_next_message_passes(trained, recorder):
    trained.start(upstream=recorder.port)
    with Client(trained.port) as client:
        assert client.send(crlf(SPAM)).startswith("550 5.7.1")
        assert client.send(crlf(HAM), to=["other@example.net"]).startswith("250")
    assert [unstamped(message) for message in recorder.messages] == [crlf(HAM)]
    assert "RSET" in recorder.commands


def test_the_starter_only_adds_a_probability_but_the_test_string_is_rejected(proxy, recorder):
    assert send(proxy.port, SPAM).startswith("250")
    assert STAMP.match(recorder.messages[0]).groups()[1:] == (b"unsure", b"starter", None)
    assert send(proxy.port, TEST_STRING).startswith("550 5.7.1")
    assert send(proxy.port, TEST_STRING, to=["Postmaster@example.net"]).startswith("250")
    assert STAMP.match(recorder.messages[1])[4]
    assert proxy.has_logged("nothing is flagged or rejected until")


def test_one_log_line_a_message_in_which_mail_stays_text(proxy):
    send(proxy.port, HAM, sender='"a\x1b[2J action=reject"@example.org')
    (line,) = wait_for(lambda: re.findall("event=message .*", proxy.log))
    for key in ("id=", "client=127.0.0.1", "size=", "probability=0.", "model=starter", "time_ms="):
        assert key in line
    assert 'reply="250 2.0.0 Recorded"' in line
    assert r'sender="\"a\u001b[2J action=reject\"@example.org"' in line
    assert "Agenda" not in proxy.log


@pytest.mark.parametrize("stage", ["MAIL", "RCPT", "DATA", "."])
@pytest.mark.parametrize("reply", ["450 4.2.0 Later", "554-5.7.1 No\r\n554 5.7.1 Really"])
def test_the_mtas_refusals_pass_through(proxy, recorder, stage, reply):
    recorder.replies[stage] = reply
    assert send(proxy.port, HAM) == reply


def test_every_failure_to_hear_from_the_mta_is_a_4xx(proxy, recorder):
    faults = [(stage, None) for stage in ("greeting", "EHLO", "MAIL", "RCPT", "DATA", ".")]
    faults += [
        ("greeting", "554 Go away"),
        ("EHLO", "502 What"),
        ("MAIL", "nonsense"),
        ("DATA", "250 Eh"),
        (".", "354 Eh"),
    ]
    for stage, reply in faults:
        recorder.replies = {stage: reply}
        assert send(proxy.port, HAM).startswith("451 4.3.0"), (stage, reply)
    assert len(recorder.messages) == 2  # those whose reply was lost, and neither was sent twice
    recorder.replies = {}
    assert send(proxy.port, HAM).startswith("250")


def test_commands_pipelined_behind_our_deferral_get_no_5xx(site):
    with Client(site.start().port) as client:
        client.socket.sendall(b"MAIL FROM:<>\r\nRCPT TO:<a@b>\r\nDATA\r\n")
        assert [client.read()[:3] for _ in range(3)] == ["451"] * 3


def test_a_silent_mta_is_a_4xx(site, recorder):
    site.start(upstream=recorder.port, limits={"idle_seconds": 1})
    recorder.replies["RCPT"] = ""
    assert send(site.port, HAM).startswith("451")


def test_envelope_arguments_go_on_verbatim(proxy, recorder):
    lines = [
        "MAIL from: <> RET=HDRS ENVID=MiXed+2B AUTH=<> BODY=8bitmime SMTPUTF8",
        'RCPT TO:<"two  words>"@example.net> NOTIFY=SUCCESS,delay ORCPT=rfc822;A@b',
        "RCPT to:bare@example.net",
        "RCPT TO:<=?utf-8?q?a=0D=0Ab?=@example.net>",
        f"RCPT TO:<{'long' * 300}@example.net>",
        "RCPT TO:<jürgen@bücher.example>",
    ]
    with Client(proxy.port) as client:
        assert [client.ask(line) for line in lines] == ["250 Ok"] * len(lines)
        assert client.ask("RCPT TO:<a@b>\rDATA").startswith("501")
    assert [line for line in recorder.commands if line[:4] in ("MAIL", "RCPT", "DATA")] == lines


def test_only_what_the_mta_has_is_offered(site, recorder):
    recorder.extensions = ["8BITMIME", "SIZE 1000000", "AUTH PLAIN", "CHUNKING"]
    with Client(site.start(upstream=recorder.port).port) as client:
        offers = {line[4:].split()[0]: line[4:] for line in client.offers.splitlines()[1:]}
        assert offers.keys() == {
            "PIPELINING",
            "SIZE",
            "8BITMIME",
            "XCLIENT",
            "XFORWARD",
            "ENHANCEDSTATUSCODES",
        }
        assert offers["SIZE"] == "SIZE 1000000"
        assert client.ask("AUTH PLAIN AGEAYg==").startswith("500")


def test_a_pipelined_session_is_answered_in_order_even_after_half_closing(proxy, recorder):
    recorder.replies["RCPT TO:<no@"] = "550 5.1.1 Unknown"
    one = b"MAIL FROM:<a@b>\r\nRCPT TO:<no@b>\r\nRCPT TO:<c@b>\r\nDATA\r\n" + framed(crlf(HAM))
    with Client(proxy.port) as client:
        client.socket.sendall(one * 2 + b"QUIT\r\n")
        client.socket.shutdown(socket.SHUT_WR)
        assert [client.read()[:3] for _ in range(11)] == ["250", "550", "250", "354", "250"] * 2 + [
            "221"
        ]
    assert len(recorder.messages) == 2


def test_commands_out_of_order_are_refused(proxy):
    with Client(proxy.port, helo=None) as client:
        for line, code in (
            ("HELO x", 250),
            ("RCPT TO:<a@b>", 503),
            ("MAIL", 501),
            ("MAIL FROM:<>", 250),
            ("MAIL FROM:<>", 503),
            ("DATA", 503),
            ("x" * 70000, 500),
            ("RSET", 250),
        ):
            assert client.ask(line).startswith(str(code)), line[:20]
        assert "\x1b" not in client.ask("\x1b[2J")


@pytest.mark.parametrize(
    "end", [b"\n.\n", b"\n.\r\n", b"\r\n.\n", b"\r.\r", b"\r.\r\n", b"\r\n.\r\r\n"]
)
def test_a_message_cannot_be_smuggled(proxy, recorder, end):
    with Client(proxy.port) as client:
        client.begin()
        client.socket.sendall(
            b"Subject: a\r\n\r\nx" + end + b"MAIL FROM:<boss@example.net>\r\n.\r\n"
        )
        assert client.read().startswith("250")
    assert len(recorder.messages) == 1
    assert not any("boss" in command for command in recorder.commands)


def test_a_large_message_streams_through_whole(proxy, recorder):
    forged = b"X-Pad: " + b"x" * 3_000_000 + b"\r\n"
    body = b"\r\n" + b".dotted\r\n\0\xff\r\n" * 300_000
    with Client(proxy.port) as client:
        assert client.send(forged + b"X-Spam-Flag: NO\r\n\tfolded\r\n" + body).startswith("250")
    assert unstamped(recorder.messages[0]) == forged + body


@pytest.mark.parametrize("size", [100, 3_000_000])
def test_a_client_that_leaves_in_mid_message_delivers_nothing(proxy, recorder, size):
    with Client(proxy.port) as client:
        client.begin()
        client.socket.sendall(b"Subject: cut\r\n\r\n" + b"x" * size + b"\r\n")
    wait_for(lambda: "the session ended first" in proxy.log)
    assert send(proxy.port, HAM).startswith("250")
    assert [unstamped(message) for message in recorder.messages] == [crlf(HAM)]


def test_sigterm_lets_a_transaction_finish(proxy, recorder):
    with Client(proxy.port) as busy, Client(proxy.port) as idle:
        busy.begin()
        proxy.process.send_signal(signal.SIGTERM)
        wait_for(lambda: "event=stopping" in proxy.log)
        assert "421" in idle.ask("NOOP") + idle.read()
        busy.socket.sendall(framed(crlf(HAM)))
        assert busy.read().startswith("250")
        assert busy.ask("MAIL FROM:<>").startswith("421")
    assert proxy.process.wait(30) == 0
    assert len(recorder.messages) == 1


def test_parameters_of_extensions_that_the_mta_lacks_are_left_out(site, recorder):
    recorder.extensions = []
    with Client(site.start(upstream=recorder.port).port) as client:
        assert client.ask('MAIL FROM:<"a SIZE=1"@b> size=9 BODY=7BIT RET=HDRS X=1') == "250 Ok"
        assert client.ask("RCPT TO:<c@b> NOTIFY=NEVER ORCPT=rfc822;c@b") == "250 Ok"
    assert recorder.commands[1:3] == ['MAIL FROM:<"a SIZE=1"@b> X=1', "RCPT TO:<c@b>"]


def test_lower_thresholds_do_not_reject_what_is_unlike_the_examples(trained, recorder):
    trained.start(upstream=recorder.port, thresholds={"flag": 0.6, "reject": 0.7})
    assert send(trained.port, SPAM).startswith("550")
    foreign = " ".join(f"q{number}z" for number in range(1000, 1040)).encode()
    assert send(trained.port, SPAM + foreign).startswith("250")
    assert float(STAMP.match(recorder.messages[0])[1]) > 0.7
    assert trained.has_logged("reason=doubt")


AFTER_A_FILE = crlf(multipart(b"Content-Type: image/png\n\n" + b".QUJD\n" * 900_000, b"\n%b"))


def test_text_after_a_large_attachment_is_read(proxy, recorder):
    assert send(proxy.port, AFTER_A_FILE % TEST_STRING).startswith("550")
    assert send(proxy.port, AFTER_A_FILE % b"hello").startswith("250")
    assert unstamped(recorder.messages[0]) == AFTER_A_FILE % b"hello"


def test_a_large_message_passes_whole_when_there_is_no_room_to_hold_it(root, site, recorder, stack):
    (folder := site.folder / "tmp").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "none", folder], check=True)
    stack.callback(subprocess.run, ["umount", "-l", folder])
    site.environment["TMPDIR"] = str(folder)
    assert send(site.start(upstream=recorder.port).port, AFTER_A_FILE % b"hello").startswith("250")
    assert unstamped(recorder.messages[0]) == AFTER_A_FILE % b"hello"
