"""`mailfilter learn`: what a drop does, from the shell."""

import argparse

from mailfilter.cli.basics import person, settings_of, warn
from mailfilter.cli.common import add_labelled_paths, model_to_use
from mailfilter.cli.progress import progress_bar
from mailfilter.config import Settings
from mailfilter.config.loading import command_line
from mailfilter.errors import UserError
from mailfilter.operations.teaching import teach
from mailfilter.policy import danger
from mailfilter.training.receipt import Input
from mailfilter.training.sources import require_sources

_FEW_REFUSED = 5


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
    return teach_and_report(settings_of(args), args.inputs, args.force)


def teach_and_report(settings: Settings, inputs: list[Input], force: bool = False) -> int:
    require_sources(settings, [given.path for given in inputs], inputs[0].kind == "learn")
    with progress_bar() as progress:
        receipts = teach(settings, inputs, person(), progress, force)
    refused = [receipt for receipt in receipts if receipt.remedy == "force"]
    if len(refused) > _FEW_REFUSED:  # forcing them one by one would make a correction of each
        warn(
            f"{len(refused)} inputs failed, and changed nothing: {refused[0].failure}; "
            "if you are sure, run the same command with --force"
        )
        return 1
    for receipt in receipts:
        show = warn if receipt.failure else print
        for line in receipt.lines(receipt.input.path):
            show(line)
    if not all(receipt.failure for receipt in receipts):
        announce_model(settings)
    return int(any(receipt.failure for receipt in receipts))


def announce_model(settings: Settings) -> None:
    model = model_to_use(settings)
    note = f": {model.held_back}" if model.held_back else ""
    print(f"Model {model.id} is live, at stage {model.stage}{note}.")
    if flag := model.held_out(settings).get("flag"):
        print(f"On held-out examples it flags {flag}.")
    version = model.stored.version
    review = command_line("evaluate", "--suspects", "suspects")
    if count := version.contradicted:
        print(f"The rest contradict {count} of the examples. To review their labels: {review}")
    elif danger(version, settings):
        print(f"Teach more mail, or look for wrong labels: {review}")
