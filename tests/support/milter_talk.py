"""An MTA's side of the milter protocol, as bytes."""

import contextlib
import struct

from mailfilter import log
from mailfilter.config import Journal, Settings
from mailfilter.milter.packets import Malformed, Reader, packet
from mailfilter.milter.session import Conversation
from mailfilter.operations.alone import own_intake

OPTIONS = packet(b"O", struct.pack("!III", 6, 0x1FF, 0x1FFFFF))
TALK = [
    OPTIONS,
    packet(b"D", b"C{daemon_port}\0" + b"25\0"),
    packet(b"C", b"client.example\0" + b"4\x12\x34" + b"192.0.2.1\0"),
    packet(b"M", b"<ann@example.org>\0SIZE=1\0"),
    packet(b"R", b"<user@example.net>\0"),
    packet(b"L", b"Subject\0 Hello\n there\0"),
    packet(b"L", b"X-Spam-Flag\0 NO\0"),
    packet(b"N"),
    packet(b"B", b"Some text\r\n"),
    packet(b"E"),
    packet(b"Q"),
]


def quiet_intake(folder):
    return own_intake(Settings(state_dir=folder, journal=Journal(days=0), subject_tag="[SPAM]"))


def check_milter(data, size, intake, loop):
    """Nothing but Malformed is raised, cuts make no difference, and we send whole packets."""

    def read(step):
        reader = Reader()
        for start in range(0, len(data), step):
            yield from reader.feed(data[start : start + step])

    def send(answer):
        assert b"".join(packet(*each) for each in Reader().feed(answer)) == answer

    async def converse():
        conversation = Conversation(intake)
        for start in range(0, len(data), size):
            await conversation.follow(data[start : start + size], send)

    with contextlib.suppress(Malformed):
        assert list(read(size)) == list(read(len(data) or 1))
    with contextlib.suppress(Malformed, EOFError), log.silenced():
        loop.run_until_complete(converse())
