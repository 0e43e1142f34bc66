"""Floors for accuracy and calibration on each corpus, a little below what the recipe reaches.

They are tight enough that switching off boosting or the SVM breaks them.
"""

from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from mailfilter.training.building import default_recipe


class Figures(NamedTuple):
    """In per cent, but for the log loss, in which ham and spam count equally."""

    one_minus_auc: float
    ham_flagged: float
    spam_missed: float
    log_loss: float


CEILINGS = {
    "chinese": Figures(0.01, 0.1, 5, 0.018),
    "enron1": Figures(0.2, 0.65, 8, 0.056),
    "enron2": Figures(0.07, 0.2, 13, 0.042),
    "enron3": Figures(0.025, 0.2, 4, 0.022),
    "lists": Figures(0.004, 0.1, 3, 0.009),
    "modern": Figures(1.7, 1.5, 19, 0.17),
    "spamassassin": Figures(0.02, 0.2, 5, 0.02),
}


def part(folder):
    paths = sorted(folder.glob("*/*"))
    return [path.read_bytes() for path in paths], np.array([p.parent.name == "spam" for p in paths])


def measure(recipe, folder):
    messages, is_spam = part(folder / "test")
    log_odds = recipe.fit(*part(folder / "train")).decision_function(messages)
    probability = expit(log_odds)
    assert np.mean(probability[~is_spam] >= 0.999) <= 0.0005
    return Figures(
        100 * (1 - roc_auc_score(is_spam, log_odds)),
        100 * np.mean(probability[~is_spam] >= 0.9),
        100 * np.mean(probability[is_spam] < 0.9),
        log_loss(is_spam, probability, sample_weight=1 / np.bincount(is_spam)[is_spam * 1]),
    )


def broken(figures, ceilings):
    return [
        name for name, at, most in zip(Figures._fields, figures, ceilings, strict=True) if at > most
    ]


@pytest.mark.parametrize("name", CEILINGS)
def test_accuracy_and_calibration(corpus, name):
    figures = measure(default_recipe(), corpus(name))
    assert not broken(figures, CEILINGS[name]), figures


@pytest.mark.parametrize("off", ["bayes__rounds", "svm__share"])
def test_the_floors_notice_a_step_that_is_switched_off(corpus, off):
    figures = measure(default_recipe().set_params(**{off: 0}), corpus("enron2"))
    assert broken(figures, CEILINGS["enron2"])
