"""`mailfilter doctor`."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

from mailfilter import config
from mailfilter.config import loading
from mailfilter.doctor import Finding, files, mta
from mailfilter.errors import SettingsError, printable


def run(args: argparse.Namespace) -> int:
    failed = False
    for finding in _findings(args):
        print(printable(f"{finding.outcome:5} {finding.topic:12} {finding.text}"), flush=True)
        if finding.fix:
            print(printable(f"{'':5} {'fix:':12} {finding.fix}"))
        failed |= finding.outcome == "FAIL"
    return int(failed)


def _findings(args: argparse.Namespace) -> Iterator[Finding]:
    path = loading.locate(args.config)
    try:
        settings = loading.load(path)
    except SettingsError as error:
        yield Finding("FAIL", "settings", str(error))
        return
    yield Finding("ok", "settings", str(path or "no file, so the defaults"))
    checks: list[Callable[[config.Settings], Iterator[Finding]]] = [
        partial(files.permissions, settings_file=path),
        files.examples,
        files.model,
        files.certificate,
        files.daemon,
        mta.upstream,
        mta.postfix,
    ]
    for check in checks:
        try:
            yield from check(settings)
        except OSError as error:
            yield Finding(
                "FAIL",
                "permissions",
                f"{error.filename or settings.state_dir}: {error.strerror}",
                "run this with sudo",
            )
