"""Set up an IMAP account: its entry in the settings, its password, and a user's systemd unit."""

import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

from mailfilter.config import editing, loading
from mailfilter.config.settings import Account
from mailfilter.errors import UserError
from mailfilter.imap import place
from mailfilter.imap.login import logged_in
from mailfilter.state import replace_file, shipped

_NEW_FILE = """\
# mailfilter's settings. This shows all keys: {example}
accounts: []
"""
# Where the server is not imap.DOMAIN.
_SERVERS = {
    "imap.gmail.com": ("googlemail.com",),
    "imap.mail.me.com": ("icloud.com", "me.com", "mac.com"),
    "imap.mail.yahoo.com": ("yahoo.com", "ymail.com"),
    "outlook.office365.com": ("outlook.com", "hotmail.com", "live.com"),
    "imap.gmx.net": ("gmx.de", "gmx.at", "gmx.ch"),
    "posteo.de": ("posteo.de", "posteo.net"),
}


def likely_server(address: str) -> str | None:
    domain = address.lower().partition("@")[2]
    known = (server for server, domains in _SERVERS.items() if domain in domains)
    return next(known, f"imap.{domain}") if domain else None


def settings_file(given: Path | None) -> Path:
    """The service's settings are only for root."""
    path = loading.locate(given)
    return (
        loading.own_file() if not path or (path == loading.SYSTEM_FILE and os.geteuid()) else path
    )


def enroll(path: Path, account: Account, password: str | None) -> Account:
    """Nothing is written unless the login works. A password that is given gets a file.

    Of an account that the settings have already, only the password can be changed.
    """
    accounts = loading.load(path).accounts if path.exists() else ()
    present = next((each for each in accounts if str(each).lower() == str(account).lower()), None)
    if present and bool(password) != bool(present.password_file):
        raise UserError(f"{path} has it already, with another kind of password; edit it there")
    if password and not present:
        file = path.with_name(f"{place.name_of(account)}.password")
        account = dataclasses.replace(account, password_file=file)
    account, text = present or account, None if present else _with_account(path, account)
    with logged_in(account, password):
        pass
    state_dir = (loading.parse(text.encode(), path) if text else loading.load(path)).state_dir
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    if password and account.password_file:
        replace_file(account.password_file, f"{password}\n".encode())
        if os.geteuid() == 0 and state_dir.exists():
            os.chown(account.password_file, state_dir.stat().st_uid, -1)
    if text:
        path.write_text(text, "utf-8", newline="")
    return account


def _with_account(path: Path, account: Account) -> str:
    text = _NEW_FILE.format(example=shipped("config/mailfilter.yaml"))
    if path.exists():
        text = editing.text_of(path.read_bytes())
    keys = {name: value for name, value in dataclasses.asdict(account).items() if value}
    return editing.with_item(text, "accounts", {k: editing.spelled(v) for k, v in keys.items()})


def start_user_unit(path: Path) -> str | None:
    """Write it, and have it run from now on. Return why systemd would not, if so."""
    command = (sys.executable, "-P", "-m", "mailfilter", "--config", str(path), "imap")
    words = " ".join(json.dumps(word, ensure_ascii=False) for word in command)
    text = shipped("systemd/user/mailfilter.service").read_text()
    unit = loading.own_file().parents[1] / "systemd/user/mailfilter.service"
    unit.parent.mkdir(parents=True, exist_ok=True)
    unit.write_text(text.replace("@COMMAND@", words.replace("%", "%%").replace("$", "$$")))
    for order in (["daemon-reload"], ["enable", unit.name], ["restart", unit.name]):
        try:
            done = subprocess.run(["systemctl", "--user", *order], capture_output=True, text=True)
        except FileNotFoundError:
            return "this machine has no systemd"
        if done.returncode:
            return done.stderr.strip().partition("\n")[0]
    return None
