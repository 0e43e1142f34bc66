"""The figures of a trial."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, expit
from sklearn.metrics import roc_auc_score

from mailfilter.config import Thresholds
from mailfilter.evaluation.trials import Trial
from mailfilter.examples import Database, features

_THRESHOLDS = (0.5, 0.9, 0.99, 0.999, 0.9999)
_SUSPECTS = 10


@dataclass(frozen=True)
class Cost:
    threshold: float
    setting: str  # "flag", "reject" or nothing
    ham: int
    ham_rate: float | None
    ham_interval: tuple[float, float]  # 95%, Clopper and Pearson
    spam: int
    spam_rate: float | None


@dataclass(frozen=True)
class Suspect:
    label: str
    probability: float
    message: str
    example: int | None  # its id, if it is a stored one


@dataclass(frozen=True)
class Summary:
    recipe: str
    method: str
    ham: int
    spam: int
    threshold: float  # of the confusion matrix
    confusion: list[list[int]]  # rows are labels and columns verdicts, ham first
    precision: float | None
    recall: float | None
    f1: float | None
    one_minus_auc: float | None
    costs: list[Cost]
    suspects: list[Suspect]


def summarize(trial: Trial, thresholds: Thresholds, db: Database) -> Summary:
    probability, is_spam = expit(trial.log_odds), trial.is_spam
    ham, spam = int((~is_spam).sum()), int(is_spam.sum())
    settings = {thresholds.reject: "reject", thresholds.flag: "flag"}
    costs = []
    for at in sorted({*_THRESHOLDS, *filter(None, settings)}):
        wrong, right = (int((probability[some] >= at).sum()) for some in (~is_spam, is_spam))
        costs.append(
            Cost(
                at,
                settings.get(at, ""),
                wrong,
                _ratio(wrong, ham),
                _interval(wrong, ham),
                right,
                _ratio(right, spam),
            )
        )
    flag = next(cost for cost in costs if cost.threshold == thresholds.flag)
    return Summary(
        trial.recipe,
        trial.method,
        ham,
        spam,
        flag.threshold,
        [[ham - flag.ham, flag.ham], [spam - flag.spam, flag.spam]],
        precision=_ratio(flag.spam, flag.spam + flag.ham),
        recall=flag.spam_rate,
        f1=_ratio(2 * flag.spam, flag.spam + flag.ham + spam),
        one_minus_auc=1 - float(roc_auc_score(is_spam, trial.log_odds)) if ham and spam else None,
        costs=costs,
        suspects=_suspects(trial, db),
    )


def _suspects(trial: Trial, db: Database) -> list[Suspect]:
    """All that are contradicted, and a few in any case; the likeliest first."""
    against_label = np.where(trial.is_spam, -trial.log_odds, trial.log_odds)
    suspects = []
    for rank, at in enumerate(np.argsort(-against_label, kind="stable").tolist()):
        if trial.contradicted[at] or (rank < _SUSPECTS and against_label[at] > 0):
            name, label = trial.names[at], "spam" if trial.is_spam[at] else "ham"
            example = name if isinstance(name, int) else None
            probability = float(expit(trial.log_odds[at]))
            suspects.append(Suspect(label, probability, _describe(db, name), example))
    return suspects


def percent(rate: float | None, digits: int = 2) -> str:
    return "n/a" if rate is None else f"{rate:.{digits}%}"


def headline(summary: Summary) -> dict[str, str]:
    rates = {"Precision": summary.precision, "Recall": summary.recall, "F1": summary.f1}
    return {name: percent(rate) for name, rate in rates.items()} | {
        "1-AUC": percent(summary.one_minus_auc, 4)
    }


def cost_table(summary: Summary) -> list[tuple[str, ...]]:
    rows = [
        (
            f"{c.threshold} {c.setting}".strip(),
            f"{c.ham} ({percent(c.ham_rate)})",
            " to ".join(map(percent, c.ham_interval)),
            f"{c.spam} ({percent(c.spam_rate, 1)})",
        )
        for c in summary.costs
    ]
    return [("Threshold", "Ham caught", "95% interval", "Spam caught"), *rows]


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _interval(count: int, total: int) -> tuple[float, float]:
    return (
        float(betaincinv(count, total - count + 1, 0.025)) if count else 0.0,
        float(betaincinv(count + 1, total - count, 0.975)) if count < total else 1.0,
    )


def _describe(db: Database, name: int | str) -> str:
    if isinstance(name, str):
        return name
    return features.mail_of(db, name).in_brief()
