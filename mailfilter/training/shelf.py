"""Where training keeps its large arrays: the first in memory, and the rest in a nameless file."""

import mmap
import os
import tempfile
import weakref
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mailfilter.recipe.messages import Shelved, keep_in_memory

_IN_MEMORY = 16 * 2**20  # bytes; more spares the disk for larger stores, and raises the peak


class Shelf:
    """The file goes when the last of its arrays does."""

    def __init__(self, folder: Path | None) -> None:
        self._folder, self._room = folder, _IN_MEMORY
        self._descriptor: int | None = None
        self._end = 0

    def __call__(self, array: NDArray[Any]) -> Shelved:
        """`array` has one dimension."""
        if array.nbytes <= self._room:
            self._room -= array.nbytes
            return keep_in_memory(array)
        if self._descriptor is None:
            with tempfile.TemporaryFile(dir=self._folder) as file:
                self._descriptor = os.dup(file.fileno())
            weakref.finalize(self, os.close, self._descriptor)
        start, unwritten = self._end, array.data.cast("B")
        while unwritten:
            written = os.pwrite(self._descriptor, unwritten, self._end)
            unwritten, self._end = unwritten[written:], self._end + written
        return partial(self._mapped, self._descriptor, start, array.dtype, len(array))

    def _mapped(self, descriptor: int, start: int, kind: np.dtype[Any], size: int) -> NDArray[Any]:
        """It counts as our memory only while it is in use, and even then the kernel may take it."""
        skipped, flags = start % mmap.PAGESIZE, mmap.MAP_SHARED | mmap.MAP_POPULATE
        length = skipped + size * kind.itemsize
        view = mmap.mmap(descriptor, length, flags, mmap.PROT_READ, offset=start - skipped)
        return np.frombuffer(view, kind, size, skipped)
