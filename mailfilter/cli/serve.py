"""`mailfilter serve`."""

import argparse

from mailfilter import config
from mailfilter.service.daemon import serve


def run(args: argparse.Namespace) -> int:
    path = config.locate(args.config)
    serve(path, config.load(path))
    return 0
