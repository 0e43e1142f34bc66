"""The daemon's log: one line of key=value pairs an event, on stderr, where journald collects it."""

import contextlib
import json
import os
import re
import traceback

_PLAIN = re.compile(r"[!#-<>-\[\]-~]+")
_VALUE_LIMIT = 900  # a line under the size of a pipe's buffer is never mixed with another's


def log(event: str, **fields: object) -> None:
    pairs = (f" {name}={_quoted(value)}" for name, value in fields.items() if value is not None)
    with contextlib.suppress(OSError):  # a full disk must not stop the mail
        os.write(2, f"event={event}{''.join(pairs)}\n".encode())


def fault(error: BaseException) -> str:
    """Name a bug by its type and place. Its text is left out, because that may quote mail."""
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = (f"{os.path.basename(frame.filename)}:{frame.lineno}" for frame in reversed(frames))
    return f"{type(error).__name__} at {' < '.join(places)}"


def _quoted(value: object) -> str:
    text = str(value)[:_VALUE_LIMIT]
    return text if _PLAIN.fullmatch(text) else json.dumps(text)
