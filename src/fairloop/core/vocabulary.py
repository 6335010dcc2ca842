"""Text ids and their row numbers."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Distinct ids in the order of their UTF-8 bytes, so that the order of a file's rows never matters."""

    ids: pa.Array

    @classmethod
    def of(cls, ids: pa.Array | pa.ChunkedArray | list[str]) -> "Vocabulary":
        distinct = pc.unique(pa.array(ids, pa.string()) if isinstance(ids, list) else ids).cast(pa.string())
        return cls(distinct.take(pc.sort_indices(distinct)))

    def __len__(self) -> int:
        return len(self.ids)

    def index(self, ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """The row number of each id, or -1."""
        return np.asarray(pc.index_in(ids, value_set=self.ids).fill_null(-1))

    def keep(self, mask: np.ndarray) -> "Vocabulary":
        return Vocabulary(self.ids.filter(pa.array(mask)))


@dataclass(frozen=True, eq=False)
class Numbering:
    """One input's ids as it spells them, with their row numbers in a vocabulary."""

    as_read: pa.Array
    numbers: np.ndarray
    size: int  # of the vocabulary

    def index(self, ids: pa.ChunkedArray) -> np.ndarray:
        return self.numbers[np.asarray(pc.index_in(ids, value_set=self.as_read))]

    def spellings(self, number: int) -> pa.Array:
        return self.as_read.filter(pa.array(self.numbers == number))
