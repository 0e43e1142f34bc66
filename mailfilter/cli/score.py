"""`mailfilter score`."""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from mailfilter.cli.common import live_model, progress_bar, require, settings_of, warn
from mailfilter.config import Settings
from mailfilter.errors import printable
from mailfilter.mailboxes import Found, Skipped, read_path
from mailfilter.model.scorer import Scorer
from mailfilter.policy import Decision, Envelope
from mailfilter.screening import screen


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="PATH",
        help="a mailbox, folder or message; - is stdin",
    )
    parser.add_argument("--json", action="store_true", help="one JSON object a line")


def messages_in(path: Path, settings: Settings, failures: list[Path]) -> Iterator[Found]:
    """What is skipped is said on stderr; a path that fails or holds no mail joins `failures`."""
    found = skipped = False
    for item in read_path(path, settings.limits.unpacked_size):
        if isinstance(item, Skipped):
            warn(f"{item.source}: {item.reason}")
            skipped = True
            failures += [path] * item.failure
        else:
            found = True
            yield item
    if not found:
        failures.append(path)
        if not skipped:
            warn(f"{path}: it holds no messages")


def run(args: argparse.Namespace) -> int:
    settings = settings_of(args)
    require(args.paths)
    stored = live_model(settings)
    scorer = Scorer(stored.version, stored.weights)
    if stored.version.stage(settings.stages) == "starter" and not args.json:
        warn(f"{settings.state_dir} is at stage starter, so every verdict is unsure")
    failures: list[Path] = []
    watched = sys.stdout.isatty()  # then the results are their own progress
    messages = (message for path in args.paths for message in messages_in(path, settings, failures))
    with progress_bar() as progress:
        for count, message in enumerate(messages, 1):
            result = screen(message.raw, Envelope(), scorer, settings)
            if result.fault:
                warn(f"{message.source}: could not be scored: {result.fault}")
            if args.json:
                print(json.dumps(as_json(message, result)))
            else:
                source = printable(message.source)
                print(f"{result.probability:.4f}  {result.verdict:6}  {result.action:6}  {source}")
            if not watched:
                progress("Scoring", count, None)
    return int(bool(failures))


def as_json(message: Found, result: Decision) -> dict[str, object]:
    names = ("probability", "log_odds", "verdict", "action", "reason", "model")
    return {"source": message.source} | {name: getattr(result, name) for name in names}
