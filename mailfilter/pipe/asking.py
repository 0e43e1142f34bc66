"""The command's side of the socket. It is quick to import."""

import contextlib
import json
import socket

from mailfilter.errors import UserError
from mailfilter.pipe import PATIENCE_SECONDS, VERSION, Stamping
from mailfilter.state import State


def ask_daemon(state: State, message: bytes, user: str | None) -> Stamping | None:
    """None if no daemon runs on this state directory. Line ends are CRLF."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(PATIENCE_SECONDS)
        try:
            with state.socket_path("filter") as path:
                connection.connect(path)
        except (FileNotFoundError, ConnectionRefusedError):
            return None
        request = {"version": VERSION, "size": len(message), "user": user}
        with contextlib.suppress(BrokenPipeError):  # its answer says why
            connection.sendall(json.dumps(request).encode() + b"\n")
            connection.sendall(message)
        answer = json.loads(connection.makefile("rb").readline() or '{"error": "it hung up"}')
    if "error" in answer:
        raise UserError(f"the daemon has not judged it: {answer['error']}")
    return Stamping(**answer)
