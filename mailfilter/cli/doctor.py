"""`mailfilter doctor`."""

import argparse

from mailfilter.config import loading
from mailfilter.doctor import Finding, examine
from mailfilter.errors import printable


def run(args: argparse.Namespace) -> int:
    failed = False
    for finding in examine(loading.locate(args.config)):
        show(finding)
        failed |= finding.outcome == "FAIL"
    return int(failed)


def show(finding: Finding) -> None:
    print(printable(f"{finding.outcome:5} {finding.topic:12} {finding.text}"), flush=True)
    if finding.fix:
        print(printable(f"{'':5} {'fix:':12} {finding.fix}"))
