"""Learn a weight for each feature: multinomial Naive Bayes, then a correction to its log ratios.

Naive Bayes lets a thousand easy examples outvote one hard one. So each round gives more weight
to the examples that the others would get wrong, which for Naive Bayes has a closed form. The
correction is a linear SVM on features scaled by the log ratios (Wang and Manning's NBSVM).
"""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from mailfilter.training.matrix import Block, Vector, column_sums

ALPHA = 0.004
ROUNDS = 4
# The most that the first round adds to an example's weight, as a share of it, by the number of
# examples. With few, margins are noisy and each example moves the others more.
_BOOSTS = ((200, 1000), (1.8, 3.0))
_HARD = 0.25  # an example is hard below this share of the typical margin
_DECAY = 0.6  # later rounds add less, or the rounds would swing between the labels
_SHARPNESS = 6
# The correction's share of the blend, likewise. With few examples it does no good on the whole.
_CORRECTIONS = ((200, 600), (0.0, 0.3))
_CORRECTED_EXAMPLES = 500  # of each label, the hardest; easy ones would not move the SVM


@dataclass(frozen=True)
class Fitted:
    totals: list[Vector]  # what MultinomialNB is fitted on: weighted sums for ham and for spam
    weights: Vector  # typical ham and typical spam are one apart
    seen: Vector  # 1 for the features of these examples, else 0


def fit_weights(blocks: list[Block], strength: Vector, counts: Vector) -> Fitted:
    """`counts` says how many of these examples have each feature."""
    seen = (counts > 0).astype(np.float32)
    shared = strength * (counts > 1)
    masses = [block.scale * (block.present @ strength) for block in blocks]
    emphasis = [np.ones_like(block.scale) for block in blocks]
    margins = emphasis
    size = sum(len(block.rows) for block in blocks)
    boost, blend = (float(np.interp(size, *table)) for table in (_BOOSTS, _CORRECTIONS))
    for round_ in range(ROUNDS + 1):
        shares = _balanced(blocks, emphasis, masses)
        totals = [np.zeros_like(strength), np.zeros_like(strength)]
        for block, share in zip(blocks, shares, strict=True):
            totals[block.is_spam] += column_sums(block, share)
        smoothed = [total + ALPHA / strength for total in totals]
        if round_ < ROUNDS:
            margins = _leave_one_out(blocks, shares, smoothed, shared)
            emphasis = [
                old * (1 + boost * _DECAY**round_ * expit(_SHARPNESS * (_HARD - m)))
                for old, m in zip(emphasis, margins, strict=True)
            ]
    ratios = np.log(smoothed[1] / smoothed[0]) * seen
    weights = _unit_gap(blocks, strength, ratios)
    if blend and ratios.any():
        correction = _unit_gap(blocks, strength, _svm(blocks, margins, strength, ratios))
        weights = (1 - blend) * weights + blend * correction
    return Fitted([total * strength for total in totals], weights, seen)


def margins_of(block: Block, strength: Vector, weights: Vector) -> Vector:
    margins: Vector = block.scale * (block.present @ (strength * weights))
    return margins


def _by_label(blocks: list[Block], values: list[Vector]) -> list[Vector]:
    pairs = list(zip(blocks, values, strict=True))
    return [
        np.concatenate([v for block, v in pairs if block.is_spam == label])
        for label in (False, True)
    ]


def _balanced(blocks: list[Block], emphasis: list[Vector], masses: list[Vector]) -> list[Vector]:
    """What each example adds to a column, such that both labels add the same in all."""
    half = sum(float(mass.sum()) for mass in masses) / 2
    weighted = _by_label(blocks, [e * mass for e, mass in zip(emphasis, masses, strict=True)])
    factors = [half / max(float(label.sum()), 1e-9) for label in weighted]
    return [
        e * block.scale * factors[block.is_spam] for block, e in zip(blocks, emphasis, strict=True)
    ]


def _leave_one_out(
    blocks: list[Block], shares: list[Vector], smoothed: list[Vector], shared: Vector
) -> list[Vector]:
    """Each example's margin for its own label had it not been learned; 1 is typical."""
    other = [shared * np.log(totals) for totals in reversed(smoothed)]
    margins = []
    for block, share in zip(blocks, shares, strict=True):
        present = block.present
        rest = smoothed[block.is_spam].take(present.indices)
        rest -= np.repeat(share, np.diff(present.indptr))
        own = _with_data(present, np.log(np.maximum(rest, ALPHA / 2, out=rest), out=rest)) @ shared
        margins.append(block.scale * (own - present @ other[block.is_spam]))
    typical = [float(np.median(label)) for label in _by_label(blocks, margins)]
    unit = max(sum(typical) / 2, 1e-3)
    return [
        1 + (m - typical[block.is_spam]) / unit for block, m in zip(blocks, margins, strict=True)
    ]


def _with_data(present: csr_array, data: Vector) -> csr_array:
    return csr_array((data, present.indices, present.indptr), present.shape)


def _svm(blocks: list[Block], margins: list[Vector], strength: Vector, ratios: Vector) -> Vector:
    bars = [np.sort(label)[:_CORRECTED_EXAMPLES][-1] for label in _by_label(blocks, margins)]
    chosen = [
        np.flatnonzero(m <= bars[block.is_spam]) for block, m in zip(blocks, margins, strict=True)
    ]
    rows = vstack([block.present[some] for block, some in zip(blocks, chosen, strict=True)], "csr")
    labels = np.repeat([block.is_spam for block in blocks], [len(some) for some in chosen])
    scales = np.concatenate([block.scale[some] for block, some in zip(blocks, chosen, strict=True)])
    scaling = np.abs(ratios) ** 1.25
    scaling /= max(float(np.sqrt(np.mean(scaling.take(rows.indices) ** 2))), 1e-9)
    rows.data = (scaling * strength).take(rows.indices) * np.repeat(scales, np.diff(rows.indptr))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # a rough correction is enough
        svm = LinearSVC(
            C=10, class_weight="balanced", dual=True, tol=0.05, max_iter=30, random_state=0
        ).fit(rows, labels)
    weights: Vector = (svm.coef_[0] * scaling).astype(np.float32)
    return weights


def _unit_gap(blocks: list[Block], strength: Vector, weights: Vector) -> Vector:
    ham, spam = _by_label(blocks, [margins_of(block, strength, weights) for block in blocks])
    return weights / max(float(spam.mean() - ham.mean()), 1e-3)
