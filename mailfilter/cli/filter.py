"""`mailfilter filter`. Whatever goes wrong on our side, the message comes out whole."""

import argparse
import contextlib
import os
import sys

from mailfilter.cli.basics import settings_of
from mailfilter.errors import UserError, printable
from mailfilter.operations.filtering import filter_message


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--to", metavar="ADDRESS", help="whose rules apply (default: as its Delivered-To says)"
    )
    parser.add_argument(
        "--exit-status", action="store_true", help="exit with 1 if it is spam, and else with 0"
    )


def run(args: argparse.Namespace) -> int:
    message, is_spam = sys.stdin.buffer.read(), False
    try:
        message, is_spam = filter_message(settings_of(args), message, args.to)
    except Exception as error:
        cause = error if isinstance(error, UserError | OSError) else type(error).__name__
        _try_to_warn(f"the message is passed on unfiltered: {cause}")
    try:
        sys.stdout.buffer.write(message)
        sys.stdout.buffer.flush()
    except OSError as error:  # the caller must not take it for delivered, nor for spam
        _try_to_warn(f"the message could not be written: {error.strerror}")
        os._exit(os.EX_TEMPFAIL)
    return int(is_spam and args.exit_status)


def _try_to_warn(text: str) -> None:
    """Unbuffered, or a log on a full disk would change the exit status as we end."""
    with contextlib.suppress(OSError):
        os.write(sys.stderr.fileno(), f"mailfilter: {printable(text)}\n".encode())
