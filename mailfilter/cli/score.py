"""`mailfilter score`."""

import argparse
import json
import sys
from pathlib import Path

from mailfilter.cli.basics import settings_of, warn
from mailfilter.cli.common import model_to_use
from mailfilter.cli.progress import progress_bar
from mailfilter.errors import printable
from mailfilter.mailboxes import Skipped
from mailfilter.operations.scoring import score
from mailfilter.policy import Decision
from mailfilter.training.sources import require_sources


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="PATH",
        help="a mailbox, folder, message or journal id; - is stdin",
    )
    parser.add_argument("--json", action="store_true", help="one JSON object a line")


def run(args: argparse.Namespace) -> int:
    settings = settings_of(args)
    require_sources(settings, args.paths)
    model = model_to_use(settings)
    if model.stage == "starter" and not args.json:
        warn(f"{settings.state_dir} is at stage starter, so every verdict is unsure")
    failed, count = False, 0
    watched = sys.stdout.isatty()  # then the results are their own progress
    with progress_bar() as progress:
        for path in args.paths:
            before, skipped = count, False
            for item in score(settings, model, path):
                if isinstance(item, Skipped):
                    warn(f"{item.source}: {item.reason}")
                    failed, skipped = failed or item.failure, True
                    continue
                _show(item.source, item.decision, args.json)
                count += 1
                if not watched:
                    progress("Scoring", count, None)
            failed = failed or count == before
            if count == before and not skipped:
                warn(f"{path}: it holds no messages")
    return int(failed)


def _show(source: str, decision: Decision, in_json: bool) -> None:
    if decision.fault:
        warn(f"{source}: could not be scored: {decision.fault}")
    if in_json:
        print(json.dumps(as_json(source, decision)))
    else:
        outcome = f"{decision.probability:.4f}  {decision.verdict:6}  {decision.action:6}"
        print(f"{outcome}  {printable(source)}")


def as_json(source: str, decision: Decision) -> dict[str, object]:
    names = ("probability", "log_odds", "verdict", "action", "reason", "model")
    return {"source": source} | {name: getattr(decision, name) for name in names}
