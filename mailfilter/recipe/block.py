"""Some rows of the matrix, at four bytes a feature. They are fetched from a shelf for each use.

A cell's value is its message's scale times its feature's strength, so only positions are stored.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from mailfilter.recipe.messages import Positions, Shelved

Vector = NDArray[np.float32]


class Cells(NamedTuple):
    columns: Shelved
    starts: NDArray[np.int32]  # of each row among the columns, and then their end
    width: int


@dataclass(frozen=True)
class Block:
    """Some messages. While fitting, they are of one label and one fold."""

    positions: Positions  # in what the pipeline was given
    cells: Cells
    scale: Vector
    census: NDArray[np.int32]
    is_spam: bool = False
    fold: int = 0

    @property
    def size(self) -> int:
        """In cells."""
        return int(self.cells.starts[-1])

    @property
    def present(self) -> csr_array:
        """All ones."""
        return self.with_values(self.cells.columns(), _ones(self.size.bit_length())[: self.size])

    def with_values(self, columns: NDArray[np.int32], values: NDArray[Any]) -> csr_array:
        """SciPy's constructor would copy or check them."""
        matrix = csr_array((len(self.positions), self.cells.width), dtype=values.dtype)
        matrix.indptr, matrix.indices, matrix.data = self.cells.starts, columns, values
        return matrix

    def margins(self, worth: Vector) -> Vector:
        """`worth` is each feature's strength times its weight."""
        margins: Vector = self.scale * (self.present @ worth)
        return margins

    def sums(self, factors: Vector) -> Vector:
        """For each feature, the sum of the factors of the messages that have it."""
        sums: Vector = factors @ self.present
        return sums


@lru_cache(4)
def _ones(bits: int) -> Vector:
    return np.ones(2**bits, np.float32)
