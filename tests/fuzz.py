"""Fuzz one of our parsers with atheris (`pip install atheris`). Each find belongs in a test.

python -m tests.fuzz {smtp,stamping,proxy,mailbox,mail,milter} MINUTES
"""

import asyncio
import functools
import logging
import os
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["mailfilter", "aiosmtpd"]):
    from mailfilter.smtp import arguments
    from mailfilter.upstream import attributes
    from tests.support import mail, milter_talk, properties

_LOOP = asyncio.new_event_loop()
_WORDS = (
    b"\r\n.\r\n", b"\r\n", b"\r\n ", b"X-Spam-Flag:", b"x-spam-verdict", b"\nFrom - \n",
    b"\nContent-Length: ", b"\n>From ", b"FROM:<", b" SIZE=", b"ADDR=", b"+0A",
    b"\nContent-Type: ", b"multipart/a;boundary=", b"text/html", b";charset=", b"name*=",
    b"=?utf-8?b?", b"?=", b"<p hidden>", b"Text,Label\n", b"PROXY TCP4 1.2.3.4 1.2.3.4 1 2\r\n",
    b"\r\n\r\n\0\r\nQUIT\n", b"{auth_authen}\0", *milter_talk.TALK,
)  # fmt: skip


def _sizes(data):
    return [1 + byte % 16 for byte in data[:4]] * 40


def smtp(data):
    properties.check_wire(data[4:], _sizes(data))
    argument = data.partition(b"\n")[0].decode(errors="surrogateescape")
    arguments.read_path("MAIL", argument)
    try:
        told = attributes.parse(argument, attributes.XFORWARD)
    except ValueError:
        return
    for line in attributes.commands("XFORWARD", told, list(told)):
        assert line.isascii() and line.decode().isprintable()


@functools.cache
def _intake():
    return milter_talk.quiet_intake(Path(sys.argv[0]).with_name("no state"))


def milter(data):
    milter_talk.check_milter(data, 1 + len(data) % 61, _intake(), _LOOP)


TARGETS = {
    "milter": milter,
    "smtp": smtp,
    "stamping": lambda data: properties.check_round_trip(data[4:], _sizes(data)),
    "proxy": lambda data: properties.check_proxy_header(data, _LOOP),
    "mailbox": lambda data: properties.check_mailbox(data, 1 + len(data) % 61),
    "mail": properties.check_reading,
}


def main():
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        seeds = Path(folder, "seeds")
        seeds.mkdir()
        messages = (mail.HAM, mail.mailbox("ham", range(2)), mail.multipart(b"\nx"))
        for number, seed in enumerate((*messages, b"".join(milter_talk.TALK), *_WORDS)):
            (seeds / str(number)).write_bytes(seed)
        words = Path(folder, "words")
        words.write_text(
            "".join('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in _WORDS)
        )
        options = [
            str(seeds),
            f"-dict={words}",
            "-max_len=2048",
            "-timeout=10",
            "-rss_limit_mb=6000",
        ]
        # atheris leaks memory with each input, so it runs in rounds that share their corpus.
        for _ in range(int(sys.argv[2]) * 2):
            if not (pid := os.fork()):
                atheris.Setup([sys.argv[0], *options, "-max_total_time=30"], TARGETS[sys.argv[1]])
                atheris.Fuzz()
            if os.waitpid(pid, 0)[1]:
                sys.exit("found one")


if __name__ == "__main__":
    main()
