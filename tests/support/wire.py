"""SMTP by hand: a client that sends exact bytes, and an MTA that records them and fails on cue."""

import contextlib
import re
import socket
import socketserver

from tests.support import HOST, free_port
from tests.support.serving import InBackground

STAMP = re.compile(
    rb"X-Spam-Probability: ([01]\.\d{4})\r\nX-Spam-Verdict: (\w+); model=(\w+)"
    rb"; id=[0-9a-f]{12}(?:; reason=\w+)?(?:; tagged=\w+)?\r\n"
    rb"(X-Spam-Flag: YES\r\n)?"
)


def crlf(raw):
    return re.sub(rb"\r?\n", b"\r\n", raw)


def framed(raw):
    """The bytes that follow DATA. Line ends are left as they are."""
    raw += b"" if not raw or raw.endswith(b"\r\n") else b"\r\n"
    return (b"\n" + raw).replace(b"\n.", b"\n..")[1:] + b".\r\n"


def unstamped(message):
    return message[STAMP.match(message).end() :]


class Client:
    def __init__(self, port, source=HOST, first=b"", helo="client.example"):
        self.socket = socket.create_connection((HOST, port), 60, (source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = self.socket.makefile("rb")
        self.helo = helo
        try:
            self.socket.sendall(first)
            self.greeting = self.read()
            self.offers = (
                self.ask(f"EHLO {helo}") if helo and self.greeting.startswith("220") else ""
            )
        except OSError:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.file.close()
        self.socket.close()

    def read(self):
        lines = [self.file.readline()]
        while lines[-1][3:4] == b"-":
            lines.append(self.file.readline())
        return b"".join(lines).decode(errors="replace").rstrip()

    def ask(self, line):
        self.socket.sendall((line if isinstance(line, bytes) else line.encode()) + b"\r\n")
        return self.read()

    def start_tls(self, context, injected=b""):
        self.socket.sendall(b"STARTTLS\r\n" + injected)
        assert self.read().startswith("220")
        self.file.close()
        self.socket = context.wrap_socket(self.socket, server_hostname="mx.example.net")
        self.file = self.socket.makefile("rb")
        self.offers = self.ask(f"EHLO {self.helo}")

    def begin(self, sender="sender@example.org", to=("user@example.net",)):
        """Return the 354, or the refusal that came first."""
        reply = self.ask(f"MAIL FROM:<{sender}>")
        if reply.startswith("2"):
            replies = [self.ask(f"RCPT TO:<{recipient}>") for recipient in to]
            reply = self.ask("DATA") if any(r.startswith("2") for r in replies) else replies[0]
        return reply

    def send(self, raw, **envelope):
        reply = self.begin(**envelope)
        if not reply.startswith("354"):
            return reply
        self.socket.sendall(framed(raw))
        return self.read()


def send(port, raw, source=HOST, **envelope):
    with Client(port, source) as client:
        return client.send(crlf(raw), **envelope) if client.offers else client.greeting


class Recorder(InBackground, socketserver.ThreadingTCPServer):
    """Like Postfix 3.7, it takes a dot between bare line feeds for the end of a message."""

    daemon_threads = allow_reuse_address = True
    request_queue_size = 512

    def __init__(self, extensions=("8BITMIME", "SMTPUTF8", "DSN", "SIZE")):
        self.extensions = list(extensions)
        self.replies = {}  # by the start of a command, "greeting" or "."; None hangs up
        self.discarding = False
        self.commands, self.messages = [], []
        self.port = free_port()
        super().__init__((HOST, self.port), _Conversation)


class _Conversation(socketserver.StreamRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError):
            self.answer("greeting", "220 recorder")
            for line in self.rfile:
                command = line.rstrip(b"\r\n").decode(errors="surrogateescape")
                self.server.commands.append(command)
                offers = "".join(
                    f"250-{name}\r\n" for name in ["recorder", *self.server.extensions]
                )
                usual = {
                    "EHLO": offers + "250 PIPELINING",
                    "DATA": "354 Go on",
                    "XCLI": "220 recorder",
                    "QUIT": "221 Bye",
                }
                if self.answer(command, usual.get(command[:4], "250 Ok")).startswith("354"):
                    self.receive()

    def answer(self, command, usual):
        reply = next(
            (r for start, r in self.server.replies.items() if command.startswith(start)), usual
        )
        if reply is None:
            raise ConnectionError
        if reply:
            self.wfile.write(reply.encode() + b"\r\n")
        return reply

    def receive(self):
        lines, tail = [], b""
        while self.server.discarding and (chunk := self.rfile.read1(2**20)):
            if (tail := tail[-4:] + chunk[-5:]).endswith(b"\r\n.\r\n"):
                self.answer(".", "250 2.0.0 Discarded")
                return
        for line in self.rfile:
            if line.rstrip(b"\r\n") == b"." and line.endswith(b"\n"):
                self.server.messages.append(b"".join(lines))
                self.answer(".", "250 2.0.0 Recorded")
                return
            lines.append(line.removeprefix(b"."))
