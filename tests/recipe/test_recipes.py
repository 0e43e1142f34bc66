"""Known values, through the recipes' own steps, and the default recipe on real mail."""

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import train_test_split

from mailfilter.mailboxes import read_path
from mailfilter.message.canonical import canonical, identity
from mailfilter.recipe.baselines import gaussian, textbook
from mailfilter.recipe.folds import Folds
from tests.support.mail import message

pytestmark = pytest.mark.slow


def test_textbook_on_the_csv(corpus):
    rows = {identity(canonical(row.raw)): row for row in read_path(corpus("ham-spam.csv"), 2**30)}
    messages, labels = [row.raw for row in rows.values()], [row.label for row in rows.values()]
    assert len(messages) == 999

    recipe = textbook()
    counts = recipe[:-1].fit_transform(messages)
    assert counts.shape[1] == 100_687
    train, test, taught, truth = train_test_split(counts, labels, test_size=0.2, random_state=0)
    assert confusion_matrix(truth, recipe[-1].fit(train, taught).predict(test)).tolist() == [
        [101, 1],
        [3, 95],
    ]

    train, test, taught, truth = train_test_split(messages, labels, test_size=0.2, random_state=0)
    assert confusion_matrix(truth, textbook().fit(train, taught).predict(test)).tolist() == [
        [101, 1],
        [4, 94],
    ]


def test_textbook_on_the_worked_example():
    counts = {"money": (38, 155), "online": (7, 94), "meeting": (153, 1), "meds": (0, 30)}
    messages = []
    for column, size in enumerate((499, 500)):
        words = [word for word, both in counts.items() for _ in range(both[column])]
        messages += [f"\n{word}".encode() for word in words + [""] * (size - len(words))]
    recipe = textbook().fit(messages, [0] * 499 + [1] * 500)
    asked = [b"\nonline meds", b"\nmoney meeting meeting meds", b"\nmoney online meeting"]
    assert recipe.predict_proba(asked)[:, 1].round(4).tolist() == [0.9947, 0.0053, 0.1819]


def test_gaussian_on_the_wine_data():
    train, test, taught, truth = train_test_split(
        *load_wine(return_X_y=True), test_size=0.3, random_state=0
    )
    predicted = gaussian()[-1].fit(train, taught).predict(test)
    assert confusion_matrix(truth, predicted).tolist() == [[19, 0, 0], [2, 19, 1], [0, 0, 13]]


def test_each_fold_has_mail_of_every_time_and_near_duplicates_stay_together():
    chance = np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in chance.integers(9999, size=120)) for _ in range(200)]
    texts += [f"Dear reader {n}, {texts[n]}" for n in range(0, 200, 20)]
    messages = [message("a@b", "x", text, 1e9 + n) for n, text in enumerate(texts)]
    folds = np.zeros(210, int)
    for fold, (_, held_out) in enumerate(Folds().split(messages, [0, 1] * 100 + [0] * 10)):
        folds[held_out] = fold
    assert set(folds[:40]) == set(folds[160:200]) == set(range(5))
    assert folds[200:].tolist() == folds[0:200:20].tolist()


def test_mail_from_another_world_is_not_rejected_and_a_new_kind_of_spam_is_not_refused(
    site, corpus
):
    train = corpus("spamassassin") / "train"
    site.run("learn", train)
    for name in ("chinese", "modern"):
        actions = [score["action"] for score in site.scores(corpus(name) / "train/ham")]
        assert actions.count("reject") <= len(actions) / 100
    assert (
        "refused"
        in site.run("learn", "--spam", corpus("spamassassin") / "test/ham", status=1).stderr
    )
    site.run("learn", "--ham", corpus("modern") / "train/ham")
    site.run("learn", "--spam", corpus("modern") / "train/spam")


@pytest.mark.parametrize(("ham", "spam"), [(600, 30), (30, 600)])
def test_lopsided_training_keeps_the_thresholds_meaning(site, corpus, ham, spam):
    train = corpus("spamassassin") / "train"
    for label, count in (("ham", ham), ("spam", spam)):
        paths = sorted((train / label).iterdir())
        for number in np.random.default_rng(0).permutation(len(paths))[:count]:
            site.write(f"in/{label}/{number}.eml", paths[number].read_bytes())
    site.run("learn", site.folder / "in")
    flagged = {
        label: np.mean([s["action"] == "flag" for s in site.scores(train / label)])
        for label in ("ham", "spam")
    }
    assert flagged["ham"] < 0.03 and flagged["spam"] > 0.6
