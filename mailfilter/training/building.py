"""Fit the recipe on the examples, and turn the result into a version and its files."""

import io
import time
from itertools import compress

import joblib
from sklearn.pipeline import Pipeline

from mailfilter.model import held_out, scorer, store
from mailfilter.model.version import Version
from mailfilter.recipe import pipeline
from mailfilter.training.dataset import Dataset


def build(recipe: Pipeline, data: Dataset, model_id: str) -> tuple[Version, dict[str, bytes]]:
    recipe.fit(data.messages, data.is_spam.astype(int))
    vectorizer, calibrator = recipe["features"], recipe["calibration"]
    is_label = {"ham": ~data.is_spam, "spam": data.is_spam}
    version = Version(
        id=model_id,
        created=time.time(),
        examples={label: int(chosen.sum()) for label, chosen in is_label.items()},
        mail={label: int((chosen & data.is_mail).sum()) for label, chosen in is_label.items()},
        features=len(vectorizer.vocabulary_),
        calibration=calibrator.calibration_,
    )
    pickled = io.BytesIO()
    joblib.dump(recipe, pickled)
    ham, spam = (compress(calibrator.held_out_, chosen) for chosen in is_label.values())
    return version, {
        store.WEIGHTS: scorer.pack(vectorizer.vocabulary_, pipeline.feature_weights(recipe)),
        store.COUNTS: vectorizer.examples_with_feature_.T.astype("<u4").tobytes(),
        store.HELD_OUT: held_out.pack(ham, spam),
        store.PIPELINE: pickled.getvalue(),
    }
