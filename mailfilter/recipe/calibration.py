"""The last step: margins to probabilities, by what they meant for examples that were held out."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit
from sklearn.base import BaseEstimator, ClassifierMixin

from mailfilter.cores import in_threads
from mailfilter.message.hashing import STRENGTHS, Features, kinds, strengths
from mailfilter.message.parse import parse_header
from mailfilter.model import corrections
from mailfilter.model.census import known_share, known_share_of_letters, unit_scale
from mailfilter.model.doubt import NO_FLAG, most_allowed
from mailfilter.model.held_out import HeldOut
from mailfilter.model.ramp import Ramp, value_at
from mailfilter.model.score import Score
from mailfilter.model.scorer import Weighing
from mailfilter.model.version import Calibration
from mailfilter.recipe import sigmoid
from mailfilter.recipe.block import Block, Vector
from mailfilter.recipe.contradiction import relative, trust
from mailfilter.recipe.matrix import Matrix
from mailfilter.recipe.messages import Flags, Messages, Positions
from mailfilter.recipe.sigmoid import Line
from mailfilter.recipe.weighed import Weighed

_WRONG_LABELS_BY_EXAMPLES: Ramp = {10: 0.35, 25: 0.5, 100: 0.4, 200: 0.14, 400: 0.09, 1000: 0.06}
# Taken off the log odds, because tomorrow's ham is less familiar than held-out ham. With few
# examples, the allowance for wrong labels covers that.
_DRIFT_BY_EXAMPLES: Ramp = {200: 0, 300: 0.35}
_UNKNOWN = len(STRENGTHS)  # in place of a kind, for a feature without a weight
_LEAST_KNOWN = 0.01  # the usual known share is divided by
# The second opinion never holds back what it scores above this, relative to the median of spam:
# tomorrow's spam differs more from the examples than they do from each other.
_SURELY_LIKE_SPAM = 0.125
# On the first day, in the margins of the shipped knowledge: where a message begins to be like spam,
# where hardly any ham is, and how far it is from the first to a typical spam.
_FIRST_DAY_BAR, _FIRST_DAY_SURE, _FIRST_DAY_UNIT = 1.0, 3.5, 20.0


class Calibrator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A sigmoid for equal amounts of ham and spam; then doubt, and then the corrections.

    wrong_labels: how many examples of each label are taken to be mislabelled besides those that
        the rest contradict, by the number of examples of the rarer label. More keeps a clean split
        of a few messages from passing for certainty, which spares ham and catches less spam.
    spared: the share of spam that the second opinion may keep from being flagged. More protects
        more good mail of kinds that were not taught.
    """

    def __init__(
        self, wrong_labels: Ramp | float = _WRONG_LABELS_BY_EXAMPLES, spared: float = 0.02
    ) -> None:
        self.wrong_labels = wrong_labels
        self.spared = spared

    def fit(self, X: Weighed, y: Any) -> Self:
        matrix = X.matrix
        folds = (
            ([block for block in matrix.blocks if block.fold == fold], _unscaled(rest))
            for fold, rest in X.without_fold.items()
        )
        positions, held_out = _weigh(matrix, folds)
        self.classes_ = matrix.classes
        is_spam = np.asarray(y)[positions] == self.classes_[1]
        if matrix.is_first_day:
            main, second, left_out = _first_day_lines(held_out, is_spam)
        else:
            main, left_out = self._main_line(held_out.margin, is_spam, matrix.rarer_label)
            second = self._second_line(held_out, is_spam, main)
        self.slopes_ = main.slope, second.slope
        usual_known, usual_letters = (
            max(float(np.median(share(held_out.census, held_out.known))), _LEAST_KNOWN)
            for share in (known_share, known_share_of_letters)
        )
        self.calibration_ = Calibration(
            main.intercept, usual_known, usual_letters, matrix.text_only, second.intercept
        )
        sloped = held_out._replace(
            margin=main.slope * held_out.margin, likeness=second.slope * held_out.likeness
        )
        scores = _scores(sloped, self.calibration_)
        singly = matrix.messages.singly[positions]
        left_out &= ~singly  # a person has vouched for those
        # For each distinct message in the order given, from weights that had not seen it.
        self.held_out_ = [
            HeldOut(score.log_odds, spam, score.at_most, out, single)
            for score, spam, out, single in zip(
                scores, is_spam.tolist(), left_out.tolist(), singly.tolist(), strict=True
            )
        ]
        self.corrections_ = _corrections(matrix.messages, positions[singly], is_spam[singly])
        self.owed_ = X.weights - X.unaided.weights if X.unaided else np.float32(0)
        return self

    def weights_of(self, X: Weighed) -> Vector:
        """A column for each sum of a Weighing, in log odds and in likeness."""
        main, second = map(np.float32, self.slopes_)
        columns = main * X.weights, second * X.opinion, main * self.owed_
        return np.stack(np.broadcast_arrays(*columns), axis=1)

    def decision_function(self, X: Weighed) -> NDArray[np.float64]:
        positions, weighing = _weigh(X.matrix, [(X.matrix.blocks, self.weights_of(X))])
        scores: Any = _scores(weighing, self.calibration_)
        if len(self.corrections_):
            features = X.matrix.messages.features_at(positions)
            scores = map(corrections.Corrections(self.corrections_).apply, scores, features)
        return np.array([score.log_odds for score in scores])

    def predict_log_proba(self, X: Weighed) -> Any:
        return log_expit(np.outer(self.decision_function(X), (-1, 1)))

    def predict_proba(self, X: Weighed) -> Any:
        return expit(np.outer(self.decision_function(X), (-1, 1)))

    def predict(self, X: Weighed) -> Any:
        return self.classes_[(self.decision_function(X) > 0).astype(int)]

    def _main_line(
        self, margins: NDArray[np.float64], is_spam: Flags, rarer_label: int
    ) -> tuple[Line, Flags]:
        """From margins to log odds; and which examples the rest contradict."""
        worst = trust(relative(np.where(is_spam, margins, -margins), is_spam), is_spam) < 0.5
        smoothing = value_at(self.wrong_labels, rarer_label)
        line, contradicted = sigmoid.between_labels(margins, is_spam, worst, smoothing)
        drift = float(value_at(_DRIFT_BY_EXAMPLES, rarer_label)) if line.slope else 0
        return Line(line.slope, line.intercept - drift), contradicted

    def _second_line(self, held_out: Weighing, is_spam: Flags, main: Line) -> Line:
        """From the second opinion's margins to likeness."""
        caught = is_spam & (main.slope * held_out.margin + main.intercept > 1 / NO_FLAG)
        spam = held_out.likeness[caught if caught.any() else is_spam]
        typical = float(np.median(spam))
        bar = min(float(np.quantile(spam, self.spared)), _SURELY_LIKE_SPAM * typical)
        unit = max(typical - bar, 1)
        return Line(1 / unit, -bar / unit)

    def __getstate__(self) -> dict[str, Any]:
        """The held-out scores are not needed to predict, and a version has them in a file."""
        state = dict(super().__getstate__())
        state.pop("held_out_", None)
        return state


