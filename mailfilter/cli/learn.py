"""`mailfilter learn`: what a drop does, from the shell."""

import argparse

from mailfilter.cli.common import (
    add_labelled_paths,
    live_model,
    progress_bar,
    require,
    settings_of,
    warn,
)
from mailfilter.config import Settings
from mailfilter.errors import UserError
from mailfilter.policy import held_back
from mailfilter.service.control import ask_daemon
from mailfilter.state import State
from mailfilter.training import drops
from mailfilter.training.receipt import Lesson
from mailfilter.training.teaching import teach
from mailfilter.training.trainer import rebuild, training


def arguments(parser: argparse.ArgumentParser) -> None:
    add_labelled_paths(parser)
    parser.add_argument(
        "--force", action="store_true", help="learn a batch even if it makes the model much worse"
    )


def run(args: argparse.Namespace) -> int:
    if not args.inputs:
        raise UserError(
            "name something to learn, such as: mailfilter learn --ham Inbox.mbox --spam Junk.mbox"
        )
    lessons = [Lesson(path, label) for path, label in args.inputs]
    return teach_and_report(settings_of(args), lessons, args.force)


def teach_and_report(settings: Settings, lessons: list[Lesson], force: bool = False) -> int:
    state = State(settings.state_dir)
    require([lesson.path for lesson in lessons])
    with progress_bar() as progress, training(settings, progress) as db:
        receipts = teach(db, lessons, settings, progress, force)
        rebuild(db, settings, progress)
        for receipt in receipts:  # a failed drop that has now been learned is a failure no more
            if (
                not receipt.failure
                and (path := receipt.lesson.path.absolute()).parent == state.failed
            ):
                drops.strike(db, state, path)
    for receipt in receipts:
        for line in receipt.lines(receipt.lesson.path):
            (warn if receipt.failure else print)(line)
    if not all(receipt.failure for receipt in receipts):
        announce_model(settings)
    return int(any(receipt.failure for receipt in receipts))


def announce_model(settings: Settings) -> None:
    ask_daemon(State(settings.state_dir))  # it answers once it has handed the model to its workers
    version = live_model(settings).version
    stage = version.stage(settings.stages)
    note = held_back(stage, settings)
    print(f"Model {version.id} is live, at stage {stage}{f': {note}' if note else ''}.")
    if stage != "starter":
        flag = version.held_out_at(settings.thresholds.flag)
        print(
            f"On held-out examples it flags {flag['ham']:.2%} of ham and "
            f"{flag['spam']:.1%} of spam."
        )
