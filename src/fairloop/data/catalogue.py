"""Joining items to their artists and labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_matrix, identity

from fairloop.core.dataset import Artists, Catalogue
from fairloop.core.errors import FairloopError
from fairloop.core.groups import UNLABELLED, Groups
from fairloop.core.limits import MAX_GROUPS
from fairloop.core.read_options import ReadOptions
from fairloop.core.vocabulary import Vocabulary
from fairloop.data.joins import check_join
from fairloop.data.labels import CROSS, Labels, gender_of
from fairloop.data.pairs import Pairs
from fairloop.formats.batch import flags
from fairloop.formats.columns import label_fields

MBID = "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
PROMOTED_GENDERS = ("female", "non-binary", "other")


def credits_of(items: Vocabulary, credits: Pairs, every: bool) -> tuple[Vocabulary, csr_matrix]:
    """The items' artists, and a matrix of items by artists that holds 1 for the first, 2 for the next..."""
    everybody = Vocabulary.of(credits.right)
    tracks, artists = items.index(credits.left)[credits.rows], everybody.index(credits.right)[credits.columns]
    assert credits.times is not None
    order = np.lexsort((artists, -credits.counts, credits.times, tracks))
    order = order[tracks[order] >= 0]
    places = 1 + np.arange(len(order)) - np.searchsorted(tracks[order], tracks[order])
    order, places = (order, places) if every else (order[places == 1], places[places == 1])
    matrix = csr_matrix((places, (tracks[order], artists[order])), shape=(len(items), len(everybody)))
    credited = matrix.getnnz(axis=0) > 0
    return everybody.keep(credited), matrix[:, credited]


class LabelJoin:
    """The labels of some ids, through one of the allowed key columns."""

    def __init__(self, labels: Labels, keys: Sequence[str], ids: Vocabulary, what: str, where: str) -> None:
        self.key = self.best_key(labels, keys, ids)
        self.notes = check_join(what, ids.ids, where, pc.unique(labels.keys[self.key]), labels.reading.name)
        self._labels = labels
        place = ids.index(labels.keys[self.key])
        self.unused = int((place < 0).sum())
        has_label = np.array([bool(name) for name in labels.names])[labels.codes]
        rows = np.flatnonzero(place >= 0)
        rows = rows[np.lexsort((-rows, has_label[rows]))]  # of an id's rows, the first labelled one wins
        self.rows = np.full(len(ids), -1)
        self.rows[place[rows]] = rows
        self.codes = np.where(self.rows >= 0, labels.codes[self.rows], -1)
        differing = rows[labels.codes[rows] != self.codes[place[rows]]]
        if self.key == "name" and len(differing):
            ambiguous = np.unique(place[differing])
            self.codes[ambiguous] = self.rows[ambiguous] = -1
            examples = ", ".join(ids.ids.take(ambiguous[:10]).to_pylist())
            self.notes.append(
                f"{len(ambiguous):,} names are ambiguous, since artists with different labels share them, "
                f"and stay unlabelled: {examples}."
            )
        elif len(conflicts := differing[has_label[differing]]):
            row = conflicts.min()
            first = self.rows[place[row]]
            labels.rows.fail(
                row,
                f"{ids.ids[place[row]].as_py()!r} is {labels.names[labels.codes[row]]} here and "
                f"{labels.names[labels.codes[first]]} in line {labels.rows.lines[first]}. Keep one label.",
            )

    @staticmethod
    def best_key(labels: Labels, keys: Sequence[str], ids: Vocabulary) -> str:
        """The first that matches more than by accident. A later one, such as row numbers, may well match more."""
        matches = {key: pc.is_in(ids.ids, value_set=labels.keys[key]).true_count for key in keys}
        return next(key for key in keys if 20 * matches[key] >= max(matches.values()))

    def column(self, key: str) -> pa.Array | None:
        column = self._labels.keys.get(key)
        return None if column is None else column.take(pa.array(self.rows, mask=self.rows < 0))


