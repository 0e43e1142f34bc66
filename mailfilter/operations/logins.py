"""Links that log in to the review page. Whoever may write to the state directory can make one."""

import contextlib
import hashlib
import json
import secrets
import time
from pathlib import Path

from mailfilter.config import Address, Settings
from mailfilter.errors import UserError
from mailfilter.service.control import ask_daemon
from mailfilter.state import State, write_private

LINK_MINUTES = 10
_FORMAT = 1


def make_link(settings: Settings, person: str) -> str:
    state = State(settings.state_dir)
    address, token = _served_at(settings), secrets.token_urlsafe(32)
    login = {"format": _FORMAT, "person": person, "expires": time.time() + 60 * LINK_MINUTES}
    with state.as_owner():
        state.web.mkdir(0o700, exist_ok=True)
        for old in state.web.glob("*.login"):
            with contextlib.suppress(FileNotFoundError):
                if old.stat().st_mtime < time.time() - 60 * LINK_MINUTES:
                    old.unlink()
        write_private(_file_of(state, token), json.dumps(login).encode())
    return f"{settings.web_url or f'http://{address.from_this_machine()}'}/login?token={token}"


def redeem(state: State, token: str) -> str | None:
    """Return whose link it was. It then works no more."""
    path = _file_of(state, token)
    try:
        content = path.read_bytes()
        path.unlink()  # of two who come at once, this fails for one
        login = json.loads(content)
        is_valid = login["format"] == _FORMAT and time.time() < login["expires"]
        return str(login["person"]) if is_valid else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _file_of(state: State, token: str) -> Path:
    """Only a digest of the token is stored."""
    return state.web / f"{hashlib.sha256(token.encode(errors='replace')).hexdigest()}.login"


def _served_at(settings: Settings) -> Address:
    if not settings.web:
        raise UserError("the page is off; put `web: 127.0.0.1:9726` in the settings")
    report = ask_daemon(State(settings.state_dir))
    if report is None:
        raise UserError("the daemon is not running, and it serves the page; start it")
    for problem in report["problems"]:
        if problem.startswith("web: "):
            raise UserError(problem)
    return settings.web
