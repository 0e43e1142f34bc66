"""`mailfilter connect`."""

import argparse
from pathlib import Path

from mailfilter.cli import doctor
from mailfilter.cli.basics import warn
from mailfilter.cli.init import PLACEMENT_HELP
from mailfilter.config import loading
from mailfilter.errors import UserError, printable
from mailfilter.mta.dovecot import Dovecot
from mailfilter.mta.placements import PLACEMENTS
from mailfilter.operations.connecting import carry_out
from mailfilter.operations.planning import Plan, plan_to_connect


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--placement", choices=PLACEMENTS, help=f"{PLACEMENT_HELP} (default: as in the settings)"
    )
    shared_arguments(parser)


def shared_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "For another instance of Postfix, set $MAIL_CONFIG to its folder."
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    parser.add_argument("--dry-run", action="store_true", help="only show what would change")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--no-dovecot", action="store_true", help="leave Dovecot as it is")
    which.add_argument("--dovecot", type=Path, metavar="FILE", help="another dovecot.conf")


def run(args: argparse.Namespace) -> int:
    plan = plan_to_connect(settings_file(args), args.placement, dovecot_of(args))
    if not plan.description():
        print(*plan.notes, f"Connected as {plan.placement} already; nothing to change.", sep="\n")
        return 0 if args.dry_run else doctor.run(args)
    return ask_and_carry_out(plan, args, f"Connected as {plan.placement}.")


def settings_file(args: argparse.Namespace) -> Path:
    path = loading.locate(args.config)
    if path is None:
        raise UserError("there is no settings file; `sudo systemd/install` writes one")
    return path


def dovecot_of(args: argparse.Namespace) -> Dovecot | None:
    try:
        return None if args.no_dovecot else Dovecot.read(args.dovecot)
    except UserError as error:
        raise UserError(f"{error}; mend that, or add --no-dovecot") from None


def ask_and_carry_out(plan: Plan, args: argparse.Namespace, success: str) -> int:
    print(*map(printable, [*plan.description(), *plan.notes]), sep="\n", flush=True)
    if args.dry_run:
        return 0
    if not args.yes and not _is_agreed():
        warn("nothing was changed; answer y, or add --yes")
        return 1
    result = carry_out(plan)
    for finding in result.findings:
        doctor.show(finding)
    if result.requeued:
        print(f"Requeued {result.requeued} messages that waited for the filter.")
    if result.failure:
        warn(f"{result.failure}; everything has been put back as it was")
        return 1
    print(f"{success} The files as they were are in {result.backup}.")
    return 0


def _is_agreed() -> bool:
    try:
        return input("Go ahead? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        print()
        return False