def make_groups(names: Sequence[str], codes: np.ndarray, options: ReadOptions) -> Groups:
    """Number the groups that occur. `codes` index `names`; -1, like the name "", is unlabelled."""
    present = sorted({names[code] for code in np.unique(codes[codes >= 0])} - {""})
    attribute = ",".join(field.removeprefix("=") for field in label_fields(options))
    if len(present) > MAX_GROUPS:
        raise FairloopError(f"{attribute} has {len(present):,} groups, past the limit of {MAX_GROUPS}. Merge some.")
    gendered = "gender" in label_fields(options)
    if not options.promote and not gendered:
        raise FairloopError(f"Say which {attribute} to lift with --promote, among {', '.join(present[:20])}.")
    promote = tuple(canonical(name, gendered) for name in options.promote) or PROMOTED_GENDERS
    for given, name in zip(options.promote, promote, strict=False):
        if not any(belongs(group, name, attribute) for group in names) and name not in PROMOTED_GENDERS:
            raise FairloopError(f"--promote {given}: the labels have no such group, only {', '.join(present[:20])}.")
    promoted = np.array([any(belongs(group, name, attribute) for name in promote) for group in present] + [False])
    mixed = np.array([gendered and belongs(group, "mixed", attribute) for group in present] + [True])
    number = {name: code for code, name in enumerate(present)}
    recode = np.array([number.get(name, len(present)) for name in [*names, ""]], np.int16)
    return Groups(attribute, (*present, UNLABELLED), recode[codes], promoted | ~mixed, promoted, promote)


def canonical(name: str, gendered: bool) -> str:
    """A group as a user typed it, in the spelling of the labels."""
    return CROSS.join(gender_of(part) or part for part in name.split(CROSS)) if gendered else name


def belongs(group: str, name: str, attribute: str) -> bool:
    """Of two crossed attributes, `female` names female/US and female/SE alike."""
    parts = group.split(CROSS) if "," in attribute else []
    return name.casefold() in (text.casefold() for text in (group, *parts))


def make_catalogue(
    items: Vocabulary,
    level: str,
    credited: tuple[Vocabulary, csr_matrix] | None,
    join: LabelJoin | None,
    label_names: Sequence[str],
    by_artist: bool,
    names: pa.Table | None,
    options: ReadOptions,
) -> Catalogue:
    """`join` labels the artists if `by_artist`, and otherwise the items."""
    artists, credits = credited or (items, identity(len(items), int, "csr"))
    of_artists = by_artist or credited is None
    codes = join.codes if join else np.full(len(artists if of_artists else items), -1)
    groups = make_groups(label_names, codes, options)
    unlabelled = len(groups.names) - 1
    pairs = credits.tocoo()
    if of_artists:
        artist_codes, item_codes = groups.codes, np.full(len(items), unlabelled, np.int16)
        # Written last, and so kept: the first promoted artist, or else the first artist.
        order = np.lexsort((-pairs.data, groups.item_promoted[pairs.col]))
        item_codes[pairs.row[order]] = artist_codes[pairs.col[order]]
    else:
        item_codes, artist_codes = groups.codes, np.full(len(artists), unlabelled, np.int16)
        first = pairs.data == 1
        artist_codes[pairs.col[first]] = item_codes[pairs.row[first]]
        artist_codes[pairs.col[first][artist_codes[pairs.col[first]] != item_codes[pairs.row[first]]]] = unlabelled
    nothing = pa.repeat("", len(artists))
    own_mbids = pc.if_else(pa.array(flags(pc.match_substring_regex(artists.ids, MBID))), artists.ids, None)
    known = {key: join.column(key) if join and of_artists else None for key in ("name", "mbid")}
    played = names["name"].take(pc.index_in(artists.ids, names["artist"])).combine_chunks() if names else None
    return Catalogue(
        items,
        "track" if level == "track" else "artist",
        replace(groups, codes=item_codes),
        Artists(
            artists, _first(known["name"], played, nothing), _first(own_mbids, known["mbid"], nothing), artist_codes
        ),
        credits.sign().astype(np.float64),
        credited is not None,
    )


def _first(*columns: pa.Array | None) -> pa.Array:
    return pc.coalesce(*(column for column in columns if column is not None))
