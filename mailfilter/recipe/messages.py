"""Raw messages with what reading them gives. A store that has this cached hands it in."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mailfilter.message.canonical import canonical, identity
from mailfilter.message.features import features
from mailfilter.message.hashing import Features
from mailfilter.message.parse import parse

Positions = NDArray[np.intp]
Flags = NDArray[np.bool_]
Shelved = Callable[[], NDArray[Any]]  # gives back an array that was put away
Shelf = Callable[[NDArray[Any]], Shelved]

_PORTION = 500  # messages


def keep_in_memory(array: NDArray[Any]) -> Shelved:
    return partial(np.asarray, array)


@dataclass(frozen=True, eq=False)
class Messages(Sequence[bytes]):
    identities: list[bytes]
    singly: Flags  # taught singly, as opposed to in bulk
    text_at: Callable[[int], bytes]
    features_at: Callable[[Positions], list[Features]]
    new_shelf: Callable[[], Shelf] = lambda: keep_in_memory  # for what grows with their number

    @classmethod
    def of(cls, messages: Iterable[bytes | str], singly: Iterable[int] = ()) -> "Messages":
        """`singly` are the positions of the corrections."""
        if isinstance(messages, cls):
            return messages
        texts = [m.encode(errors="surrogateescape") if isinstance(m, str) else m for m in messages]
        identities, found = [], []
        for form in map(canonical, texts):
            identities.append(identity(form))
            found.append(features(parse(form)))
        is_single = np.isin(np.arange(len(texts)), list(singly))
        return cls(
            identities, is_single, texts.__getitem__, lambda some: [found[at] for at in some]
        )

    def __len__(self) -> int:
        return len(self.identities)

    def __getitem__(self, position: Any) -> Any:
        return self.text_at(position)

    def features_in_portions(self) -> Iterator[list[Features]]:
        for start in range(0, len(self), _PORTION):
            yield self.features_at(np.arange(start, min(start + _PORTION, len(self))))

    def distinct(self) -> Positions:
        """The last copy of each message, by identity, so that their order leaves no trace."""
        last = {name: position for position, name in enumerate(self.identities)}
        return np.array([last[name] for name in sorted(last)], np.intp)

    def take(self, positions: Positions) -> "Messages":
        return Messages(
            [self.identities[position] for position in positions],
            self.singly[positions],
            lambda position: self.text_at(positions[position]),
            lambda some: self.features_at(positions[some]),
            self.new_shelf,
        )
