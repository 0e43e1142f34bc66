"""Raw messages with what reading them gives. A store that has this cached hands it in."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mailfilter.message.canonical import canonical, identity
from mailfilter.message.features import features
from mailfilter.message.hashing import Features
from mailfilter.message.parse import parse

Positions = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Messages(Sequence[bytes]):
    identities: list[bytes]
    times: NDArray[np.float64]
    text_at: Callable[[int], bytes]
    features_at: Callable[[Positions], list[Features]]

    @classmethod
    def of(cls, messages: Iterable[bytes | str]) -> "Messages":
        if isinstance(messages, cls):
            return messages
        texts = [m.encode(errors="surrogateescape") if isinstance(m, str) else m for m in messages]
        identities, times, found = [], [], []
        for form in map(canonical, texts):
            mail = parse(form)
            identities.append(identity(form))
            times.append(mail.sent)
            found.append(features(mail))
        return cls(
            identities, np.array(times), texts.__getitem__, lambda some: [found[at] for at in some]
        )

    def __len__(self) -> int:
        return len(self.identities)

    def __getitem__(self, position: Any) -> Any:
        return self.text_at(position)

    def distinct(self) -> Positions:
        """The last copy of each message, by identity, so that their order leaves no trace."""
        last = {name: position for position, name in enumerate(self.identities)}
        return np.array([last[name] for name in sorted(last)], np.intp)

    def take(self, positions: Positions) -> "Messages":
        return Messages(
            [self.identities[position] for position in positions],
            self.times[positions],
            lambda position: self.text_at(positions[position]),
            lambda some: self.features_at(positions[some]),
        )
