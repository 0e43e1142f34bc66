"""`mailfilter explain`."""

import argparse
import dataclasses
import json
import re
from itertools import islice
from pathlib import Path

from mailfilter.cli.common import live_model, require, settings_of
from mailfilter.cli.score import as_json, messages_in
from mailfilter.errors import UserError, printable
from mailfilter.message.canonical import canonical
from mailfilter.message.parse import parse
from mailfilter.model import store
from mailfilter.model.clues import Clue, find_clues
from mailfilter.model.scorer import Scorer
from mailfilter.policy import Envelope, held_back
from mailfilter.screening import screen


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
    # `score` calls the third message of a mailbox NAME:3, and one in an archive NAME/MEMBER.
    containers = (args.path, Path(re.sub(r":\d+$", "", str(args.path))), *args.path.parents)
    path = next((path for path in containers if path.is_file()), args.path)
    require([path])
    found = (
        m
        for m in messages_in(path, settings, [])
        if path == args.path or m.source == str(args.path)
    )
    messages = list(islice(found, 2 if path == args.path else 1))
    if not messages:
        raise UserError(f"{args.path}: no such message")
    if len(messages) > 1:
        raise UserError(
            f"{args.path} holds several messages; name one as `mailfilter score` does, "
            f"such as {messages[0].source}"
        )
    stored = live_model(settings)
    scorer, raw = Scorer(stored.version, stored.weights), messages[0].raw
    result = screen(raw, Envelope(), scorer, settings)
    if result.reason in ("gtube", "error"):
        clues = [Clue("message", result.fault or "GTUBE", None, None, result.log_odds)]
    else:
        clues = find_clues(
            parse(canonical(raw)), scorer, (stored.folder / store.COUNTS).read_bytes()
        )
    if args.json:
        facts = as_json(messages[0], result)
        print(json.dumps(facts | {"clues": [dataclasses.asdict(clue) for clue in clues]}))
        return 0
    stage = stored.version.stage(settings.stages)
    print(
        f"Probability {result.probability:.4f}: {result.verdict}, {result.action} (model "
        f"{result.model}, stage {stage})"
    )
    if note := held_back(stage, settings):
        print(f"At this stage, {note}.")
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
