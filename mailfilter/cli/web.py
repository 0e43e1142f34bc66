"""`mailfilter web`."""

import argparse
import sys

from mailfilter.cli.basics import person, settings_of
from mailfilter.operations.logins import LINK_MINUTES, make_link


def run(args: argparse.Namespace) -> int:
    settings = settings_of(args)
    print(make_link(settings, person().replace("shell:", "web:")))
    print(f"It logs in once, within {LINK_MINUTES} minutes.", file=sys.stderr)
    if settings.web and not settings.web_url:
        tunnel = f"ssh -L {settings.web.port}:{settings.web} THIS-MACHINE"
        print(f"From another machine, first run there: {tunnel}", file=sys.stderr)
    return 0
