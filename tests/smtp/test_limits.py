import re
import time
from pathlib import Path

from tests.support import OUTSIDER, wait_for
from tests.support.hostile import hostile_messages
from tests.support.mail import HAM
from tests.support.wire import STAMP, Client, crlf, send


def test_a_message_past_the_size_limit_gets_552_in_bounded_memory(site, recorder):
    site.start(upstream=recorder.port, limits={"message_size": "2 MB"})
    with Client(site.port) as client:
        assert "SIZE 2097152" in client.offers
        assert client.ask("MAIL FROM:<a@b> size=2097153").startswith("552")
        assert client.send(b"x" * 150_000_000).startswith("552")
        assert client.send(crlf(HAM)).startswith("250")
    assert len(recorder.messages) == 1
    status = Path(f"/proc/{site.children('worker')[0]}/status").read_text()
    assert int(re.search(r"VmHWM:\s*(\d+)", status)[1]) < 100_000


def test_after_the_queue_size_is_left_to_the_mta(site, recorder):
    site.start(upstream=recorder.port, after_queue=True, limits={"message_size": "1 KB"})
    assert send(site.port, HAM * 10).startswith("250")


def test_recipients_past_the_limit_are_deferred(site, recorder):
    with Client(site.start(upstream=recorder.port, limits={"recipients": 2}).port) as client:
        client.ask("MAIL FROM:<>")
        assert [client.ask(f"RCPT TO:<{n}@b>")[:3] for n in range(3)] == ["250", "250", "452"]


def test_connections_are_limited_across_workers(site, recorder, stack):
    limits = {"connections": 8, "connections_per_client": 3}
    site.start(upstream=recorder.port, workers=2, limits=limits, trusted_peers=["127.0.0.1"])

    def connect(source, count):
        return [stack.enter_context(Client(site.port, source, helo=None)) for _ in range(count)]

    outsiders = connect(OUTSIDER, 4)
    assert [client.greeting[:3] for client in outsiders] == ["220"] * 3 + ["421"]
    time.sleep(0.2)
    assert [client.greeting[:3] for client in connect("127.0.0.1", 6)] == ["220"] * 5 + ["421"]
    outsiders[0].close()
    wait_for(lambda: connect(OUTSIDER, 1)[0].greeting.startswith("220"))


def test_silence_is_cut_off_but_a_steady_upload_is_not(site, recorder):
    site.start(upstream=recorder.port, limits={"idle_seconds": 2})
    with Client(site.port) as silent, Client(site.port) as steady:
        steady.begin()
        for _ in range(10):
            steady.socket.sendall(b"X-Line: more\r\n")
            time.sleep(0.3)
        assert steady.ask(".").startswith("250")
        assert silent.read().startswith("421")


def test_an_outsider_that_only_makes_errors_is_sent_away(site, recorder):
    with Client(site.start(upstream=recorder.port, trusted_peers=[]).port) as client:
        assert [client.ask("DATA")[:3] for _ in range(20)] == ["503"] * 20
        assert client.read().startswith("421")


def test_a_loop_through_ourselves_is_a_4xx(site):
    site.start(upstream=f"localhost:{site.port}")
    assert send(site.port, HAM).startswith("451")
    assert site.has_logged("leads back to this filter")


def test_hostile_messages_are_scored_and_delivered(site, recorder):
    site.start(upstream=recorder.port)
    with Client(site.port) as client:
        for name, raw in hostile_messages(1_500_000).items():
            assert client.send(raw).startswith("250"), name
            assert STAMP.match(recorder.messages.pop())
    assert "reason=error" not in site.log
