"""`mailfilter forget`."""

import argparse
from pathlib import Path

from mailfilter.cli.basics import settings_of
from mailfilter.cli.learn import teach_and_report
from mailfilter.training.receipt import Input


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="PATH",
        help="a mailbox, folder, message or journal id",
    )


def run(args: argparse.Namespace) -> int:
    return teach_and_report(settings_of(args), [Input(path, "forget") for path in args.paths])
