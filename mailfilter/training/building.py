"""Fit the recipe on the examples, and turn the result into a version and its files."""

import io
import time
from typing import Literal

import joblib
from scipy.special import bdtrc
from sklearn.pipeline import Pipeline

from mailfilter.config import Thresholds
from mailfilter.model import held_out, scorer, store
from mailfilter.model.held_out import HeldOut
from mailfilter.model.knowledge import Knowledge
from mailfilter.model.version import MOST_HAM, Version
from mailfilter.recipe import pipeline
from mailfilter.training.dataset import Dataset

_CHANCE = 0.05  # that a model which is just at the limit is held back


def default_recipe(text_only: bool = False) -> Pipeline:
    knowledge = Knowledge.unpack(store.read_starter().content(store.KNOWLEDGE))
    return pipeline.default(knowledge, text_only)


def build(data: Dataset, model_id: str) -> tuple[Version, dict[str, bytes]]:
    recipe = default_recipe(data.text_only).fit(data.messages, data.is_spam.astype(int))
    vectorizer, calibrator = recipe["features"], recipe["calibration"]
    is_label = {"ham": ~data.is_spam, "spam": data.is_spam}
    version = Version(
        id=model_id,
        created=time.time(),
        examples={label: int(chosen.sum()) for label, chosen in is_label.items()},
        mail={label: int((chosen & data.is_mail).sum()) for label, chosen in is_label.items()},
        features=len(vectorizer.vocabulary_),
        calibration=calibrator.calibration_,
        corrections=len(calibrator.corrections_),
        contradicted=sum(example.contradicted for example in calibrator.held_out_),
        unsafe=unsafe_actions(calibrator.held_out_),
    )
    pickled = io.BytesIO()
    joblib.dump(recipe, pickled)
    weights = pipeline.feature_weights(recipe)
    return version, {
        store.WEIGHTS: scorer.pack(vectorizer.vocabulary_, weights),
        store.CORRECTIONS: calibrator.corrections_.tobytes(),
        store.COUNTS: vectorizer.examples_with_feature_.T.astype("<u4").tobytes(),
        store.HELD_OUT: held_out.pack(calibrator.held_out_),
        store.PIPELINE: pickled.getvalue(),
    }


def unsafe_actions(examples: list[HeldOut]) -> dict[str, float]:
    """Those that, at the default thresholds, hit more held-out ham than chance can explain."""
    ham = held_out.fair_sample(examples, is_spam=False)
    unsafe: dict[str, float] = {}
    actions: tuple[Literal["flag", "reject"], ...] = ("flag", "reject")
    for action in actions:
        threshold = getattr(Thresholds(), action)
        hit = sum(example.is_caught(action, threshold) for example in ham)
        if hit and bdtrc(hit - 1, len(ham), MOST_HAM[action]) < _CHANCE:
            unsafe[action] = hit / len(ham)
    return unsafe
