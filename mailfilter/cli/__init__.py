"""The `mailfilter` command. Only the module of the chosen command is imported, to start quickly.

Each has `arguments(parser)` if it takes any, and `run(args)`, which returns the exit status.
"""

import argparse
import importlib
import os
import sys
from pathlib import Path

from mailfilter import __version__
from mailfilter.errors import UserError, printable
from mailfilter.garbage import collect_seldom

COMMANDS = {
    "demo": "take a short tour; needs no root, MTA or network",
    "init": "write the settings, for a placement before an MTA or for a mailbox",
    "connect": "set up Postfix and Dovecot to use the filter, or change its placement",
    "disconnect": "take that back",
    "doctor": "check the set-up, and say how to fix what is wrong",
    "serve": "run the daemon: proxy, milter, IMAP accounts and drop folder",
    "filter": "stamp the message on stdin, for procmail, Sieve and the like",
    "imap": "filter the accounts in the settings, without SMTP",
    "status": "show the daemon, the model, the examples and what is waiting",
    "web": "print a link to the review page that logs in once",
    "log": "search the journal of recent mail",
    "release": "deliver a rejected message after all, and learn it as ham",
    "allow": "accept a sender's mail, unless it is forged",
    "block": "reject a sender's mail",
    "rules": "list the rules that allow and block have made, or remove one",
    "learn": "learn from mailboxes, and return once the new model is live",
    "forget": "remove messages from the examples, for good",
    "history": "list the batches that were learned",
    "undo": "take back a batch, or all that one user has taught",
    "score": "give a verdict for each message",
    "explain": "show the clues behind one verdict",
    "evaluate": "measure error rates on held-out mail",
    "export": "write the examples out as mailboxes",
    "backup": "copy the examples, their history and the rules into one file",
}
_CONFIG_HELP = (
    "settings file (default: $MAILFILTER_CONFIG, else mailfilter.yaml in ~/.config/mailfilter "
    "or /etc/mailfilter)"
)


def _parser(argv: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mailfilter",
        description="A spam filter that stands in front of your MTA and learns from your own mail.",
    )
    parser.add_argument("--version", action="version", version=f"mailfilter {__version__}")
    parser.add_argument("--config", type=Path, metavar="FILE", help=_CONFIG_HELP)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, about in COMMANDS.items():
        command = commands.add_parser(
            name, help=about, description=about[0].upper() + about[1:] + "."
        )
        if name in argv:
            module = importlib.import_module(f"{__name__}.{name}")
            command.add_argument(
                "--config", type=Path, metavar="FILE", default=argparse.SUPPRESS, help=_CONFIG_HELP
            )
            command.set_defaults(run=module.run)
            if hasattr(module, "arguments"):
                module.arguments(command)
    return parser


def _open_closed_streams() -> None:
    """As after `2>&-`. The next file that we opened would take the stream's place."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), number)
            os.set_inheritable(number, True)
            setattr(sys, name, os.fdopen(number, "w" if number else "r"))


def main() -> int:
    _open_closed_streams()
    # Our arrays are too small to gain from BLAS threads, which cost start-up time and memory.
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    collect_seldom()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    argv = sys.argv[1:] or ["--help"]
    try:
        args = _parser(argv).parse_args(argv)
        if args.config:  # for our own processes, and for the commands that we suggest
            os.environ["MAILFILTER_CONFIG"] = str(args.config.absolute())
        status: int = args.run(args)
        sys.stdout.flush()
        return status
    except UserError as error:
        print(f"mailfilter: {printable(error)}", file=sys.stderr)
        return error.status
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        fix = (
            "; run this with sudo, or as the service's user"
            if isinstance(error, PermissionError)
            else ""
        )
        place = f"{printable(error.filename)}: " if error.filename else ""
        print(f"mailfilter: {place}{error.strerror or error}{fix}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
