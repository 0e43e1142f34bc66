"""The stored examples as a recipe takes them. Texts and features are fetched when asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from mailfilter.examples import Database, database, features, labels, texts
from mailfilter.message.hashing import Features
from mailfilter.recipe.messages import Messages, Positions
from mailfilter.training.shelf import Shelf

# If a label has fewer real messages than this, and more CSV rows, headers would only tell rows
# from mail.
_FEWEST_WITH_HEADERS = 25
_ROW = np.dtype(
    [("id", np.intp), ("identity", object), ("is_spam", bool), ("is_mail", bool), ("singly", bool)]
)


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
    rows = np.fromiter(
        ((*each[:2], each.label == "spam", *each[3:]) for each in labels.labelled(db, without)),
        _ROW,
    )
    ids = rows["id"]

    def features_at(positions: Positions) -> list[Features]:
        wanted = ids[positions].tolist()
        # In the order of storage, which is far quicker on a cold disk.
        found = {example: features.features_of(db, example) for example in sorted(wanted)}
        return [found[example] for example in wanted]

    messages = Messages(
        rows["identity"].tolist(),
        rows["singly"],
        lambda position: texts.text_of(db, int(ids[position])),
        features_at,
        # Beside the examples, since /tmp may be in memory.
        partial(Shelf, database.folder_of(db)),
    )
    return Dataset(ids, messages, rows["is_spam"], rows["is_mail"])
