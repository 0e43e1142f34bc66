"""What several commands need: the settings, progress bars, and labelled paths as arguments."""

import argparse
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mailfilter import config
from mailfilter.config import loading
from mailfilter.errors import UserError, printable
from mailfilter.model import store
from mailfilter.state import State
from mailfilter.training.progress import Progress


def settings_of(args: argparse.Namespace) -> config.Settings:
    return loading.load(loading.locate(args.config))


def warn(text: str) -> None:
    print(f"mailfilter: {printable(text)}", file=sys.stderr)


def live_model(settings: config.Settings) -> store.Stored:
    stored, problem = store.read_best(State(settings.state_dir).models)
    if problem:
        warn(f"{problem}; using model {stored.version.id}")
    return stored


def when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def require(paths: list[Path]) -> None:
    for path in paths:
        if (
            str(path) != "-"
            and not os.path.lexists(path)
            and os.access(path.parent, os.X_OK) == path.parent.exists()
        ):
            raise UserError(f"{path}: no such file or folder")


class _Labelled(argparse.Action):
    """Keeps --ham, --spam and bare paths in the order typed, because the last label wins."""

    def __call__(
        self,
        parser: object,
        namespace: argparse.Namespace,
        values: object,
        option: str | None = None,
    ) -> None:
        paths = values if isinstance(values, list) else [values]
        namespace.inputs = [*namespace.inputs, *((path, self.const) for path in paths)]


def add_labelled_paths(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(inputs=[])
    for label in ("ham", "spam"):
        parser.add_argument(
            f"--{label}",
            action=_Labelled,
            const=label,
            type=Path,
            metavar="PATH",
            help=f"a mailbox, folder or message that is {label}; may be repeated",
        )
    parser.add_argument(
        "paths",
        action=_Labelled,
        nargs="*",
        type=Path,
        metavar="PATH",
        help="a CSV file with labels, or a mailbox with a plain name such as spam.mbox or ham/",
    )


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal, and a line now and then elsewhere. Short work shows nothing."""
    on_terminal = sys.stderr.isatty()
    due, shown = time.monotonic() + (0.5 if on_terminal else 10), ""
    bar = task = None

    def report(what: str, done: int, total: int | None) -> None:
        nonlocal due, shown, bar, task
        now, is_wait = time.monotonic(), what.startswith("Waiting")
        if now < due and not is_wait and (what == shown or not shown or not on_terminal):
            return
        due, what = now + (0.1 if on_terminal else 10), printable(what)
        count = f"{done}/{total}" if total else f"{done} messages" if done else ""
        if not on_terminal:
            print(f"{what}... {count}".rstrip(), file=sys.stderr)
        else:
            if bar is None:
                from rich import console, progress

                columns = (
                    progress.TextColumn("{task.description}", markup=False),
                    progress.BarColumn(),
                    "{task.fields[count]}",
                    progress.TimeElapsedColumn(),
                )
                bar = stack.enter_context(
                    progress.Progress(
                        *columns,
                        console=console.Console(stderr=True),
                        transient=True,
                        redirect_stdout=False,
                    )
                )
                task = bar.add_task(what, total=None, count=count)
            assert task is not None
            bar.update(
                task, description=what, completed=done if total else 0, total=total, count=count
            )
        shown = what

    with ExitStack() as stack:
        yield report
