"""`mailfilter allow`."""

import argparse

from mailfilter.cli.rules import make_rule, rule_arguments

arguments = rule_arguments


def run(args: argparse.Namespace) -> int:
    return make_rule("allow", args)
