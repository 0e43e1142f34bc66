"""Checks of a site's set-up. Each yields findings, and each failure comes with its fix."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from mailfilter.config import Settings, loading
from mailfilter.doctor import accounts, files, mta, postfix
from mailfilter.doctor.finding import Finding
from mailfilter.errors import SettingsError

__all__ = ["Finding", "examine"]


def examine(settings_file: Path | None) -> Iterator[Finding]:
    try:
        settings = loading.load(settings_file)
    except SettingsError as error:
        yield Finding("FAIL", "settings", str(error))
        return
    yield Finding("ok", "settings", str(settings_file or "no file, so the defaults"))
    checks: list[Callable[[Settings], Iterator[Finding]]] = [
        partial(files.permissions, settings_file=settings_file),
        files.examples,
        files.model,
        files.journal,
        files.certificate,
        files.daemon,
        files.page,
        accounts.logins,
    ]
    if not accounts.are_all_there_is(settings, settings_file):
        checks += [
            mta.upstream,
            mta.exim,
            partial(postfix.lines_and_path, settings_file=settings_file),
        ]
    for check in checks:
        try:
            yield from check(settings)
        except OSError as error:
            text = f"{error.filename or settings.state_dir}: {error.strerror}"
            yield Finding("FAIL", "permissions", text, "run this with sudo")
