"""Read an account's password or token. It is read anew for each login, since tokens expire."""

import os
import subprocess
from pathlib import Path

from mailfilter.config.settings import Account
from mailfilter.imap import Trouble

_COMMAND_SECONDS = 60


def secret_of(account: Account) -> str:
    """The first line of its source."""
    if account.password_command:
        source, data = "password_command", _output_of(account.password_command)
    else:
        path = account.password_file or _credential(str(account.password_credential))
        try:
            source, data = str(path), path.read_bytes()
        except OSError as error:
            raise Trouble(f"{path}: {error.strerror}; check the account's settings") from None
    try:
        secret = data.decode("utf-8-sig").partition("\n")[0].removesuffix("\r")
    except UnicodeDecodeError:
        raise Trouble(f"{source} is not UTF-8 text; save it as that") from None
    if not secret or "\0" in secret or "\r" in secret:
        raise Trouble(f"{source} must give the password, as plain text on its first line")
    return secret


def _credential(name: str) -> Path:
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    if not folder:
        raise Trouble(
            f"systemd has passed no credential {name}; only a unit with LoadCredential= gets one"
        )
    return Path(folder, name)


def _output_of(command: str) -> bytes:
    """What it says on stderr is dropped, since that could hold the secret."""
    try:
        done = subprocess.run(
            command,
            shell=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=_COMMAND_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise Trouble(f"password_command took over {_COMMAND_SECONDS} s; run it by hand") from None
    if done.returncode:
        raise Trouble(f"password_command ended with status {done.returncode}; run it by hand")
    return done.stdout
