"""What nearly all commands need. It is quick to import."""

import argparse
import os
import pwd
import sys
import time

from mailfilter import config
from mailfilter.config import loading
from mailfilter.errors import printable


def settings_of(args: argparse.Namespace) -> config.Settings:
    return loading.load(loading.locate(args.config))


def warn(text: str) -> None:
    print(f"mailfilter: {printable(text)}", file=sys.stderr)


def when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def person() -> str:
    """Who has typed the command, as `history` and `rules` name them."""
    try:
        name = os.environ.get("SUDO_USER") or pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        name = str(os.getuid())
    return f"shell:{name}"
