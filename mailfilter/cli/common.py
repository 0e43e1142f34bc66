"""What the commands that read mail need: the model, and labelled paths as arguments."""

import argparse
import os
from pathlib import Path

from mailfilter import config
from mailfilter.cli.basics import warn
from mailfilter.label import Label
from mailfilter.mailboxes.labels import label_of
from mailfilter.mailboxes.stores import is_bookkeeping, is_trashed_in_maildir
from mailfilter.operations.model import LiveModel, live_model
from mailfilter.training.receipt import Input


def model_to_use(settings: config.Settings) -> LiveModel:
    model = live_model(settings)
    if model.problem:
        warn(f"{model.problem}; using model {model.id}")
    return model


class _Labelled(argparse.Action):
    """Keeps --ham, --spam and bare paths in the order typed, because the last label wins."""

    def __call__(
        self,
        parser: object,
        namespace: argparse.Namespace,
        values: object,
        option: str | None = None,
    ) -> None:
        assert isinstance(values, list)
        namespace.inputs = [*namespace.inputs, *_inputs(values, self.const)]


def _inputs(paths: list[Path], label: Label | None) -> list[Input]:
    """In `--ham Inbox spam.mbox rows.csv`, the last two carry their own labels. If any further
    path does not, they all came from a shell pattern.
    """
    if label is None:
        return [Input(path, None) for path in paths]
    first, *rest = paths
    are_messages = all(path.suffix.lower() == ".eml" for path in paths)
    if not are_messages and all(
        label_of(path.name) or path.suffix.lower() in (".csv", ".tsv") for path in rest
    ):
        return [Input(first, label), *(Input(path, None) for path in rest)]
    wanted = [path for path in paths if not _is_passed_over(path)] or paths
    # The name of a message is its subject, and says nothing.
    return [Input(path, label, from_pattern=path.suffix.lower() != ".eml") for path in wanted]


def _is_passed_over(path: Path) -> bool:
    """As it would be if its folder had been named."""
    folder = path.absolute().parent
    is_index = is_bookkeeping(path.name, str(folder), os.path.isdir(path))
    return (is_index and path.name[0] != ".") or is_trashed_in_maildir(path.name, folder.name)


def add_labelled_paths(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(inputs=[])
    for label in ("ham", "spam"):
        parser.add_argument(
            f"--{label}",
            action=_Labelled,
            const=label,
            nargs="+",
            type=Path,
            metavar="PATH",
            help=f"mailboxes, folders, messages or journal ids that are {label}; may be repeated",
        )
    parser.add_argument(
        "paths",
        action=_Labelled,
        nargs="*",
        type=Path,
        metavar="PATH",
        help="a CSV file with labels, or a mailbox with a plain name such as spam.mbox or ham/",
    )
