"""`mailfilter undo`."""

import argparse

from mailfilter.cli.common import settings_of
from mailfilter.cli.learn import announce_model
from mailfilter.cli.progress import progress_bar
from mailfilter.operations.teaching import undo


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "batch", nargs="?", type=int, help="its number in `mailfilter history` (default: the last)"
    )


def run(args: argparse.Namespace) -> int:
    settings = settings_of(args)
    with progress_bar() as progress:
        batch = undo(settings, args.batch, progress)
    print(f"Took back batch {batch.id}, from {batch.source}: {batch.summary}")
    announce_model(settings)
    return 0
