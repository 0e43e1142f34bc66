"""What no MTA would send."""

import asyncio
import socket

from hypothesis import given
from hypothesis import strategies as st

from mailfilter.milter.packets import CONTINUE, packet
from tests.support import HOST, OUTSIDER, free_port
from tests.support.milter_talk import OPTIONS, TALK, check_milter, quiet_intake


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
