"""The exceptions that mean "tell the user", rather than "we have a bug"."""

import os


class UserError(Exception):
    """Its text names the file or key and the fix. It is shown without a traceback."""

    status = 1


class SettingsError(UserError):
    """The settings cannot be used. Starting again would not help."""

    status = os.EX_CONFIG  # the systemd unit does not restart on it


def cause_of(error: OSError) -> str:
    """The plain words for a socket error, which libraries pad with addresses."""
    return (
        os.strerror(error.errno)
        if error.errno and error.errno > 0
        else error.strerror or "no answer"
    )


def printable(text: object) -> str:
    """Spell out control characters, so that text from mail or a file name stays text."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
