"""`mailfilter explain`."""

import argparse
import dataclasses
import json
from pathlib import Path

from mailfilter.cli import log
from mailfilter.cli.basics import settings_of
from mailfilter.cli.common import model_to_use
from mailfilter.cli.score import as_json
from mailfilter.errors import printable
from mailfilter.journal.reading import entry_named
from mailfilter.operations.explaining import explain
from mailfilter.operations.recalling import story
from mailfilter.operations.scoring import one_message
from mailfilter.operations.similar import most_like
from mailfilter.state import State


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path",
        type=Path,
        metavar="PATH",
        help="one message, a journal id, or a source that `score` printed; - is stdin",
    )
    parser.add_argument(
        "--top", type=int, default=12, metavar="N", help="how many clues to list (default: 12)"
    )
    parser.add_argument("--json", action="store_true", help="one JSON object, with every clue")


def run(args: argparse.Namespace) -> int:
    settings = settings_of(args)
    entry = entry_named(State(settings.state_dir), args.path)
    if entry and not args.json:
        print(log.in_full(entry), end="\n\n")
    if entry and entry.copy_size is None:
        lack = "No copy of it was kept, so its clues cannot be shown."
        bare = {"summary": f"{story(entry)} {lack}", "clues": [], "similar": []}
        then = log.as_json(entry)
        print(json.dumps(then | bare | {"journal": then}) if args.json else lack)
        return 0
    message, model = one_message(settings, args.path), model_to_use(settings)
    explanation = explain(settings, model, message.raw)
    result, similar = explanation.decision, most_like(settings, message.raw)
    if args.json:
        details = {
            "summary": explanation.summary,
            "clues": list(map(dataclasses.asdict, explanation.clues)),
            "similar": list(map(dataclasses.asdict, similar)),
            "journal": log.as_json(entry) if entry else None,
        }
        print(json.dumps(as_json(message.source, result) | details))
        return 0
    if entry:
        print("By the model of today alone, without rules and what is known of its sender:")
    print(printable(explanation.summary))
    print(
        f"\nProbability {result.probability:.4f}: {result.verdict}, {result.action} (model "
        f"{result.model}, stage {model.stage})"
    )
    print(f"\n{'share':>7} {'ham':>6} {'spam':>6}  clue")
    for clue in explanation.in_short(max(args.top, 0)):
        ham, spam = ("" if count is None else count for count in (clue.ham, clue.spam))
        print(f"{clue.share:+7.2f} {ham:>6} {spam:>6}  {clue.field}: {printable(clue.text[:80])}")
    print(f"{result.log_odds:+7.2f} {'':13}  in all: the log odds of spam")
    if similar:
        print("\nThe taught examples most like it:")
    for example in similar:
        print(f"{example.likeness:7.0%}  {example.label:4}  {printable(example.message)}")
    return 0
