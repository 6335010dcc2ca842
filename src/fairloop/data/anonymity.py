"""Keeping listeners' ids out of a run folder, whichever column or option holds them."""

import re
from collections.abc import Sequence
from itertools import compress

import numpy as np
import pyarrow as pa

from fairloop.core.vocabulary import Vocabulary
from fairloop.formats.columns import plain, words
from fairloop.formats.where import Condition, split

# Headings under which a number is a listener, and not an age or a count.
_OF_A_PERSON = {"user", "listener", "account", "customer", "by", "referrer", "inviter", "friend", "owner", "parent"}
_UNMISTAKABLE = re.compile(r"(?=.*[\d@]).{7,}")
HIDDEN = "(a condition on listeners)"


def are_listeners(column: str, values: Sequence[str], users: Vocabulary) -> np.ndarray:
    """Flags those of a column's values that must not name a segment.

    A listener may be called `SE` or `25` by chance. So it is all values where the column as a whole holds ids, and
    otherwise only those that could be nothing else.
    """
    known = users.index(pa.array(values, pa.string())) >= 0
    worded = np.array([not value.isdecimal() for value in values], bool)
    most = 2 * (known & worded).sum() > len(values) or (
        bool(words(column) & _OF_A_PERSON) and 2 * known.sum() > len(values)
    )
    return np.full(len(values), True) if most else known & [bool(_UNMISTAKABLE.fullmatch(value)) for value in values]


def without_listeners_named(entries: Sequence[str], user_columns: Sequence[str], users: Vocabulary) -> list[str]:
    """Those of --where, as a run folder may hold them."""

    def names_some(role: str, sql: str) -> bool:
        texts = [text.replace("''", "'") for text in re.findall(r"'((?:[^']|'')*)'", sql)]
        numbers = re.findall(r"\b\d+\b", sql)
        columns = Condition.of(role, sql).columns
        personal = any(plain(name) in map(plain, user_columns) or words(name) & _OF_A_PERSON for name in columns)
        known = list(compress(texts + numbers, users.index(pa.array(texts + numbers, pa.string())) >= 0))
        return bool((personal and (texts or numbers)) or any(not text.isdecimal() or len(text) > 6 for text in known))

    return [f"{split(entry)[0]}: {HIDDEN}" if names_some(*split(entry)) else entry for entry in entries]
