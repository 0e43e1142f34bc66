"""The site's own Postfix and Dovecot: read their configuration, and work out how to join it."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from mailfilter.errors import UserError

_PATIENCE_SECONDS = 120


def program(name: str) -> str | None:
    return shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/sbin")


def run(name: str, *words: str | Path, input: str = "") -> str:
    """Return what the program printed. If it fails, the UserError has its own words."""
    command = [name, *map(str, words)]
    try:
        done = subprocess.run(
            [program(name) or name, *command[1:]],
            input=input,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=_PATIENCE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UserError(f"`{shlex.join(command)}` failed: {error}") from None
    if done.returncode:
        cause = " ".join(done.stderr.split()[-60:]) or f"status {done.returncode}"
        raise UserError(f"`{shlex.join(command)}` failed: {cause}")
    return done.stdout
