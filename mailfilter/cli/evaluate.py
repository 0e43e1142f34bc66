"""`mailfilter evaluate`."""

import argparse
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path

from mailfilter.cli.common import (
    add_labelled_paths,
    live_model,
    progress_bar,
    require,
    settings_of,
    warn,
)
from mailfilter.config import Settings
from mailfilter.errors import UserError
from mailfilter.mailboxes import Found, Label
from mailfilter.model.scorer import Scorer
from mailfilter.state import State, write_private
from mailfilter.training import database, dataset
from mailfilter.training.progress import Progress
from mailfilter.training.reading import labelled_messages
from mailfilter.training.receipt import Lesson, Receipt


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
    from mailfilter.evaluation import report, summary, trials  # scikit-learn is slow to import

    settings = settings_of(args)
    require([path for path, _ in args.inputs] + ([args.html.parent] if args.html else []))
    results = []
    with (
        database.read_only(State(settings.state_dir)) as db,
        database.transaction(db),
        progress_bar() as progress,
    ):
        for recipe in args.recipe or ["default"]:
            if args.inputs:
                stored = live_model(settings)
                messages = _read([Lesson(*given) for given in args.inputs], settings, progress)
                trial = trials.dry_run(db, recipe, Scorer(stored.version, stored.weights), messages)
            else:
                trial = trials.cross_validation(db, recipe, progress)
            results.append((trial, summary.summarize(trial, settings.thresholds, db)))
        if args.suspects:
            args.suspects.mkdir(0o700, exist_ok=True)
            for suspect in results[0][1].suspects:
                if suspect.example:
                    name = f"{suspect.example}-labelled-{suspect.label}.eml"
                    write_private(args.suspects / name, dataset.text_of(db, suspect.example))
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


def _read(
    lessons: list[Lesson], settings: Settings, progress: Progress
) -> Iterator[tuple[Found, Label]]:
    for receipt in map(Receipt, lessons):
        yield from labelled_messages(receipt, settings, progress)
        if receipt.failure:
            raise UserError(f"{receipt.lesson.path}: {receipt.problem(receipt.lesson.path)}")
        for reason, count in receipt.skipped.items():
            warn(f"{receipt.lesson.path}: {count} skipped: {reason}")
