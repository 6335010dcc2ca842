"""Keeping listeners' ids out of a run folder, whichever column or option holds them."""

import re
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.core.errors import FairloopError
from fairloop.core.vocabulary import Vocabulary
from fairloop.formats.batch import flags
from fairloop.formats.columns import plain
from fairloop.formats.where import Condition, split

# A heading that ends in one of these is about a person, as `invited_by` is and `user_age` is not.
_OF_A_PERSON = re.compile(
    r".*(user|listener|account|customer|by|referr(er|al)|inviter|friend|owner|parent)(id|name|email)?|uid"
)
_UNMISTAKABLE = re.compile(r"(?=.*[\d@]).{7,}")
_HIDDEN = "(a condition on listeners)"


def _is_of_a_person(column: str) -> bool:
    return bool(_OF_A_PERSON.fullmatch(plain(column)))


def are_listeners(column: str, values: Sequence[str], users: pa.Array) -> np.ndarray:
    """Flags those of a column's values that must not name a segment.

    A listener may be called `SE` or `25` by chance. So it is all values where the column as a whole holds ids, and
    otherwise only those that could be nothing else.
    """
    if not values:
        return np.zeros(0, bool)
    texts = pa.array(values, pa.string())
    known = flags(
        pc.is_in(texts, value_set=users.filter(pc.is_in(users, value_set=texts)))
    )  # which hashes only the few
    if 2 * (known & [not value.isdecimal() for value in values]).sum() > len(values):
        return np.full(len(values), True)
    if _is_of_a_person(column):
        return known | [bool(re.search(r"[\d@]", value)) for value in values]
    return known & [bool(_UNMISTAKABLE.fullmatch(value)) for value in values]


def without_listeners_named(entries: Sequence[str], user_columns: Sequence[str], users: Vocabulary) -> list[str]:
    """Those of --where, as a run folder may hold them."""

    def names_some(role: str, sql: str) -> bool:
        texts = [text.replace("''", "'") for text in re.findall(r"'((?:[^']|'')*)'", sql)] + re.findall(r"\b\d+\b", sql)
        columns = Condition.of(role, sql).columns
        personal = any(plain(name) in map(plain, user_columns) or _is_of_a_person(name) for name in columns)
        known = compress(texts, users.index(pa.array(texts, pa.string())) >= 0)
        return (
            bool(personal and texts)
            or "@" in "".join(texts)
            or any(not text.isdecimal() or len(text) > 6 for text in known)
        )

    return [f"{split(entry)[0]}: {_HIDDEN}" if names_some(*split(entry)) else entry for entry in entries]


def refuse_ids_in(options: Mapping[str, Sequence[str]], users: Vocabulary) -> None:
    """For options whose texts name rows of the results."""
    for option, texts in options.items():
        pieces = [piece for text in texts for piece in re.split(r"[\s,:=]+", text) if _UNMISTAKABLE.fullmatch(piece)]
        if (users.index(pa.array(pieces, pa.string())) >= 0).any():
            raise FairloopError(f"{option} names a listener, whose id would be written into the results. Leave it out.")
