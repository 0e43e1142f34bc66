"""`mailfilter init --imap`: ask for an account, try it, learn it, and start filtering it."""

import argparse
import getpass
import os
import sys
from pathlib import Path

from mailfilter.cli.imap import visit
from mailfilter.config import loading, values
from mailfilter.config.loading import command_line
from mailfilter.config.settings import Account
from mailfilter.errors import UserError, printable
from mailfilter.operations import enrolling
from mailfilter.service.control import ask_daemon
from mailfilter.state import State


def run(args: argparse.Namespace) -> int:
    path, account = enrolling.settings_file(args.config), _account(args)
    password = None if account.password_command else _password(account)
    try:
        account = enrolling.enroll(path, account, password)
    except UserError as error:
        raise UserError(f"{account}: {error}. Nothing was written.") from None
    print(f"The login works. Wrote {printable(path)}.")
    print("If this is cut short from here on, run it again: it goes on where it was.", flush=True)
    os.environ["MAILFILTER_CONFIG"] = str(path)
    settings = loading.load(path)
    # A daemon that runs may hold the account. It does the first run itself, once restarted.
    if not ask_daemon(State(settings.state_dir)) and visit(settings, [account], "first run"):
        return 1
    if path == loading.SYSTEM_FILE:
        print("To start filtering it: sudo systemctl restart mailfilter")
    elif obstacle := enrolling.start_user_unit(path):
        print(f"Wrote your systemd unit, but it could not be started: {printable(obstacle)}")
        print(f"To filter without it, keep this running: {command_line('imap')}")
    else:
        print("From now on, new spam goes to Junk. To teach, move mail into or out of Junk.")
        print("To have that go on while you are logged out: loginctl enable-linger")
    return 0


def _account(args: argparse.Namespace) -> Account:
    user = args.user or _ask("Your address or login", "--user")
    server = args.host or _ask("IMAP server", "--host", enrolling.likely_server(user))
    host, _, port = server.rpartition(":") if server.count(":") == 1 else (server, "", "")
    try:
        return Account(
            values.server_name(host),
            values.line(user),
            values.port(port) if port else None,
            args.starttls or None,
            Path(args.ca_file).absolute() if args.ca_file else None,
            password_command=args.password_command,
            oauth=args.oauth,
        )
    except ValueError as error:
        raise UserError(f"{user} at {server} is no account; {error}") from None


def _ask(question: str, option: str, usual: str | None = None) -> str:
    try:
        answer = input(f"{question} [{usual}]: " if usual else f"{question}: ").strip() or usual
    except EOFError:
        answer = None
    if not answer:
        raise UserError(f"{question}: no answer; give one, or use {option}")
    return answer


def _password(account: Account) -> str:
    if account.oauth:
        raise UserError("a token soon expires, so --oauth needs a --password-command to renew it")
    try:
        ask = getpass.getpass if sys.stdin.isatty() else input
        password = ask("Password (at large providers, an app password): ").removesuffix("\r")
    except EOFError:
        password = ""
    if not password:
        raise UserError("no password was given; type one, or use --password-command")
    return password