def _first_day_lines(held_out: Weighing, is_spam: Flags) -> tuple[Line, Line, Flags]:
    """To log odds and to likeness; and the ham that is contradicted, for where the Junk folder is
    empty, the spam is in the Inbox.
    """
    rough = sigmoid.beyond_ham(held_out.margin[~is_spam])
    stands_out = rough.slope * held_out.margin + rough.intercept > 0
    contradicted = ~is_spam & stands_out & (held_out.likeness > _FIRST_DAY_SURE)
    main = sigmoid.beyond_ham(held_out.margin[~is_spam & ~contradicted])
    return main, Line(1 / _FIRST_DAY_UNIT, -_FIRST_DAY_BAR / _FIRST_DAY_UNIT), contradicted


def _unscaled(fold: Weighed) -> Vector:
    return np.stack([fold.weights, fold.opinion, np.zeros_like(fold.weights)], axis=1)


def _weigh(
    matrix: Matrix, groups: Iterable[tuple[list[Block], Vector]]
) -> tuple[Positions, Weighing]:
    """Each group of blocks with its own weights. The rows are in the order of their positions."""
    features = matrix.vocabulary.features
    rows = [row for blocks, weights in groups for row in _weigh_blocks(blocks, features, weights)]
    positions, *columns = (np.concatenate(column) for column in zip(*rows, strict=True))
    order = np.argsort(positions)
    return positions[order], Weighing(*(column[order] for column in columns))


def _weigh_blocks(blocks: list[Block], features: Features, weights: Vector) -> list[Any]:
    worth = weights * strengths(features)[:, None]  # as exact as the scorer's
    kind = np.where(weights[:, 0] != 0, kinds(features), _UNKNOWN).astype(np.uint8)

    def weigh(block: Block) -> Any:
        present = block.present
        sums = (present @ worth).T * unit_scale(block.census)
        by_row = np.split(kind[present.indices], present.indptr[1:-1])
        known = [np.bincount(row, minlength=_UNKNOWN)[:_UNKNOWN] for row in by_row]
        return block.positions, *sums, block.census, np.array(known, np.int32)

    return list(in_threads(weigh, blocks))


def _scores(weighing: Weighing, calibration: Calibration) -> Iterator[Score]:
    log_odds, doubts = weighing.log_odds_and_doubt(calibration)
    return map(Score, map(float, log_odds), map(most_allowed, doubts))


def _corrections(messages: Messages, positions: Positions, is_spam: Flags) -> corrections.Records:
    return corrections.table_of(
        corrections.record_of(
            messages.identities[at],
            messages.features_at(np.array([at]))[0],
            parse_header(messages[at]),
            spam,
        )
        for at, spam in zip(positions.tolist(), is_spam.tolist(), strict=True)
    )
