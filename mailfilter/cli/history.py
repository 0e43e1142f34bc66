"""`mailfilter history`."""

import argparse
import json

from mailfilter.cli.basics import settings_of, when
from mailfilter.errors import printable
from mailfilter.examples.batches import Batch
from mailfilter.operations.status import history


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--user", metavar="NAME", help="only what this user has taught")
    parser.add_argument("--json", action="store_true", help="one JSON object a line")


def describe(batch: Batch) -> str:
    line = f"{batch.id:>4}  {when(batch.time)}  {batch.kind} {batch.source}: {batch.summary}"
    if batch.teacher:
        line += f", by {printable(batch.teacher)}"
    return f"{line} [undone]" if batch.undone else line


def run(args: argparse.Namespace) -> int:
    batches = history(settings_of(args), args.user)
    for batch in batches:
        print(json.dumps(batch._asdict()) if args.json else describe(batch))
    if not batches and not args.json:
        print("That user has taught nothing." if args.user else "Nothing has been learned yet.")
    return 0
