"""Work on many items of any size a few at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

_MOST_ITEMS = 200


def portions(
    items: Iterable[Item], size_of: Callable[[Item], int], enough: int
) -> Iterator[list[Item]]:
    """A portion ends once its sizes add up to `enough`."""
    portion, size = [], 0
    for item in items:
        portion.append(item)
        size += size_of(item)
        if len(portion) == _MOST_ITEMS or size >= enough:
            yield portion
            portion, size = [], 0
    if portion:
        yield portion
