"""`mailfilter rules`, and what `allow` and `block` share."""

import argparse
import dataclasses
import json

from mailfilter.cli.basics import person, settings_of, when
from mailfilter.errors import printable
from mailfilter.operations import ruling
from mailfilter.senders.rules import Kind, Rule


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--remove", type=int, metavar="NUMBER", help="remove that rule")
    parser.add_argument("--json", action="store_true", help="one JSON object a line")


def run(args: argparse.Namespace) -> int:
    settings = settings_of(args)
    if args.remove is not None:
        print(f"Removed rule {args.remove}: {_describe(ruling.remove(settings, args.remove))}")
        return 0
    rules = ruling.listed(settings)
    for rule, applied in rules:
        if args.json:
            print(json.dumps(dataclasses.asdict(rule) | {"applied": applied}))
        else:
            made = f"made {when(rule.created)} by {printable(rule.by)}"
            use = f"last applied {when(applied)}" if applied else "never applied"
            print(f"{rule.number:>4}  {_describe(rule)}  ({made}; {use})")
    if not rules and not args.json:
        print("There are no rules. `mailfilter allow` and `mailfilter block` make them.")
    return 0


def rule_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("who", metavar="WHO", help="ann@example.org, or @example.org")
    parser.add_argument(
        "--for", dest="recipient", metavar="RECIPIENT", help="only for this address or @domain"
    )


def make_rule(kind: Kind, args: argparse.Namespace) -> int:
    rule, earlier = ruling.make(settings_of(args), kind, args.who, args.recipient, person())
    if earlier == rule:
        print(f"Rule {rule.number} says so already: {_describe(rule)}")
    else:
        replaced = f"; it replaces rule {earlier.number}" if earlier else ""
        print(f"Rule {rule.number}: {_describe(rule)}{replaced}")
    return 0


def _describe(rule: Rule) -> str:
    return printable(f"{rule.kind} {rule.who} for {rule.recipient or 'everyone'}")
