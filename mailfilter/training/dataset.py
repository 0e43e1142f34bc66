"""The stored examples as a recipe takes them. Texts and features are fetched when asked for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mailfilter.examples import Database, features, labels, texts
from mailfilter.message.hashing import Features
from mailfilter.recipe.messages import Messages, Positions

# If a label has fewer real messages than this, and more CSV rows, headers would only tell rows
# from mail.
_FEWEST_WITH_HEADERS = 25


@dataclass(frozen=True)
class Dataset:
    ids: NDArray[np.intp]
    messages: Messages
    is_spam: NDArray[np.bool_]
    is_mail: NDArray[np.bool_]

    @property
    def text_only(self) -> bool:
        mail = np.bincount(self.is_spam[self.is_mail], minlength=2)
        csv_rows = np.bincount(self.is_spam[~self.is_mail], minlength=2)
        return bool((mail < np.minimum(csv_rows, _FEWEST_WITH_HEADERS)).any())


def load(db: Database, without: Sequence[int] = ()) -> Dataset:
    examples = list(labels.labelled(db, without))
    ids = np.array([example.id for example in examples], np.intp)

    def features_at(positions: Positions) -> list[Features]:
        wanted = ids[positions].tolist()
        # In the order of storage, which is far quicker on a cold disk.
        found = {example: features.features_of(db, example) for example in sorted(wanted)}
        return [found[example] for example in wanted]

    messages = Messages(
        [example.identity for example in examples],
        np.array([example.singly for example in examples], bool),
        lambda position: texts.text_of(db, int(ids[position])),
        features_at,
    )
    return Dataset(
        ids,
        messages,
        np.array([example.label == "spam" for example in examples], bool),
        np.array([example.is_mail for example in examples], bool),
    )
