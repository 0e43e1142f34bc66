"""Checks of the IMAP accounts. Nothing in a mailbox is changed."""

import contextlib
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from mailfilter.config import Settings, loading
from mailfilter.config.settings import Account
from mailfilter.doctor.finding import Finding
from mailfilter.imap import Trouble
from mailfilter.imap.folders import folders_of
from mailfilter.imap.login import logged_in
from mailfilter.processes import may
from mailfilter.service.control import ask_daemon
from mailfilter.state import State


def are_all_there_is(settings: Settings, settings_file: Path | None) -> bool:
    """Then there is no MTA to check."""
    with contextlib.suppress(OSError):
        if report := ask_daemon(State(settings.state_dir)):
            return report["listen"] is None
    return bool(settings.accounts) and settings_file != loading.SYSTEM_FILE


def logins(settings: Settings) -> Iterator[Finding]:
    for account in settings.accounts:
        if account.password_file and account.password_file.exists():
            yield from _password_file(account.password_file, State(settings.state_dir))
        if account.password_credential and "CREDENTIALS_DIRECTORY" not in os.environ:
            yield Finding("note", "account", f"{account}: only the service has its credential")
        else:
            yield _login(account)


def _password_file(path: Path, state: State) -> Iterator[Finding]:
    name = shlex.quote(str(path))
    if path.stat().st_mode & 0o004:
        yield Finding("FAIL", "account", f"every user can read {path}", f"chmod o= {name}")
    if state.root.exists() and os.geteuid() == 0 and not may(state.root.stat().st_uid, "-r", path):
        fix = f"sudo chown {state.root.stat().st_uid} {name}"
        yield Finding("FAIL", "account", f"the service cannot read {path}", fix)


def _login(account: Account) -> Finding:
    try:
        with logged_in(account) as server:
            junk = folders_of(server.own_folders(), account.junk).junk
            pace = "at once" if server.offers("IDLE") else "within seconds"
    except Trouble as error:
        cause, _, fix = str(error).partition("; ")
        return Finding("FAIL", "account", f"{account}: {cause}", fix)
    target = junk or f"a new folder, {account.junk or 'Junk'},"
    return Finding("ok", "account", f"{account}: spam goes to {target} {pace}")
