"""The recipe as a scikit-learn estimator."""

import random
import re
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.naive_bayes import MultinomialNB

from mailfilter.model.knowledge import NOTHING
from mailfilter.recipe import pipeline
from mailfilter.recipe.bayes import leave_one_out
from mailfilter.recipe.folds import Folds
from mailfilter.training.building import default_recipe
from tests.support.mail import HAM, SPAM, made_up

MESSAGES = [made_up(label, number) for label in ("ham", "spam") for number in range(40)]
LABELS = [0] * 40 + [1] * 40


def cells(matrix):
    """The matrix written out, and its labels."""
    parts = [b.present.toarray() * b.scale[:, None] * matrix.strength for b in matrix.blocks]
    labels = [np.full(len(block.scale), block.is_spam) for block in matrix.blocks]
    return np.concatenate(parts).astype(float), np.concatenate(labels)


def test_a_clone_fitted_on_the_same_mail_in_any_order_is_the_live_model(site, corpus):
    folder = corpus("spamassassin")
    examples = []
    for label in ("ham", "spam"):
        for path in sorted((folder / "train" / label).iterdir())[:350]:
            site.write(f"in/{label}/{path.name}", raw := path.read_bytes())
            examples.append((raw, label))
    site.run("learn", site.folder / "in")
    path = Path(site.status()["model"]["pipeline"])
    assert 2 * path.stat().st_size < sum(file.stat().st_size for file in path.parent.iterdir())
    examples += examples[:9]  # twice is once
    random.Random(0).shuffle(examples)
    refitted = clone(joblib.load(path)).fit(*zip(*examples, strict=True))
    scores = site.scores(folder / "test/spam")
    trials = [Path(score["source"]).read_bytes() for score in scores]
    assert refitted.predict_proba(trials)[:, 1] == pytest.approx(
        [score["probability"] for score in scores], abs=1e-4
    )
    assert list(refitted.classes_) == ["ham", "spam"]


def test_multinomial_nb_does_the_counting():
    recipe = pipeline.default(NOTHING).set_params(bayes__rounds=0)
    matrix = recipe["features"].fit_transform(MESSAGES, LABELS)
    values, labels = cells(matrix)
    totals = np.bincount(labels, values.sum(axis=1))
    plain = MultinomialNB(alpha=0.004).fit(values, labels, (totals.mean() / totals)[labels * 1])
    bayes = recipe.fit(MESSAGES, LABELS)["bayes"]
    assert isinstance(bayes, MultinomialNB)
    assert bayes.feature_log_prob_ == pytest.approx(plain.feature_log_prob_, abs=1e-4)


def test_changing_what_multinomial_nb_counted_changes_the_verdicts():
    fitted = default_recipe().fit(MESSAGES, LABELS)
    assert list(fitted.predict([HAM, SPAM])) == [0, 1]
    values, _ = cells(fitted["features"].transform([HAM, SPAM]))
    fitted["bayes"].partial_fit(values, [1, 0], sample_weight=[500, 500])
    assert list(fitted.predict([HAM, SPAM])) == [1, 0]


def test_labels_that_are_noise_give_no_verdict():
    noise = np.random.default_rng(0).permutation(LABELS)
    probabilities = default_recipe().fit(MESSAGES, noise).predict_proba([HAM, SPAM])
    assert probabilities == pytest.approx(0.5, abs=0.25)


def test_leave_one_out_margins_equal_those_of_leaving_each_out():
    matrix = pipeline.default(NOTHING)["features"].fit_transform(MESSAGES, LABELS)
    chance = np.random.default_rng(0)
    emphasis = [chance.uniform(0.5, 4, len(b.scale)).astype(np.float32) for b in matrix.blocks]
    weights = [each * block.scale for each, block in zip(emphasis, matrix.blocks, strict=True)]
    values, labels = cells(matrix)
    expected = []
    for left_out in range(len(labels)):
        rest = np.arange(len(labels)) != left_out
        counts = (
            MultinomialNB()
            .fit(values[rest], labels[rest], np.concatenate(emphasis)[rest])
            .feature_count_
        )
        margin = values[left_out] @ np.log((counts[1] + 0.004) / (counts[0] + 0.004))
        expected.append(margin if labels[left_out] else -margin)
    found = leave_one_out(matrix, np.concatenate(weights), matrix.knowledge, 0.004)
    assert found == pytest.approx(expected, rel=1e-3)


def test_cross_validation_and_grid_search():
    assert cross_val_score(default_recipe(), MESSAGES, LABELS, cv=Folds(3)).min() > 0.95
    grid = {"bayes__alpha": [0.004, 400], "features__folds": [Folds(2), StratifiedKFold(3)]}
    search = GridSearchCV(default_recipe(), grid, cv=2, scoring="neg_log_loss", error_score="raise")
    assert len(set(search.fit(MESSAGES, LABELS).cv_results_["mean_test_score"])) == 4
    assert list(search.predict([HAM, SPAM])) == [0, 1]


def test_the_example_in_the_manual_runs(trained, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/commands.md").read_text()
    (code,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    for number, (raw, label) in enumerate(zip(MESSAGES, LABELS, strict=True)):
        trained.write(f"{'spam' if label else 'ham'}/{number}.eml", raw)
    monkeypatch.chdir(trained.folder)
    names = {}
    exec(re.sub(r"/var/lib/\S+joblib", trained.status()["model"]["pipeline"], code), names)
    assert names["search"].best_score_ > 0.99
