"""Text ids and their row numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_FEW = 1000


def plain_numbers(ids: pa.Array | pa.ChunkedArray) -> np.ndarray | None:
    """Texts as small whole numbers, if all are written just as those would be. `007` is not.

    Ids of 32 bits are taken to come from `compact`, and so to be such numbers already.
    """
    if ids.type == pa.int32():
        return np.asarray(ids) if len(ids) else None
    if not (len(ids) and pc.all(pc.ascii_is_decimal(ids)).as_py()):
        return None
    lengths = pc.binary_length(ids)
    zeros = pc.max(lengths.filter(pc.starts_with(ids, "0"))).as_py() or 1
    return np.asarray(ids.cast(pa.int32())) if zeros == 1 and pc.max(lengths).as_py() <= 9 else None


def compact(ids: pa.Array) -> pa.Array:
    """Texts as numbers, where they are plain ones. `distinct` and `index_in` then need not read them again."""
    return ids if (numbers := plain_numbers(ids)) is None else pa.array(numbers)


def joined(parts: Sequence[pa.Array]) -> pa.ChunkedArray:
    """What `compact` gave; as texts, unless all are numbers."""
    kind = pa.int32() if all(part.type == pa.int32() for part in parts) else pa.string()
    return pa.chunked_array([part.cast(kind) for part in parts], kind)


def are_dense(numbers: np.ndarray) -> bool:
    """Whether a table with an entry for every number up to the largest would be small enough."""
    return bool(numbers.min() >= 0 and numbers.max() < 16 * len(numbers))


def present(numbers: np.ndarray) -> np.ndarray:
    """Such a table, with a flag for each number that occurs. That is far faster than hashing or sorting."""
    table = np.zeros(int(numbers.max()) + 1, bool)
    table[numbers] = True
    return table


def renumbered(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `np.unique` with its inverse, which has 32 bits."""
    if not (len(numbers) and are_dense(numbers)):
        used, places = np.unique(numbers, return_inverse=True)
        return used, places.astype(np.int32)
    used = np.flatnonzero(occurs := present(numbers))
    if len(used) == len(occurs):
        return used, numbers.astype(np.int32, copy=False)
    places = np.empty(len(occurs), np.int32)
    places[used] = np.arange(len(used))
    return used, places.take(numbers)


def distinct(ids: pa.ChunkedArray) -> pa.Array:
    """Millions of ids are mostly numbers."""
    if (numbers := plain_numbers(ids)) is None or not are_dense(numbers):
        return pc.unique(ids)
    return pa.array(np.flatnonzero(present(numbers))).cast(ids.type)


def index_in(ids: pa.Array | pa.ChunkedArray, known: pa.Array) -> np.ndarray:
    """Each id's place among distinct ones, or -1. As in `distinct`, plain numbers go through a table."""
    if not len(ids):
        return np.zeros(0, np.int32)
    if len(known) > _FEW and ids.type in (pa.string(), pa.int32()) and not ids.null_count:
        known_numbers = plain_numbers(known)
        if known_numbers is not None and are_dense(known_numbers) and (theirs := plain_numbers(ids)) is not None:
            places = np.full(known_numbers.max() + 2, -1, np.int32)
            places[known_numbers] = np.arange(len(known_numbers))
            return places.take(theirs, mode="clip")
    return np.asarray(
        pc.index_in(ids.cast(known.type) if ids.type == pa.int32() else ids, value_set=known).fill_null(-1)
    )


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Distinct ids in the order of their UTF-8 bytes, so that the order of a file's rows never matters."""

    ids: pa.Array

    @classmethod
    def of(cls, ids: pa.Array | pa.ChunkedArray | list[str]) -> Vocabulary:
        unique = pc.unique(pa.array(ids, pa.string()) if isinstance(ids, list) else ids).cast(pa.string())
        return cls(unique.take(pc.sort_indices(unique)))

    def __len__(self) -> int:
        return len(self.ids)

    def index(self, ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """The row number of each id, or -1."""
        return index_in(ids, self.ids)

    def keep(self, mask: np.ndarray) -> Vocabulary:
        return Vocabulary(self.ids.filter(pa.array(mask)))


@dataclass(frozen=True, eq=False)
class Numbering:
    """One input's ids as it spells them, with their row numbers in a vocabulary."""

    as_read: pa.Array
    numbers: np.ndarray
    size: int  # of the vocabulary

    def index(self, ids: pa.ChunkedArray) -> np.ndarray:
        return self.numbers[index_in(ids, self.as_read)]

    def spellings(self, number: int) -> pa.Array:
        return self.as_read.filter(pa.array(self.numbers == number))
