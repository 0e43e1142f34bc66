"""The sockets that the supervisor opens and the workers serve."""

import contextlib
import os
import socket
import stat
from pathlib import Path

from mailfilter.config import Address
from mailfilter.errors import UserError, cause_of
from mailfilter.service import BACKLOG


def listen_on(address: Address | Path, key: str) -> socket.socket:
    try:
        return _on_path(address) if isinstance(address, Path) else _on_port(address)
    except OSError as error:
        if isinstance(address, Path):
            fix = "the service must be able to write to its folder"
        elif isinstance(error, PermissionError):
            raise UserError(
                f"{key}: port {address.port} needs privilege; run the systemd unit, "
                "or pick a port above 1023"
            ) from None
        else:
            fix = f"free the port, or change `{key}`"
        raise UserError(f"{key}: cannot listen on {address}: {cause_of(error)}; {fix}") from None


def _on_port(address: Address) -> socket.socket:
    found = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)
    family, _, _, _, name = min(found, key=lambda entry: entry[0])  # IPv4 first
    return socket.create_server(
        name, family=family, backlog=BACKLOG, dualstack_ipv6=address.host == "::"
    )


def _on_path(path: Path) -> socket.socket:
    """Anyone who can enter its folder may connect."""
    with contextlib.suppress(FileNotFoundError):
        if stat.S_ISSOCK(path.lstat().st_mode):  # left by an earlier run
            path.unlink()
    listener = socket.create_server(os.fspath(path), family=socket.AF_UNIX, backlog=BACKLOG)
    path.chmod(0o666)
    return listener
