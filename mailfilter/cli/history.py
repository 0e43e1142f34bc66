"""`mailfilter history`."""

import argparse
import json

from mailfilter.cli.common import settings_of, when
from mailfilter.state import State
from mailfilter.training import database, history


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="one JSON object a line")


def describe(batch: history.Batch) -> str:
    return (
        f"{batch.id:>4}  {when(batch.time)}  {batch.kind} {batch.source}: "
        f"{batch.summary}{' [undone]' * batch.undone}"
    )


def run(args: argparse.Namespace) -> int:
    with database.read_only(State(settings_of(args).state_dir)) as db:
        batches = history.batches(db)
    for batch in reversed(batches):
        print(json.dumps(batch._asdict()) if args.json else describe(batch))
    if not batches and not args.json:
        print("Nothing has been learned yet.")
    return 0
