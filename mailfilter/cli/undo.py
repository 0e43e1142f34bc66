"""`mailfilter undo`."""

import argparse

from mailfilter.cli.basics import settings_of
from mailfilter.cli.learn import announce_model
from mailfilter.cli.progress import progress_bar
from mailfilter.operations.teaching import undo


def arguments(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "batch", nargs="?", type=int, help="its number in `mailfilter history` (default: the last)"
    )
    which.add_argument("--user", metavar="NAME", help="all batches that this user has taught")


def run(args: argparse.Namespace) -> int:
    settings = settings_of(args)
    with progress_bar() as progress:
        batches = undo(settings, args.batch, args.user, progress)
    for batch in batches:
        print(f"Took back batch {batch.id}, from {batch.source}: {batch.summary}")
    announce_model(settings)
    return 0
