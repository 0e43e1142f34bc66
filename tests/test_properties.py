import asyncio
import contextlib

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import properties
from tests.support.site import Site
from tests.support.wire import Client, Recorder, framed, unstamped


def made_of(*pieces, most=40):
    return st.lists(st.sampled_from(pieces) | st.binary(max_size=4), max_size=most).map(b"".join)


LINES = made_of(
    b"\r\n", b"\r\n", b"\n", b"\r", b".", b" ", b"\t", b"\r:", b":", b"\0", b"X-Spam-Flag",
    b"x-spam-verdict:", b"X-Spam-Probability :", b"Subject: a", b"y" * 100, b" " * 70,
)  # fmt: skip
MIME = made_of(
    b"\n", b"\n\n", b"Content-Type: ", b"multipart/mixed; boundary=b", b"\n--b\n", b"\n--b--\n",
    b"text/html", b"message/rfc822", b"; charset=", b"utf-16", b"utf-7", b"hex", b"; name*0*=",
    b"; name*", b"''%", b"\nContent-Transfer-Encoding: base64", b"\nSubject: ", b"\nFrom: ",
    b"=?utf-8?b?", b"=?x?q?", b"?=", b"<a href=", b"<body hidden>", b"<frameset>", b"http://",
    b"@", b"\xff", b"\\u", b"+2AA-",
)  # fmt: skip
MBOX = made_of(
    b"\n", b"\r\n", b"\n\n", b"From - \n", b"From a Sat Jan  2 10:00:00 2027\n", b">From ",
    b"From ", b"To: b\n", b"Content-Length: 6\n", b"text,label\n", b'"', b"\x1f\x8b\x08",
    b"PK\x03\x04",
)  # fmt: skip
SIZES = st.lists(st.integers(1, 9), max_size=120)


@settings(max_examples=1000)
@given(LINES, SIZES)
def test_any_message_round_trips_however_it_is_cut(raw, sizes):
    properties.check_round_trip(raw, sizes)


@settings(max_examples=1000)
@given(LINES, SIZES)
def test_nothing_ends_data_early_upstream(wire, sizes):
    properties.check_wire(wire, sizes)


def test_any_message_round_trips_through_the_running_daemon(tmp_path):
    with Recorder() as mta, contextlib.ExitStack() as stack:
        site = Site(tmp_path).start(upstream=mta.port)
        stack.callback(site.stop)
        client = stack.enter_context(Client(site.port))

        @given(LINES, SIZES)
        def check(raw, sizes):
            raw += b"\r\n"
            assert client.begin().startswith("354")
            for piece in properties.cut(framed(raw), sizes):
                client.socket.sendall(piece)
            assert client.read().startswith("250")
            assert [unstamped(message) for message in mta.messages] == [properties.promised(raw)]
            mta.messages.clear()

        check()


@settings(max_examples=1000)
@given(MIME)
def test_reading_mail_never_raises(raw):
    properties.check_reading(raw)


@given(MBOX, st.integers(1, 50))
def test_mailboxes_split_the_same_however_they_are_read(data, size):
    properties.check_mailbox(data, size)


@given(st.lists(MBOX.map(lambda body: b"Subject: x\n" + body), min_size=1, max_size=4))
def test_exported_messages_keep_their_identity(messages):
    properties.check_export(messages)


@given(
    made_of(
        b"PROXY ",
        b"TCP4 ",
        b"TCP6 ",
        b"UNKNOWN",
        b"192.0.2.1 ",
        b"::1 ",
        b"25 ",
        b"25\r\n",
        b"\r\n\r\n\0\r\nQUIT\n",
        b"\x21\x11\0\x0c",
        b"\x20\0\0\0",
        b"\1" * 12,
        most=8,
    )
)
def test_a_proxy_header_is_read_or_refused(data):
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        properties.check_proxy_header(data, loop)
