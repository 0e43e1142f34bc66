"""What several commands need: the settings, the model, and labelled paths as arguments."""

import argparse
import sys
import time
from pathlib import Path

from mailfilter import config
from mailfilter.config import loading
from mailfilter.errors import printable
from mailfilter.operations.model import LiveModel, live_model


def settings_of(args: argparse.Namespace) -> config.Settings:
    return loading.load(loading.locate(args.config))


def warn(text: str) -> None:
    print(f"mailfilter: {printable(text)}", file=sys.stderr)


def model_to_use(settings: config.Settings) -> LiveModel:
    model = live_model(settings)
    if model.problem:
        warn(f"{model.problem}; using model {model.id}")
    return model


def when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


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
