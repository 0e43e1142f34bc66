"""Run an operation in a process of its own, so that its time and memory are not the page's."""

import contextlib
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from mailfilter.errors import UserError
from mailfilter.garbage import collect_seldom
from mailfilter.log import fault, take_over_logging
from mailfilter.processes import python_module
from mailfilter.progress import Progress

Value = TypeVar("Value")

_REPORT_SECONDS = 0.2


def run_aside(
    operation: Callable[..., Value],
    *arguments: object,
    progress: Progress,
    folder: Path | None = None,
    **options: object,
) -> Value:
    """The operation takes `progress` too. Its UserError is raised here."""
    command, pipe = python_module("mailfilter.web.aside"), subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=folder) as process:
        assert process.stdin and process.stdout
        with contextlib.suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
            with process.stdin:
                pickle.dump((operation, arguments, options), process.stdin)
            while True:
                kind, content = pickle.load(process.stdout)
                if kind == "failure":
                    raise UserError(content)
                if kind == "value":
                    value: Value = content
                    return value
                progress(*content)
    raise UserError("its process was killed, perhaps for want of memory; try again")


def main() -> None:
    take_over_logging()
    collect_seldom()
    due, step = 0.0, ""

    def tell(kind: str, content: Any) -> None:
        with contextlib.suppress(BrokenPipeError):  # the page is gone; the work is worth finishing
            sys.stdout.buffer.write(pickle.dumps((kind, content)))
            sys.stdout.buffer.flush()

    def progress(what: str, done: int, total: int | None) -> None:
        nonlocal due, step
        if what != step or time.monotonic() > due:
            due, step = time.monotonic() + _REPORT_SECONDS, what
            tell("progress", (what, done, total))

    try:
        operation, arguments, options = pickle.load(sys.stdin.buffer)
        tell("value", operation(*arguments, progress=progress, **options))
    except (UserError, OSError) as error:
        tell("failure", str(error))
    except Exception as error:  # a traceback on stderr could quote mail
        tell("failure", f"a fault in mailfilter: {fault(error)}")


if __name__ == "__main__":
    main()
