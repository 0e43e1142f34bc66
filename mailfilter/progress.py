"""How long work reports on itself."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]  # what, how many are done, of how many


def silently(what: str, done: int, total: int | None) -> None:
    """For work that nobody watches."""
