"""`mailfilter score`."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

from mailfilter.cli.common import live_model, require, settings_of, warn
from mailfilter.config import Settings
from mailfilter.errors import printable
from mailfilter.mailboxes import Found, Skipped, read_path
from mailfilter.model.scorer import Scorer
from mailfilter.policy import Envelope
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
    for path in args.paths:
        for message in messages_in(path, settings, failures):
            result = screen(message.raw, Envelope(), scorer, settings)
            if result.failed:
                warn(f"{message.source}: could not be scored: {result.reason}")
            if args.json:
                names = ("probability", "log_odds", "verdict", "action", "model")
                print(
                    json.dumps(
                        {"source": message.source} | {name: getattr(result, name) for name in names}
                    )
                )
            else:
                print(
                    f"{result.probability:.4f}  {result.verdict:6}  {result.action:6}  "
                    f"{printable(message.source)}"
                )
    return int(bool(failures))
