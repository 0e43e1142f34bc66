"""Python's collector of cycles, set for our processes, which make many objects and few cycles."""

import gc

_OBJECTS_BETWEEN_COLLECTIONS = 10_000  # one page of HTML makes more than the default


def collect_seldom() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
