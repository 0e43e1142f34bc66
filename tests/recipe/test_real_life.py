"""The recipe on real mail as sites have it: wrong labels, untaught kinds, and the first day."""

import functools

import numpy as np
import pytest

from mailfilter.recipe.contradiction import relative, trust
from mailfilter.recipe.messages import Messages
from mailfilter.recipe.sigmoid import between_labels
from mailfilter.training.building import default_recipe, unsafe_actions

FLAG, REJECT = np.log(9), np.log(999)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def mail(corpus):
    @functools.cache
    def read(name, folder, every=1):
        return [path.read_bytes() for path in sorted((corpus(name) / folder).iterdir())[::every]]

    return read


def fit(ham, spam):
    return default_recipe().fit([*ham, *spam], [0] * len(ham) + [1] * len(spam))


def share(model, messages, bar=FLAG):
    return np.mean(model.decision_function(messages) >= bar)


def contradicted_in_bells(apart, wrong=0):
    """Of 2,000 examples of each label whose margins lie so many deviations apart."""
    margins = np.random.default_rng(0).normal(apart / 2, 1, 4000)
    margins[:wrong] *= -1
    is_spam = np.arange(4000) % 2 == 1
    return trust(relative(margins, is_spam), is_spam) < 0.5


def test_wrong_labels_are_told_from_labels_that_merely_overlap():
    found = contradicted_in_bells(apart=6, wrong=120)
    assert found[:120].mean() > 0.8 and found[120:].sum() < 12
    assert [contradicted_in_bells(apart).sum() for apart in (0, 1, 1.5, 6)] == [0, 0, 0, 0]


def test_hard_examples_stay_in_the_calibration_when_too_many_are_taken_for_wrong():
    is_spam = np.arange(8000) % 2 == 1
    margins = np.random.default_rng(0).normal(2, 1, 8000) * np.where(is_spam, 1, -1)
    margins[:200] *= -1
    too_many = np.where(is_spam, margins, -margins) < 0
    line, contradicted = between_labels(margins, is_spam, too_many, smoothing=0.06)
    assert 3 < line.slope < 6  # it is 4; without the hard ones it would be over 20
    assert contradicted.sum() < 0.75 * too_many.sum()


def test_wrong_labels_do_little_harm(mail):
    ham, spam = mail("spamassassin", "train/ham", 2), mail("spamassassin", "train/spam", 2)
    model = fit(ham[30:] + spam[:15], spam[15:] + ham[:30])
    assert 22 <= sum(example.contradicted for example in model[-1].held_out_) <= 55
    assert not unsafe_actions(model[-1].held_out_)
    assert share(model, mail("spamassassin", "test/spam", 3)) > 0.9
    assert share(model, mail("spamassassin", "test/ham", 3)) < 0.01


def test_untaught_kinds_of_good_mail_pass_until_the_site_teaches_them_as_spam(mail):
    ham, spam = mail("lists", "train/ham", 2), mail("lists", "train/spam")
    promotions, model = mail("modern", "train/ham"), fit(ham, spam)
    for strangers in (promotions, mail("enron3", "train/ham", 4), mail("chinese", "train/ham", 3)):
        assert share(model, strangers) <= 0.05 and share(model, strangers, REJECT) == 0
    assert share(fit(ham, spam + promotions[:1]), promotions[30:]) <= 0.1  # one wrong label
    assert share(fit(ham, spam + promotions[:30]), promotions[30:]) > 0.7


def test_a_kind_of_mail_that_fills_one_stretch_of_time_calibrates_with_the_rest(mail):
    ham, spam = (
        mail("lists", f"train/{label}", 2) + mail("modern", f"train/{label}")
        for label in ("ham", "spam")
    )
    model = fit(ham, spam)
    assert share(model, mail("lists", "test/spam", 3)) > 0.9
    assert share(model, mail("modern", "test/spam")) > 0.8
    assert share(model, mail("modern", "test/ham")) < 0.05


def test_a_junk_folder_of_the_last_weeks_beside_an_inbox_of_years(mail):
    model = fit(mail("lists", "train/ham", 2), mail("lists", "train/spam")[-40:])
    assert share(model, mail("lists", "test/spam", 3)) > 0.8
    assert share(model, mail("lists", "test/ham", 6)) < 0.005


@pytest.mark.parametrize(("spam", "least_caught"), [(0, 0.35), (3, 0.35), (10, 0.6)])
def test_the_first_day(mail, spam, least_caught):
    model = fit(mail("modern", "train/ham"), mail("modern", "train/spam")[:spam])
    assert share(model, mail("modern", "test/spam")) >= least_caught
    assert share(model, mail("modern", "test/ham")) < 0.02
    assert share(model, mail("enron3", "train/ham", 4)) < 0.05


def test_spam_in_the_inbox_does_not_stop_the_first_day(mail):
    model = fit(mail("spamassassin", "train/ham", 2) + mail("spamassassin", "test/spam")[:50], [])
    assert "flag" not in unsafe_actions(model[-1].held_out_)
    assert share(model, mail("spamassassin", "test/spam")[50::4]) > 0.5
    assert share(model, mail("spamassassin", "test/ham", 4)) < 0.01


def test_one_correction_gets_nothing_rejected_and_is_never_set_aside(mail):
    ham, spam = mail("spamassassin", "train/ham", 3), mail("spamassassin", "train/spam", 3)
    junked = mail("spamassassin", "test/ham", 200)[:5]
    examples = [*ham, *spam, *junked]
    taught = Messages.of(examples, singly=range(len(examples) - 5, len(examples)))
    model = default_recipe().fit(taught, [0] * len(ham) + [1] * (len(spam) + 5))
    assert not any(example.contradicted for example in model[-1].held_out_[-5:])
    assert share(model, junked) == 1
    by_others = [raw.replace(b"\nFrom:", b"\nFrom: other@example.org\nX-Was:") for raw in junked]
    assert share(model, junked + by_others, REJECT) == 0
    assert share(model, mail("spamassassin", "test/spam", 6), REJECT) > 0.5
