"""Put our headers into a message as it was saved, with its own line ends. No I/O."""

import re

from mailfilter.message.header import has_only_cr, without_envelope
from mailfilter.message.stamping import ForgeryFilter
from mailfilter.pipe import Stamping


def on_the_wire(raw: bytes) -> bytes:
    """Without an mbox's `From ` line, and with CRLF."""
    raw = raw.replace(b"\r", b"\n") if has_only_cr(raw) else raw
    return _with_crlf(without_envelope(raw))


def stamped(raw: bytes, stamping: Stamping) -> bytes:
    if has_only_cr(raw):
        return stamped(raw.replace(b"\r", b"\n"), stamping).replace(b"\n", b"\r")
    message = without_envelope(raw)
    gap = re.search(rb"(?:\A|\n)\r?\n", message)
    header = message[: gap.end()] if gap else message
    before = _with_crlf(header)
    after = ForgeryFilter(keep_forged=stamping.only_observed).feed(before, last=True)
    fields = stamping.fields.encode()
    if stamping.subject_tag:
        from mailfilter.message.tagging import tagged, with_note  # slow to import

        after, note = tagged(after, stamping.subject_tag)
        fields = with_note(fields, note)
    line_end = b"\r\n" if header.partition(b"\n")[0].endswith(b"\r") else b"\n"
    new_header = header if after == before else after.replace(b"\r\n", line_end)
    envelope, body = raw[: len(raw) - len(message)], message[len(header) :]
    return envelope + fields.replace(b"\r\n", line_end) + new_header + body


def _with_crlf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
