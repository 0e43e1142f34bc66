"""`mailfilter explain`."""

import argparse
import dataclasses
import json
from pathlib import Path

from mailfilter.cli.common import model_to_use, settings_of
from mailfilter.cli.score import as_json
from mailfilter.errors import printable
from mailfilter.operations.scoring import explain, one_message


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path",
        type=Path,
        metavar="PATH",
        help="one message, or a source that `score` printed; - is stdin",
    )
    parser.add_argument(
        "--top", type=int, default=20, metavar="N", help="how many clues to list (default: 20)"
    )
    parser.add_argument("--json", action="store_true", help="one JSON object, with every clue")


def run(args: argparse.Namespace) -> int:
    settings = settings_of(args)
    message, model = one_message(settings, args.path), model_to_use(settings)
    explanation = explain(settings, model, message.raw)
    result, clues = explanation.decision, explanation.clues
    if args.json:
        facts = as_json(message.source, result)
        print(json.dumps(facts | {"clues": [dataclasses.asdict(clue) for clue in clues]}))
        return 0
    print(
        f"Probability {result.probability:.4f}: {result.verdict}, {result.action} (model "
        f"{result.model}, stage {model.stage})"
    )
    if model.held_back:
        print(f"At this stage, {model.held_back}.")
    print(f"\n{'share':>7} {'ham':>6} {'spam':>6}  clue")
    top = max(args.top, 0)
    for clue in clues[:top]:
        ham, spam = ("" if count is None else count for count in (clue.ham, clue.spam))
        print(f"{clue.share:+7.2f} {ham:>6} {spam:>6}  {clue.field}: {printable(clue.text[:80])}")
    for side, rest in (
        ("spam", [c.share for c in clues[top:] if c.share > 0]),
        ("ham", [c.share for c in clues[top:] if c.share <= 0]),
    ):
        if rest:
            print(f"{sum(rest):+7.2f} {'':13}  {len(rest)} weaker clues for {side}")
    print(f"{result.log_odds:+7.2f} {'':13}  in all: the log odds of spam")
    return 0
