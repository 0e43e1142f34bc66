"""`mailfilter release`."""

import argparse
from pathlib import Path

from mailfilter.cli.basics import person, settings_of, warn
from mailfilter.cli.learn import announce_model
from mailfilter.cli.progress import progress_bar
from mailfilter.config import Settings
from mailfilter.config.loading import command_line
from mailfilter.errors import UserError, printable
from mailfilter.operations.releasing import Release, release
from mailfilter.operations.teaching import teach_singly
from mailfilter.training.receipt import Input


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", nargs="+", metavar="ID", help="from `mailfilter log`, or the 550")
    parser.add_argument("--force", action="store_true", help="also if it has been delivered")


def run(args: argparse.Namespace) -> int:
    settings, delivered, failed = settings_of(args), [], False
    for entry_id in dict.fromkeys(args.ids):
        try:
            result = release(settings, entry_id, args.force)
        except UserError as error:
            warn(str(error))
            failed = True
            continue
        _report(result)
        failed |= bool(result.refusals)
        if result.delivered:
            delivered.append(result.entry.id)
    if delivered:
        failed |= not _teach(settings, delivered)
    return int(failed)


def _report(result: Release) -> None:
    entry = result.entry
    if result.delivered:
        print(printable(f"{entry.id}: delivered to {', '.join(result.delivered)} ({result.reply})"))
    for recipient, reply in result.refusals.items():
        warn(f"{entry.id}: the MTA refused it for {recipient}: {reply}; the copy stays")
    if result.delivered and entry.reason == "blocked":
        removal = command_line("rules", "--remove", str(entry.rule))
        print(f"Rule {entry.rule} blocked it. If that is still there, and wrong, run: {removal}")


def _teach(settings: Settings, ids: list[str]) -> bool:
    if not settings.training:
        print(
            "This host only follows models, so nothing was learned. Give the output of "
            "`mailfilter log ID --message` to `mailfilter learn --ham -` on the one that trains."
        )
        return True
    with progress_bar() as progress:
        inputs = [Input(Path(entry_id), "ham") for entry_id in ids]
        receipts = teach_singly(settings, inputs, person(), progress)
    for receipt in receipts:
        if receipt.failure:
            warn(f"{receipt.input.path}: delivered, but not learned: {receipt.failure}")
    if learned := [receipt for receipt in receipts if not receipt.failure]:
        print(f"Learned {len(learned)} as ham.")
        announce_model(settings)
    return len(learned) == len(receipts)
