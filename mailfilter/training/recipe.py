"""The default recipe: cross-validate, calibrate on the held-out margins, then fit on everything."""

import io
import time
from collections.abc import Callable
from dataclasses import dataclass

import joblib
import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from mailfilter.message.hashing import STRENGTHS, kinds, only_text
from mailfilter.model import store
from mailfilter.model.doubt import doubt, familiarity, limited
from mailfilter.model.pipeline import CalibratedNB, make_pipeline
from mailfilter.model.scorer import pack, sigmoid
from mailfilter.model.version import Calibration, Version
from mailfilter.training.dataset import Dataset
from mailfilter.training.matrix import VOCABULARY_LIMIT, Matrix, Vector, build_matrix, column_sums
from mailfilter.training.weights import ALPHA, fit_weights, margins_of

# The probabilities at which a version records how many held-out examples reached them.
RECORDED = (0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.995, 0.999, 0.9995, 0.9999, 0.99999)

# If a label has fewer real messages than this, and more CSV rows, headers would only tell rows
# from mail.
_FEWEST_WITH_HEADERS = 25

# How many labels are taken to be wrong, by the number of examples of the rarer label.
_DOUBTED = (25, 100, 200, 400, 1000), (1.3, 0.7, 0.14, 0.09, 0.06)

Step = Callable[[int, int], None]  # told how many fits of how many are done


@dataclass(frozen=True)
class Validated:
    matrix: Matrix
    counts: list[Vector]  # how many ham and how many spam examples have each feature
    slope: float
    calibration: Calibration
    log_odds: NDArray[np.float64]  # of each example, from a model that had not seen it


def cross_validate(data: Dataset, step: Step, limit: int = VOCABULARY_LIMIT) -> Validated:
    mail, rows = (
        np.bincount(data.is_spam[some], minlength=2) for some in (data.is_mail, ~data.is_mail)
    )
    text_only = bool((mail < np.minimum(rows, _FEWEST_WITH_HEADERS)).any())
    read = (lambda rows: [only_text(row) for row in data.read(rows)]) if text_only else data.read
    matrix = build_matrix(read, data.is_spam, data.times, limit)
    folds = 1 + max(block.fold for block in matrix.blocks)
    counts = np.zeros((folds, 2, len(matrix.vocabulary)), np.float32)
    for block in matrix.blocks:
        counts[block.fold, int(block.is_spam)] += column_sums(block, np.ones_like(block.scale))
    overall = counts.sum(axis=0)
    margins = np.zeros(matrix.size)
    census, known = np.zeros((2, matrix.size, len(STRENGTHS)), np.intp)
    is_kind = kinds(matrix.vocabulary.features)[:, None] == np.arange(len(STRENGTHS))
    for fold, held_out in enumerate(counts):
        step(fold, len(counts) + 1)
        rest = [block for block in matrix.blocks if block.fold != fold]
        fitted = fit_weights(rest, matrix.strength, (overall - held_out).sum(axis=0))
        seen_kinds = is_kind * fitted.seen[:, None]
        for block in matrix.blocks:
            if block.fold == fold:
                margins[block.rows] = margins_of(block, matrix.strength, fitted.weights)
                census[block.rows], known[block.rows] = block.census, block.present @ seen_kinds
    step(len(counts), len(counts) + 1)
    slope, intercept = _fit_sigmoid(margins, data.is_spam)
    usual_known, usual_letters = (
        max(float(np.median(share)), 0.01) for share in familiarity(census, known)
    )
    calibration = Calibration(intercept, usual_known, usual_letters, text_only)
    log_odds = limited(slope * margins + intercept, doubt(census, known, calibration))
    return Validated(matrix, list(overall), slope, calibration, log_odds)


def _fit_sigmoid(margins: NDArray[np.float64], is_spam: NDArray[np.bool_]) -> tuple[float, float]:
    """Platt scaling for equal amounts of ham and spam.

    Each label is taken to be slightly wrong, the more so the fewer examples there are, so that a
    clean split of a few messages does not pass for certainty.
    """
    if margins[is_spam].mean() - margins[~is_spam].mean() < 1e-3:
        return 0.0, 0.0  # no better than chance, so every message gets 0.5
    sizes = np.bincount(is_spam)
    wrong = np.interp(sizes.min(), *_DOUBTED) / (sizes + 2)
    wrong, weight = np.minimum(wrong, 0.25)[is_spam * 1], len(margins) / sizes[is_spam * 1]
    fit = LogisticRegression(C=1e6, tol=1e-8, max_iter=1000).fit(
        np.tile(margins, 2)[:, None],
        np.concatenate([is_spam, ~is_spam]),
        np.concatenate([weight * (1 - wrong), weight * wrong]),
    )
    return max(float(fit.coef_[0, 0]), 0.0), float(fit.intercept_[0])


def train(
    data: Dataset, model_id: str, step: Step, limit: int = VOCABULARY_LIMIT
) -> tuple[Version, dict[str, bytes]]:
    """Return a version and its files."""
    validated = cross_validate(data, step, limit)
    matrix, calibration = validated.matrix, validated.calibration
    fitted = fit_weights(matrix.blocks, matrix.strength, validated.counts[0] + validated.counts[1])
    matrix.blocks.clear()
    weights = (validated.slope * fitted.weights).astype(np.float32)
    # Naive Bayes depends only on each label's sums, so two rows stand for all the examples.
    bayes = CalibratedNB(alpha=ALPHA).fit(np.array(fitted.totals, np.float64), [0, 1])
    pickled = io.BytesIO()
    joblib.dump(
        make_pipeline(
            matrix.vocabulary, bayes.calibrate(weights, calibration.intercept), calibration
        ),
        pickled,
    )
    probabilities = np.array([sigmoid(value) for value in validated.log_odds.tolist()])
    rows = {"ham": ~data.is_spam, "spam": data.is_spam}
    version = Version(
        id=model_id,
        created=time.time(),
        examples={label: int(chosen.sum()) for label, chosen in rows.items()},
        mail={label: int((chosen & data.is_mail).sum()) for label, chosen in rows.items()},
        features=len(matrix.vocabulary),
        calibration=calibration,
        held_out={
            label: {str(at): int((probabilities[chosen] >= at).sum()) for at in RECORDED}
            for label, chosen in rows.items()
        },
    )
    return version, {
        store.WEIGHTS: pack(matrix.vocabulary, weights),
        store.COUNTS: np.column_stack(validated.counts).astype("<u4").tobytes(),
        store.PIPELINE: pickled.getvalue(),
    }
