"""The catalogue: items, their artists and their groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_matrix, identity

from fairloop.core.config.read_options import ReadOptions
from fairloop.core.dataset import Artists, Catalogue, JoinKey
from fairloop.core.names import MBID, NOBODY
from fairloop.core.vocabulary import Vocabulary
from fairloop.data.identity import NOTHING, About
from fairloop.data.labels.grouping import make_groups
from fairloop.data.pairs import Pairs
from fairloop.formats.batch import blank, flags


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


@dataclass(frozen=True, eq=False)
class Joined:
    """The labels of the artists, or else of the items."""

    names: Sequence[str]
    codes: np.ndarray  # each one's place in `names`; negative without a label
    settled: np.ndarray  # whether it is known to have none
    of_artists: bool
    artist_names: Sequence[pa.Array] = ()  # of the artists, as each file gives them; the last file's first
    mbids: Sequence[pa.Array] = ()
    keys: tuple[JoinKey, ...] = ()
    not_found: np.ndarray | None = None  # of the artists


def make_catalogue(
    items: Vocabulary,
    level: str | None,
    credited: tuple[Vocabulary, csr_matrix] | None,
    joined: Joined | None,
    about: Mapping[str, About],
    options: ReadOptions,
) -> Catalogue:
    artists, credits = credited or (items, identity(len(items), int, "csr"))
    if joined:
        groups = make_groups(joined.names, joined.codes, options)
    else:
        groups = make_groups([], np.full(len(artists), -1), options)
    unlabelled = len(groups.names) - 1
    pairs = credits.tocoo()
    first = pairs.data == 1
    if not joined or joined.of_artists:
        artist_codes, item_labels = groups.codes, np.full(len(items), len(groups.labels) - 1)
        # Written last, and so kept: the first of the most promoted artists, or else the first artist.
        order = np.lexsort((-pairs.data, groups.item_shares(groups.promoted)[pairs.col]))
        item_labels[pairs.row[order]] = groups.label_codes[pairs.col[order]]
        groups = groups.with_labels(item_labels)
        item_codes = groups.codes
    else:
        item_codes, artist_codes = groups.codes, np.full(len(artists), unlabelled, np.int16)
        artist_codes[pairs.col[first]] = item_codes[pairs.row[first]]
        artist_codes[pairs.col[first][artist_codes[pairs.col[first]] != item_codes[pairs.row[first]]]] = unlabelled
    names, mbids = _names_and_mbids(artists.ids, joined, about)
    settled = joined.settled if joined else np.zeros(len(artists), bool)
    missing_items, missing_artists = item_codes == unlabelled, artist_codes == unlabelled
    if not joined or joined.of_artists:
        missing_artists &= ~(settled | _is_nobody(artists.ids) | _is_nobody(names) | _is_nobody(mbids))
        missing_items[pairs.row[first]] &= missing_artists[pairs.col[first]]
        missing_items[pairs.row[missing_artists[pairs.col]]] = True  # any guest could be the one who is promoted
        missing_items &= ~groups.item_promoted
    else:
        missing_items &= ~settled
        missing_artists &= np.bincount(pairs.col, missing_items[pairs.row], len(artists)) > 0
    return Catalogue(
        items,
        "track" if level == "track" else "artist",
        groups,
        Artists(
            artists,
            names,
            mbids,
            artist_codes,
            missing_artists,
            joined.not_found if joined and joined.not_found is not None else np.zeros(len(artists), bool),
        ),
        credits,
        credited is not None,
        missing_items,
        joined.keys if joined else (),
        level is not None,
    )


def _names_and_mbids(ids: pa.Array, joined: Joined | None, about: Mapping[str, About]) -> tuple[pa.Array, pa.Array]:
    own_mbids = pc.if_else(pc.match_substring_regex(ids, MBID), ids, None)
    mentioned = [about.get(artist, NOTHING) for artist in ids.to_pylist()] if about else None
    names = pa.array([mention.name for mention in mentioned]) if mentioned else None
    mbids = pa.array([mention.mbid for mention in mentioned]) if mentioned else None
    return (
        _first(len(ids), *(joined.artist_names if joined else ()), names),
        _first(len(ids), own_mbids, mbids, *(joined.mbids if joined else ())),
    )


def _is_nobody(texts: pa.Array) -> np.ndarray:
    return flags(pc.is_in(pc.ascii_lower(texts), value_set=pa.array(NOBODY)))


def _first(length: int, *columns: pa.Array | None) -> pa.Array:
    """Each row's first text that is not blank."""
    texts = pa.repeat("", length)
    for column in reversed([column for column in columns if column is not None]):
        texts = pc.if_else(pa.array(blank(column)), texts, column)
    return texts
