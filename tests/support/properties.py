"""What must hold for any bytes. Hypothesis and the fuzzer both drive these."""

import io
import re

from mailfilter.mailboxes import Found, mbox
from mailfilter.mailboxes.content import Budget, Place, TooLarge, read_file
from mailfilter.message.canonical import canonical, identity
from mailfilter.message.features import features
from mailfilter.message.parse import parse
from mailfilter.message.stamping import ForgeryFilter, stamp
from mailfilter.smtp.admission import read_proxy_header
from mailfilter.smtp.framing import Decoder, Encoder
from mailfilter.smtp.inbox import Inbox
from mailfilter.upstream.client import proxy_header
from tests.support.mail import as_mbox
from tests.support.wire import crlf, framed

STAMP = stamp(0.5, "unsure", model="model")
_FORGED = re.compile(rb"x-spam-(probability|verdict|flag)([ \t\r]{0,63}:|[ \t\r]{64})", re.I)


def promised(raw):
    """Promise 2, written out slowly and line by line. `raw` is empty or ends with CRLF."""
    lines = crlf(raw).split(b"\r\n")[:-1]
    end = lines.index(b"") if b"" in lines else len(lines)
    header, dropping = [], False
    for line in lines[:end]:
        if dropping and line[:1] in (b" ", b"\t"):
            continue
        starts = [0] + [n + 1 for n, byte in enumerate(line) if byte == 13]
        forged = next((n for n in starts if _FORGED.match(line, n)), None)
        dropping = forged is not None
        if not dropping or forged > 1:
            header.append(line[: forged - 1] if dropping else line)
    kept = header + lines[end:]
    if kept and kept[0][:1] in (b" ", b"\t", b"\v", b"\f", b"\r"):
        kept.insert(0, b"")
    return re.sub(rb"\r(?=\.[\r\n])", b"\r\n", b"".join(line + b"\r\n" for line in kept))


def cut(data, sizes):
    position = 0
    for size in sizes:
        if position < len(data):
            yield data[position : position + size]
        position += size
    if position < len(data):
        yield data[position:]


def through_proxy(wire, sizes):
    """Return what goes to the MTA and what is left for the next command."""
    decoder, forgeries, encoder = Decoder(), ForgeryFilter(), Encoder()
    out, pieces = encoder.feed(STAMP, False), cut(wire, sizes)
    for piece in pieces:
        data = decoder.feed(piece)
        last = decoder.rest is not None
        out += encoder.feed(forgeries.feed(data, last), last)
        if last:
            return out, decoder.rest + b"".join(pieces)
    return out, None


def check_round_trip(raw, sizes):
    raw += b"\r\n" if raw else b""
    assert through_proxy(framed(raw) + b"QUIT\r\n", sizes) == (
        framed(STAMP + promised(raw)),
        b"QUIT\r\n",
    )


def check_wire(wire, sizes):
    """Whatever a client sends, the MTA sees an end only where we did, by any idea of a line end."""
    out, rest = through_proxy(wire, sizes)
    _, end, after = (b"\r\n" + wire).partition(b"\r\n.\r\n")
    assert rest == (after if end else None)
    assert not re.search(rb"[\r\n]\.[\r\n]", out.removesuffix(b".\r\n") if end else out)
    assert not end or (out, rest) == through_proxy(wire, [])


def check_reading(raw):
    assert len(features(parse(canonical(raw))))


def check_mailbox(data, size):
    whole = list(mbox.split(io.BytesIO(data).read))
    stream = io.BytesIO(data)
    assert list(mbox.split(lambda _: stream.read(size))) == whole
    try:
        list(read_file(io.BytesIO(data), Place("fuzz", Budget(2**22)).enter("fuzz")))
    except TooLarge:
        return


def check_export(messages):
    again = list(read_file(io.BytesIO(as_mbox(messages)), Place("x", Budget(0)).enter("x.mbox")))
    assert all(isinstance(item, Found) for item in again)
    assert [identity(canonical(item.raw)) for item in again] == [
        identity(canonical(raw)) for raw in messages
    ]


async def read_header(data):
    inbox = Inbox()
    inbox.feed(data)
    inbox.end()
    ends = await read_proxy_header(inbox)
    inbox.feed(b"end")
    return ends, (await inbox.read_piece()).removesuffix(b"end")


def check_proxy_header(data, loop):
    try:
        ends, rest = loop.run_until_complete(read_header(data))
    except ValueError:
        return
    assert data.endswith(rest)
    if ends:
        assert loop.run_until_complete(read_header(proxy_header(*ends))) == (ends, b"")
