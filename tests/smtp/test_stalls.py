"""Nothing that a client, or a reader of the log, does or leaves undone may stall other mail."""

import contextlib
import os
import re
import resource
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import trustme

from tests.support import HOST, OUTSIDER, is_listening, wait_for
from tests.support.mail import HAM, TEST_STRING
from tests.support.postfix import snippet
from tests.support.site import ENVIRONMENT
from tests.support.wire import Client, crlf, send

GUARDED = {"proxy_protocol": True, "trusted_peers": [HOST]}


@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_a_log_that_nobody_reads_stops_neither_mail_nor_stopping(site, recorder, stack, kind):
    ends = os.pipe() if kind == "pipe" else [end.detach() for end in socket.socketpair()]
    for end in ends:
        stack.callback(os.close, end)
    site.configure(upstream=recorder.port)
    daemon = subprocess.Popen(site.command("serve"), stderr=ends[1], env=ENVIRONMENT)
    stack.callback(daemon.kill)
    wait_for(lambda: is_listening(site.port))
    with Client(site.port) as client:
        client.socket.settimeout(10)
        for _ in range(4500):
            assert client.send(b"Subject: x\r\n").startswith("250")
    wait_for(lambda: site.status()["daemon"]["dropped_log_lines"])
    assert "lines of the log were dropped" in site.run("status").stdout
    daemon.terminate()
    assert daemon.wait(20) == 0


@pytest.mark.parametrize("closing", ["2>&-", ">&-", "<&- >&- 2>&-"])
def test_serving_with_closed_streams(site, recorder, stack, closing):
    site.configure(upstream=recorder.port)
    daemon = subprocess.Popen(["sh", "-c", f'exec "$@" {closing}', "sh", *site.command("serve")])
    stack.callback(daemon.kill)
    wait_for(lambda: is_listening(site.port) or daemon.poll() is not None)
    for _ in range(3):
        assert send(site.port, HAM).startswith("250")
    assert site.status()["today"] == {"accept": 3, "flag": 0, "reject": 0}
    daemon.terminate()
    assert daemon.wait(20) == 0


