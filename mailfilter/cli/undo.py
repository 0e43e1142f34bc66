"""`mailfilter undo`."""

import argparse

from mailfilter.cli.common import progress_bar, settings_of
from mailfilter.cli.learn import announce_model
from mailfilter.training import history
from mailfilter.training.trainer import rebuild, training


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "batch", nargs="?", type=int, help="its number in `mailfilter history` (default: the last)"
    )


def run(args: argparse.Namespace) -> int:
    settings = settings_of(args)
    with progress_bar() as progress, training(settings, progress) as db:
        batch = history.undo(db, args.batch)
        rebuild(db, settings, progress)
    print(f"Took back batch {batch.id}, from {batch.source}: {batch.summary}")
    announce_model(settings)
    return 0
