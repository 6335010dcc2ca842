"""The one join of ids to labels, for a batch of lists and for a service alike."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.core.dataset import JoinKey
from fairloop.core.names import FEATURING, folded
from fairloop.data.identity import NOTHING, About
from fairloop.data.keys import BY_NAME, holds_names
from fairloop.data.labels.near_misses import check_join
from fairloop.data.labels.reading import Labels
from fairloop.formats.batch import flags

MISSING, AMBIGUOUS, _CONFLICT = -1, -2, -3
_featuring = re.compile(FEATURING).search


def settle_key(
    labels: Labels, columns: Sequence[str], ids: pa.Array, names: bool | None, about: Mapping[str, About]
) -> JoinKey:
    """The column that shares the data's ids: the one that matches most, and the stronger on a tie.

    Among columns of ids, the first that matches more than by accident counts, since a later one, such as row
    numbers, may well match more.
    """

    def hits(values: pa.Array, column: str) -> int:
        return pc.is_in(values, value_set=labels.keys[column]).true_count

    worded = ids.filter(pc.invert(pc.ascii_is_decimal(ids)))
    mostly_words = 2 * len(worded) > len(ids)  # then a number among them is a name too, as 311 is
    counts = {column: hits(worded if mostly_words else ids, column) for column in columns}
    id_columns = [column for column in columns if column not in ("mbid", "name")]
    likely = [column for column in id_columns if 20 * counts[column] >= max(map(counts.__getitem__, id_columns))][:1]
    best = max([*likely, *(column for column in ("mbid", "name") if column in counts)], key=counts.__getitem__)
    if mostly_words and not counts[best] and "name" in counts:  # which may all be in another letter case
        best = "name"
    if about and not names:
        others = pa.array([text for beside in about.values() for text in beside[:2] if text], pa.string())
        if max(hits(others, column) for column in columns) > 20 * counts[best]:
            return JoinKey(column=None, names=names)
    return JoinKey(column=best, names=names)


class _Try(NamedTuple):
    column: str  # of the labels
    text: str
    as_name: bool = False
    loosely: bool = False  # whatever the letter case, Unicode form and typography


class LabelJoin:
    """Finds an id's row in the labels. With labels `artist,name,mbid` and the key `artist`:

        12          in `artist` alone: in another column, an equal number would be a coincidence
        a MusicBrainz id, or a name      in whichever column has it
        ADA RUE     as Ada Rue, unless the data or the labels call it an id
        Ada Rue feat. Bo     as Ada Rue, unless the labels have the whole

    A name never overrules a MusicBrainz id, and one that artists with different labels share joins nobody.
    """

    def __init__(self, labels: Labels, columns: Sequence[str], key: JoinKey) -> None:
        self.labels, self.key = labels, key
        self._columns = sorted(columns, key=lambda column: column != key.column)
        self._holds_names = {column: holds_names(column, labels.reading.columns[column]) for column in columns}
        self._mbids = labels.keys["mbid"].to_pylist() if "mbid" in labels.keys else None
        self._indexes: dict[tuple[str, bool], dict[str, int]] = {}

    def row(self, id: str, about: About = NOTHING) -> int:
        """Or MISSING, or AMBIGUOUS."""
        return self._find(id, about)[0]

    def _find(self, id: str, about: About) -> tuple[int, bool]:
        """Also whether it took a name in another spelling."""
        row, loosely = self._find_whole(id, about)
        credit = about.name or (id.removeprefix(BY_NAME) if self.key.names is not False else "")
        if row == MISSING and not about.mbid and (guests := _featuring(credit)):
            first = credit[: guests.start()]
            return self._find_whole(first if credit == id else BY_NAME + first, About(first))[0], True
        return row, loosely

    def _find_whole(self, id: str, about: About) -> tuple[int, bool]:
        if (
            self.key.column
            and not self.key.names
            and (row := self._index(self.key.column, False).get(id, MISSING)) >= 0
        ):
            return row, False  # as the first try would, but most ids end here
        for column, text, as_name, loosely in self._tries(id, about):
            row = self._index(column, loosely).get(folded(text) if loosely else text, MISSING)
            if row == _CONFLICT:
                self._refuse(column, text)
            if row >= 0 and as_name and about.mbid and self._mbids and self._mbids[row] not in ("", about.mbid):
                continue  # a namesake, with another MusicBrainz id
            if row != MISSING:
                return AMBIGUOUS if as_name and about.namesake else row, loosely
        return MISSING, False

    def _tries(self, id: str, about: About) -> Iterator[_Try]:
        """Where to look for an artist, from the strongest evidence to the weakest. The first match counts.

        Take the id `ADA RUE` from a column of names, with the MusicBrainz id `3f1a…` beside it. Step 1 does not apply,
        since the id is a name. Step 2 looks for `3f1a…`, step 3 for `ADA RUE`, and step 4 for `ada rue`.
        """
        is_number, is_mbid = id.isdecimal(), id == about.mbid
        is_name = bool(self.key.names) and not is_mbid
        columns = [column for column in self._columns if column == self.key.column or not is_number]
        if not is_name:  # 1. The id as it is written
            yield from (_Try(column, id) for column in columns)
        if about.mbid and not is_mbid:  # 2. The MusicBrainz id that stands beside it
            yield from (_Try(column, about.mbid) for column in self._columns)
        if is_name:  # 3. The id as a name
            yield from (_Try(column, id, as_name=True) for column in columns)
        if not (is_number or is_mbid):  # 4. The same in another spelling
            yield from (_Try(column, id, as_name=True, loosely=True) for column in columns if self._may_fold(column))
        if name := self._name_beside(id, about):  # 5. The name that stands beside it, first as written
            for loosely in False, True:
                yield from (_Try(column, name, True, loosely) for column in self._columns_for(name))

    def _may_fold(self, column: str) -> bool:
        """Whether the data or the labels call their values names, and neither calls them ids."""
        headings = self.key.names, self._holds_names[column]
        return True in headings and False not in headings

    def _name_beside(self, id: str, about: About) -> str:
        """Where both sides have the same ids, an id that the labels lack is another artist, whatever the name."""
        has_no_id = id.startswith(BY_NAME)
        share_ids = not (has_no_id or self.key.names or self.key.column in (None, "mbid", "name"))
        name = about.name or (id.removeprefix(BY_NAME) if has_no_id else "")
        return "" if share_ids or name == id else name

    def _columns_for(self, name: str) -> list[str]:
        """Those of names; and unless the name is a number, those whose heading does not say."""
        return [
            column for column, names in self._holds_names.items() if names or (names is None and not name.isdecimal())
        ]

    def _index(self, column: str, loosely: bool) -> dict[str, int]:
        if (column, loosely) not in self._indexes:
            self._indexes[column, loosely] = self._make_index(column, loosely)
        return self._indexes[column, loosely]

    def _make_index(self, column: str, loosely: bool) -> dict[str, int]:
        texts = self.labels.keys[column].to_pylist()
        texts = list(map(folded, texts)) if loosely else texts
        index = dict(zip(reversed(texts), reversed(range(len(texts))), strict=True))
        index.pop("", None)
        if len(index) + texts.count("") == len(texts):
            return index
        labels = [self.labels.names[code] for code in self.labels.codes.tolist()]
        for row, text in enumerate(texts):
            if (kept := index.get(text, MISSING)) < 0 or labels[kept] == labels[row]:
                continue
            apart = self._mbids and self._holds_names[column] and len({self._mbids[kept], self._mbids[row]} - {""}) > 1
            if column == "name" or loosely or apart or (column == "mbid" != self.key.column):
                index[text] = AMBIGUOUS
            elif labels[row]:  # of an id's rows, a labelled one wins over a blank
                index[text] = _CONFLICT if labels[kept] else row
        return index

    def _refuse(self, column: str, text: str) -> NoReturn:
        labels = self.labels
        rows = np.flatnonzero(pc.equal(labels.keys[column], text)).tolist()
        rows = [row for row in rows if labels.names[labels.codes[row]]]
        first, other = rows[0], next(row for row in rows if labels.codes[row] != labels.codes[rows[0]])
        labels.rows.fail(
            other,
            f"{text!r} is {labels.names[labels.codes[other]]} here and "
            f"{labels.names[labels.codes[first]]} in line {labels.rows.lines[first]}. Keep one label.",
        )

    def prepare(self) -> None:
        """Do now what would otherwise fall on a service's request: every index, and the refusal of a conflict."""
        for column in self._columns:
            self._index(column, True)
            for text, row in self._index(column, False).items():
                if row == _CONFLICT:
                    self._refuse(column, text)

    def rows(
        self, ids: pa.Array, about: Mapping[str, About], what: str, where: str, alone: bool
    ) -> tuple[np.ndarray, list[str]]:
        """Each id's row or a negative number, and notes for the user. Ids that nearly match are refused.

        A file that is not `alone` may hold a few corrections, and so need not match any id.
        """
        texts = ids.to_pylist()
        # A bare number that no column holds needs no search, and catalogues have millions of them.
        held = pc.is_in(ids, value_set=pa.concat_arrays([self.labels.keys[column] for column in self._columns]))
        sought = flags(pc.or_(held, pc.invert(pc.ascii_is_decimal(ids)))).tolist()
        matches = [
            self._find(text, about.get(text, NOTHING)) if seek or text in about else (MISSING, False)
            for text, seek in zip(texts, sought, strict=True)
        ]
        rows = np.array([row for row, _ in matches], np.int64)
        column = self.key.column or self._columns[0]
        theirs = self.labels.keys[column]
        # Joined ids take the labels' spelling, so that only the others are looked at.
        spelled = pc.coalesce(theirs.take(pa.array(rows, mask=rows < 0)), ids).filter(pa.array(rows != AMBIGUOUS))
        notes = check_join(what, spelled, where, pc.unique(theirs), self.labels.reading.name, 0 if alone else len(ids))
        if not alone and (rows < 0).all():
            notes.append(f"No {what} in {where} is in {self.labels.reading.name}.")
        if loose := [text for text, (row, loosely) in zip(texts, matches, strict=True) if loosely and row >= 0]:
            notes.append(
                f"{len(loose):,} names match a label only in another letter case, Unicode form or typography, "
                f"or without their guests, such as {about.get(loose[0], NOTHING).name or loose[0]}."
            )
        if len(ambiguous := np.flatnonzero(rows == AMBIGUOUS)):
            examples = dict.fromkeys(about.get(texts[place], NOTHING).name or texts[place] for place in ambiguous[:10])
            notes.append(
                f"{len(ambiguous):,} names are ambiguous, since several artists share them, "
                f"and stay unlabelled: {', '.join(examples)}."
            )
        return rows, notes
