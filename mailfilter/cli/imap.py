"""`mailfilter imap`."""

import argparse
import sys
from collections.abc import Sequence

from mailfilter import log
from mailfilter.cli.basics import warn
from mailfilter.cli.learn import announce_model
from mailfilter.cli.progress import progress_bar
from mailfilter.config import Settings, loading
from mailfilter.config.settings import Account
from mailfilter.errors import UserError, printable
from mailfilter.operations.visiting import Purpose, Visited, have_had_first_run, visit_all
from mailfilter.service.daemon import serve
from mailfilter.state import State


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--once", action="store_true", help="deal with what is new, and end")
    parser.add_argument(
        "--dry-run", action="store_true", help="list what --once would do, and change nothing"
    )


def run(args: argparse.Namespace) -> int:
    path = loading.locate(args.config)
    settings = loading.load(path)
    if not settings.accounts:
        raise UserError("the settings name no accounts; `mailfilter init --imap` sets one up")
    if args.once or args.dry_run:
        return visit(settings, settings.accounts, "trial" if args.dry_run else "filter")
    if sys.stderr.isatty() and not have_had_first_run(settings):
        visit(settings, settings.accounts, "first run")  # here it has a progress bar
    serve(path, settings, with_smtp=False)
    return 0


def visit(settings: Settings, accounts: Sequence[Account], purpose: Purpose) -> int:
    with log.silenced(), progress_bar() as progress:
        results = visit_all(settings, accounts, purpose, progress)
    for visited in results:
        for line in _lines(visited, is_trial=purpose == "trial"):
            print(printable(f"{visited.account}: {line}"))
        if visited.failure:
            warn(f"{visited.account}: {visited.failure}")
        if (receipt := visited.first_lesson) and receipt.failure:
            problem = receipt.problem(State(settings.state_dir).failed / receipt.input.path.name)
            warn(f"{visited.account}: its mail was not learned: {problem}")
    if any(visited.first_lesson for visited in results):
        announce_model(settings)
    return int(any(visited.failure for visited in results))


def _lines(visited: Visited, is_trial: bool) -> list[str]:
    lines, receipt = list(visited.remarks), visited.first_lesson
    if receipt and not receipt.failure:
        lines.append(f"learned its Inbox and Junk: {receipt.summary()}")
    for arrival, judgement in visited.moves:
        done = "would move to Junk" if is_trial else f"moved to Junk, as {arrival.id}"
        heading, probability = judgement.heading, judgement.decision.probability
        lines.append(f"{done}: {probability:.4f} {heading.author or '?'}: {heading.subject}")
    for label, folder in visited.lessons:
        done = "would learn" if is_trial else "learned"
        lines.append(f"{done} as {label} a message that was moved to {folder}")
    if is_trial and not lines and not visited.failure:
        lines.append("nothing would be moved")
    return lines
