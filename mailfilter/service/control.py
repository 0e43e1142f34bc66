"""Ask the running daemon how it is. Being asked also makes it take up a new model or rule."""

import json
import socket
from typing import Any

from mailfilter.state import State

_PATIENCE_SECONDS = 10


def ask_daemon(state: State) -> dict[str, Any] | None:
    """None if no daemon runs on this state directory."""
    try:
        with state.socket_path() as path, socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_PATIENCE_SECONDS)
            connection.connect(path)
            report: dict[str, Any] = json.load(connection.makefile("rb"))
            return report
    except (FileNotFoundError, ConnectionError, TimeoutError, ValueError):
        return None
