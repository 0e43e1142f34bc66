"""`mailfilter demo`."""

import argparse

from mailfilter.demo.tour import run_tour


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--stay", action="store_true", help="keep the daemon up afterwards, with its review page"
    )


def run(args: argparse.Namespace) -> int:
    run_tour(args.stay)
    return 0