def megabytes(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


@pytest.mark.parametrize("size", [1_000_000, 1_400_000])
@pytest.mark.parametrize("ending", ["close", "reset", "silence"])
def test_memory_comes_back_however_a_session_ends(site, recorder, ending, size):
    recorder.discarding = True
    site.start(upstream=recorder.port, limits={"idle_seconds": 2 if ending == "silence" else 300})
    assert send(site.port, HAM).startswith("250")
    (worker,) = site.children("worker")
    before = megabytes(worker)

    def abandon(_):
        with Client(site.port) as client:
            client.begin()
            client.socket.sendall(b"Subject: x\r\n\r\n" + (b"x" * 98 + b"\r\n") * (size // 100))
            if ending == "reset":
                client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")
            elif ending == "silence":
                client.read()

    with ThreadPoolExecutor(50) as clients:
        list(clients.map(abandon, range(50 if ending == "silence" else 150)))
    wait_for(lambda: megabytes(worker) < before + 15, 15)


@pytest.mark.parametrize("commands", [[], ["MAIL FROM:<>", "RSET"]])
def test_silent_outsiders_hold_none_of_the_mtas_processes(site, postfix, stack, commands):
    mta = postfix(snippet("port-25"), default_process_limit=4)
    site.start(upstream=mta.port, **GUARDED)
    for number in range(6):
        if number == 3:
            site.reconfigure(hostname="again.example")  # so that the MTA is asked what it offers
        client = stack.enter_context(Client(site.port, f"127.0.0.{10 + number}"))
        assert all(client.ask(command).startswith("250") for command in commands)
    with ThreadPoolExecutor(12) as pool:
        site.reconfigure(hostname="once-more.example")
        for client in pool.map(lambda _: Client(site.port, OUTSIDER), range(12)):
            stack.enter_context(client)
    assert send(site.port, HAM, "127.0.0.3").startswith("250")


@pytest.fixture
def exposed(site, recorder):
    recorder.extensions.append("XCLIENT ADDR")
    return site.start(upstream=recorder.port, trusted_peers=[HOST], limits={"idle_seconds": 2})


def is_dropped(client, every):
    """Whether the client is sent away although it sends `every` well inside the idle time."""
    client.socket.settimeout(0.5)
    heard = b""
    for _ in range(12):
        with contextlib.suppress(OSError):
            client.socket.sendall(every)
            while data := client.socket.recv(999):
                heard += data
            return b"421 " in heard
    return False


def test_useless_commands_earn_an_outsider_no_time(exposed):
    for command in (b"NOOP", b"RSET", b"VRFY a", b"EHLO again", b"STARTTLS"):
        with Client(exposed.port, OUTSIDER) as client:
            assert is_dropped(client, command + b"\r\n"), command


def test_useless_commands_are_limited_for_outsiders_only(exposed):
    with Client(exposed.port, OUTSIDER) as outsider, Client(exposed.port) as peer:
        for _ in range(2):
            assert {outsider.ask("NOOP")[:3] for _ in range(100)} == {"250"}
            assert outsider.send(crlf(HAM)).startswith("250")
        assert {peer.ask("NOOP")[:3] for _ in range(300)} == {"250"}
        assert {outsider.ask("NOOP")[:3] for _ in range(101)} == {"250"}
        outsider.socket.settimeout(1)
        assert outsider.read().startswith("421")


def test_an_outsiders_upload_may_be_slow_but_not_a_trickle(exposed):
    with Client(exposed.port, OUTSIDER) as client:
        client.begin()
        assert is_dropped(client, b"x")
    with Client(exposed.port, OUTSIDER) as client:
        client.begin()
        for _ in range(8):
            client.socket.sendall(b"X-Line: " + b"x" * 500 + b"\r\n")
            time.sleep(0.5)
        assert client.ask(".").startswith("250")


def test_silence_after_starttls_frees_the_slot_and_does_not_delay_stopping(site, recorder):
    issued = trustme.CA().issue_cert("mx.example.net")
    site.write("both.pem", issued.private_key_and_cert_chain_pem.bytes())
    limits = {"idle_seconds": 1, "connections": 1}
    site.start(upstream=recorder.port, tls={"certificate": "both.pem"}, limits=limits)
    with Client(site.port) as silent:
        assert silent.ask("STARTTLS").startswith("220")
        assert silent.read() == ""
        wait_for(lambda: send(site.port, HAM).startswith("250"), 10)
    site.reconfigure(limits={})
    with Client(site.port) as silent:
        assert silent.ask("STARTTLS").startswith("220")
        site.process.terminate()
        assert site.process.wait(20) == 0


def test_a_reload_while_a_worker_is_out_of_descriptors_is_taken_up_later(site, recorder):
    (worker,) = site.start(upstream=recorder.port).children("worker")
    assert send(site.port, HAM).startswith("250")
    site.journal(at_least=1)  # its files are open now
    resource.prlimit(worker, resource.RLIMIT_NOFILE, (50, 50))
    with contextlib.ExitStack() as crowd, Client(site.port) as busy:
        busy.begin()  # a worker that stopped would wait a minute for this one
        for _ in range(40):
            crowd.enter_context(socket.create_connection((HOST, site.port)))
        wait_for(lambda: len(os.listdir(f"/proc/{worker}/fd")) >= 49)
        site.reconfigure(thresholds={"reject": None})
        crowd.close()
        wait_for(lambda: len(os.listdir(f"/proc/{worker}/fd")) < 40)
        wait_for(lambda: send(site.port, TEST_STRING).startswith("250"), 20)
    assert site.children("worker") == [worker]


def test_rejections_do_not_wear_out_a_session_with_the_mta(site, postfix):
    mta = postfix(smtpd_junk_command_limit=10, smtpd_hard_error_limit=1)
    with Client(site.start(upstream=mta.port).port) as client:
        for _ in range(30):
            assert client.send(crlf(TEST_STRING)).startswith("550")
        assert client.send(crlf(HAM)).startswith("250")
    mta.delivered()
    assert "too many errors" not in mta.log
