"""Measure error rates, on the stored examples or on other labelled mail."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mailfilter.config import Settings
from mailfilter.errors import UserError
from mailfilter.evaluation import summary, trials
from mailfilter.examples import database, texts
from mailfilter.label import Label
from mailfilter.mailboxes import Found
from mailfilter.model.scorer import Scorer
from mailfilter.operations.model import live_model
from mailfilter.progress import Progress, silently
from mailfilter.state import State, write_private
from mailfilter.training.labelling import labelled_messages
from mailfilter.training.receipt import Input, Receipt


@dataclass(frozen=True)
class Evaluation:
    results: list[tuple[trials.Trial, summary.Summary]]  # one for each recipe
    receipts: list[Receipt]  # what was skipped in each input


def evaluate(
    settings: Settings,
    recipes: Sequence[str] = ("default",),
    inputs: Sequence[Input] = (),
    suspects_folder: Path | None = None,
    progress: Progress = silently,
) -> Evaluation:
    """Without inputs, cross-validate the examples. The first recipe's suspects can be saved."""
    results, receipts = [], []
    with database.for_reading(State(settings.state_dir)) as db, database.transaction(db):
        for recipe in recipes:
            if inputs:
                stored, receipts = live_model(settings).stored, list(map(Receipt, inputs))
                messages = _read(receipts, settings, progress)
                trial = trials.dry_run(db, recipe, Scorer(stored.version, stored.weights), messages)
            else:
                progress("Cross-validating", 0, None)
                trial = trials.cross_validation(db, recipe)
            results.append((trial, summary.summarize(trial, settings.thresholds, db)))
        if suspects_folder:
            suspects_folder.mkdir(0o700, exist_ok=True)
            for suspect in results[0][1].suspects:
                if suspect.example:
                    name = f"{suspect.example}-labelled-{suspect.label}.eml"
                    write_private(suspects_folder / name, texts.text_of(db, suspect.example))
    return Evaluation(results, receipts)


def _read(
    receipts: list[Receipt], settings: Settings, progress: Progress
) -> Iterator[tuple[Found, Label]]:
    for receipt in receipts:
        yield from labelled_messages(receipt, settings, progress)
        if receipt.failure:
            raise UserError(f"{receipt.input.path}: {receipt.problem(receipt.input.path)}")
