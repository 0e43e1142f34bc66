"""`mailfilter serve`."""

import argparse

from mailfilter.config import loading
from mailfilter.service.daemon import serve


def run(args: argparse.Namespace) -> int:
    path = loading.locate(args.config)
    serve(path, loading.load(path))
    return 0
