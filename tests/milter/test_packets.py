"""What no MTA would send."""

import asyncio
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter import log
from mailfilter.message.stamping import ForgeryFilter
from mailfilter.milter.packets import CONTINUE, packet
from mailfilter.milter.session import Conversation
from tests.support import HOST, OUTSIDER, free_port
from tests.support.milter_talk import OPTIONS, TALK, check_milter, quiet_intake
from tests.support.wire import crlf


def exchange(port, data, source=HOST):
    """All that it says until it hangs up."""
    with socket.create_connection((HOST, port), 20, (source, 0)) as connection:
        try:
            connection.sendall(data)
            return connection.makefile("rb").read()
        except ConnectionError:
            return b""


def test_a_malformed_packet_ends_only_its_own_connection(site):
    site.start(milter=f"{HOST}:{(port := free_port())}", trusted_peers=[HOST])
    with socket.create_connection((HOST, port), 20) as patient:
        patient.sendall(b"".join(TALK[:-3]))
        for wrong in (
            b"EHLO example.org\r\n",
            bytes(4),
            packet(b"O", b"short"),
            packet(b"M", b"<a@b>\0"),
            OPTIONS + packet(b"?"),
            OPTIONS + packet(b"C", b"name"),
            OPTIONS + packet(b"E"),
            b"".join(TALK[:5]) + packet(b"L", b"no end"),
        ):
            assert b"X-Spam" not in exchange(port, wrong)
        assert not exchange(port, b"".join(TALK), OUTSIDER)
        patient.sendall(b"".join(TALK[-3:]))
        answer = patient.makefile("rb").read()
    assert b"X-Spam-Probability\0 0." in answer and answer.endswith(CONTINUE)


def test_any_packets_get_whole_answers_however_they_are_cut(tmp_path):
    loop, intake = asyncio.new_event_loop(), quiet_intake(tmp_path)
    made_up = st.builds(packet, st.sampled_from([p[4:5] for p in TALK]), st.binary(max_size=30))

    @given(st.integers(0, len(TALK)), st.lists(made_up | st.sampled_from(TALK)), st.integers(1, 99))
    def check(sound, rest, size):
        check_milter(b"".join(TALK[:sound] + rest), size, intake, loop)

    check()


@pytest.mark.parametrize(
    "listed",
    [
        b"h=from:x-spam-flag; b=AA",
        b"h=from:X-Spam-Flag\n\t:to; b=AA",
        b"h=from : \n\tx-spam-flag : to; b=AA",
        b"b=AA; h=from:x-spam-flag",
        b"h=from:x-spam-flagged; b=AA",
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_milter_and_proxy_agree_on_a_signed_no_however_it_is_folded(tmp_path, listed, order):
    fields = [(b"DKIM-Signature", b" " + listed), (b"To", b" a" * 99), (b"X-Spam-Flag", b" NO")]
    fields, stays = fields[::order], b"flagged" not in listed
    raw = crlf(b"".join(b"%b:%b\n" % field for field in fields) + b"\ntext\n")
    assert (b"Flag: NO" in ForgeryFilter().feed(raw, last=True)) == stays

    async def converse():
        conversation, answers = Conversation(quiet_intake(tmp_path)), []
        header = [packet(b"L", b"%b\0%b\0" % field) for field in fields]
        for piece in TALK[:5] + header + TALK[-4:-2]:
            await conversation.follow(piece, answers.append)
        message = conversation.message
        await conversation.follow(packet(b"E"), answers.append)
        return message._holding.excerpt, answers[-1]

    with log.silenced():
        held, edits = asyncio.run(converse())
    assert (b"Flag: NO" in held) == (b"x-spam-flag\0\0" not in edits) == stays
