"""`mailfilter evaluate`."""

import argparse
import dataclasses
import json
from pathlib import Path

from mailfilter.cli.basics import settings_of, warn
from mailfilter.cli.common import add_labelled_paths
from mailfilter.cli.progress import progress_bar
from mailfilter.mailboxes import require_paths
from mailfilter.state import write_private


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Without paths it cross-validates the stored examples. With paths it "
        "tries the live model on them."
    )
    add_labelled_paths(parser)
    parser.add_argument(
        "--recipe",
        action="append",
        choices=("default", "textbook", "gaussian"),
        help="repeat it to compare recipes on the same split",
    )
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a report with charts")
    parser.add_argument(
        "--suspects",
        type=Path,
        metavar="FOLDER",
        help="save the stored examples that seem mislabelled, to read and to learn again",
    )
    parser.add_argument("--json", action="store_true", help="one JSON object for each recipe")


def run(args: argparse.Namespace) -> int:
    from mailfilter.evaluation import report  # scikit-learn is slow to import
    from mailfilter.operations.evaluating import evaluate

    settings, inputs = settings_of(args), args.inputs
    require_paths([given.path for given in inputs] + ([args.html.parent] if args.html else []))
    with progress_bar() as progress:
        evaluation = evaluate(settings, args.recipe or ["default"], inputs, args.suspects, progress)
    for receipt in evaluation.receipts:
        left_out = [(reason, count) for (_, reason), count in receipt.left_out.items()]
        for reason, count in [*receipt.skipped.items(), *left_out]:
            warn(f"{receipt.input.path}: {count} skipped: {reason}")
    results = evaluation.results
    texts = (
        json.dumps(dataclasses.asdict(figures)) if args.json else report.as_text(figures)
        for _, figures in results
    )
    print(*texts, sep="\n" if args.json else "\n\n")
    if len(results) > 1 and not args.json:
        print(report.comparison([figures for _, figures in results]))
    if args.html:
        write_private(args.html, report.as_html(results).encode())  # it names senders and subjects
    return 0
