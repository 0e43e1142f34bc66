"""`mailfilter init`."""

import argparse

from mailfilter.config import loading
from mailfilter.errors import UserError, printable
from mailfilter.mta.placements import PLACEMENTS
from mailfilter.operations.starting import exim_lines, postfix_lines, write_settings

PLACEMENT_HELP = (
    "before-queue: Postfix's smtpd_proxy_filter; after-queue: its content_filter, which never "
    "rejects; port-25: in front of the MTA; milter: as its last milter"
)


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--placement",
        choices=PLACEMENTS,
        default="before-queue",
        help=f"{PLACEMENT_HELP} (default: before-queue)",
    )
    parser.add_argument(
        "--mta",
        choices=("postfix", "exim"),
        default="postfix",
        help="whose lines to print (default: postfix)",
    )
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--print", action="store_true", help="only print the lines for the MTA")
    what.add_argument("--quiet", action="store_true", help="do not print the lines for the MTA")
    what.add_argument("--imap", action="store_true", help="set up a mailbox; needs no root or MTA")
    mailbox = parser.add_argument_group("with --imap, which asks for what is not given")
    mailbox.add_argument("--user", metavar="LOGIN")
    mailbox.add_argument("--host", metavar="HOST[:PORT]")
    mailbox.add_argument("--starttls", action="store_true", help="as is the default on port 143")
    mailbox.add_argument("--ca-file", metavar="FILE", help="trust this authority's certificates")
    mailbox.add_argument("--password-command", metavar="COMMAND", help="it prints the password")
    mailbox.add_argument("--oauth", action="store_true", help="that command prints an OAuth token")


def run(args: argparse.Namespace) -> int:
    if args.imap:
        from mailfilter.cli import enroll  # slow to import

        return enroll.run(args)
    if args.mta == "exim" and args.placement != "port-25":
        raise UserError("with Exim, use --placement port-25")
    if not args.print:
        path = loading.locate(args.config) or loading.SYSTEM_FILE
        write_settings(path, args.placement)
        print(f"Wrote {path}, for the {args.placement} placement.")
    settings = loading.load(loading.locate(args.config))
    lines = exim_lines(settings) if args.mta == "exim" else postfix_lines(settings, args.placement)
    if not args.quiet:
        print(lines.text if args.print else f"\n{lines.text}")
    if lines.warning:  # as a comment, so that the output can be pasted
        print(f"# With this site's Postfix, {printable(lines.warning)}")
    if not args.print and args.mta == "exim":
        print("For STARTTLS, set tls.certificate and tls.key in the settings.")
        print("Then: sudo systemctl restart exim4 && sudo mailfilter doctor")
    return 0
