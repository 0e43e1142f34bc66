"""Notice a batch that would wreck the model, such as an inbox dropped as spam.

Disagreeing with the model is no harm: that is what corrections do. Harm is when, with the batch,
the earlier examples can no longer be told apart as they were labelled; or when the batch would
mostly be set aside for wrong labels.
"""

from itertools import compress

import numpy as np
from numpy.typing import NDArray

from mailfilter.config import Settings
from mailfilter.examples import Database, features, labels
from mailfilter.model import store
from mailfilter.model.held_out import HeldOut
from mailfilter.model.scorer import Scorer
from mailfilter.progress import Progress
from mailfilter.state import State
from mailfilter.training import dataset

SMALLEST_REFUSED = 50
_DISAGREEING = 25  # fewer cannot do much harm, so the costly check is left out
_MOSTLY = 0.5  # a mailbox with its right label has far fewer wrong ones
# The error must grow by both: the first spares a noisy store, the second a near-perfect one.
_WORSE_TIMES, _WORSE_BY = 2.0, 0.03
_FEWEST_SPAM, _ERROR_OF_FIRST_MODEL = 10, 0.12  # with less spam, the error is taken to be this


def harm_of(db: Database, batch: list[int], settings: Settings, progress: Progress) -> str | None:
    """Say what harm a batch would do, which is stored but not yet committed.

    It is given as its number, and those of the earlier batches that it continues.
    """
    changed = labels.changed_by(db, batch)
    if len(changed) < SMALLEST_REFUSED:
        return None
    live = store.read_best(State(settings.state_dir).models)[0]
    if live.version.stage(settings.stages) == "starter":
        return None
    scorer = Scorer(live.version, live.weights)
    disagreeing = sum(
        (scorer.score(features.features_of(db, example)).log_odds > 0) != (label == "spam")
        for example, label in changed
    )
    if disagreeing < _DISAGREEING:
        return None
    old, new = dataset.load(db, without=batch), dataset.load(db)
    had, has = (np.bincount(d.is_spam, minlength=2) >= settings.stages.learning for d in (old, new))
    if (had & ~has).any():
        return "it would relabel nearly all examples of one label"
    progress("Checking the batch", 0, 2)
    with_batch = _held_out(new)
    is_changed = np.isin(new.ids, [example for example, _ in changed])
    against = sum(example.contradicted for example in compress(with_batch, is_changed))
    if against > _MOSTLY * len(changed):
        return f"the other examples contradict {against} of it; check that it has the right label"
    progress("Checking the batch", 1, 2)
    if old.is_spam.sum() < _FEWEST_SPAM:  # no probability to compare with, and only ham to judge by
        before, judged = _ERROR_OF_FIRST_MODEL, ~old.is_spam
    else:
        before, judged = _error(_log_odds(_held_out(old)), old.is_spam), np.ones_like(old.is_spam)
    after = _error(_log_odds(with_batch)[np.isin(new.ids, old.ids)][judged], old.is_spam[judged])
    if after < max(_WORSE_TIMES * before, before + _WORSE_BY):
        return None
    return (
        f"the model would get much worse on mail as it was labelled before (its error would rise "
        f"to {after:.1%}); check that it has the right label"
    )


def _held_out(data: dataset.Dataset) -> list[HeldOut]:
    from mailfilter.recipe import pipeline  # scikit-learn is slow to import
    from mailfilter.training.building import default_recipe

    return pipeline.held_out(default_recipe(data.text_only), data.messages, data.is_spam)


def _log_odds(examples: list[HeldOut]) -> NDArray[np.float64]:
    return np.array([example.log_odds for example in examples])


def _error(log_odds: NDArray[np.float64], is_spam: NDArray[np.bool_]) -> float:
    """The mean probability given to the wrong label, with both labels counting equally."""
    spam = np.exp(-np.logaddexp(0, -log_odds))
    wrong = np.where(is_spam, 1 - spam, spam)
    return float(np.mean([wrong[label].mean() for label in (~is_spam, is_spam) if label.any()]))
