"""One id for each artist, whichever way the rows and the inputs spell them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from fairloop.core.names import POINT_ZERO, folded, is_mbid
from fairloop.data.keys import BY_NAME
from fairloop.formats.batch import matches


def whole(ids: pa.Array) -> pa.Array:
    """An input whose ids all end in .0 held them as floats."""
    written = ids.filter(pc.not_equal(ids, "")) if len(ids) and ids[0].as_py()[-2:] in ("", ".0") else None
    if written is None or not matches(written, POINT_ZERO).all():
        return ids
    return pc.replace_substring_regex(ids, POINT_ZERO, r"\1")


class About(NamedTuple):
    name: str = ""
    mbid: str = ""
    namesake: bool = False  # artists with several ids have this name


class Identities:
    """Rows with an id and rows with only a name are one artist, where the name has only one id.

        read as       name    becomes   with `by_name`
        m1            Ada     m1        Ada
        name:Ada      Ada     m1        Ada
        m2, m3        Nova    m2, m3    m2, m3
        name:Nova     Nova    as read   Nova, who is joined to no label

    `by_name` is for files whose `artist` column holds the names, so that those stay the ids.
    """

    def __init__(self, mentioned: Iterable[tuple[str, str, str]], by_name: bool) -> None:
        first: dict[str, tuple[str, str]] = {}  # the least name of each id as read, and its MusicBrainz id
        exact: dict[str, set[str]] = defaultdict(set)  # the ids that bear a name
        loose: dict[str, set[str]] = defaultdict(set)
        for artist, name, mbid in sorted(mentioned, key=lambda row: (not row[1], row[1], not row[2], row[2])):
            mbid = mbid or (artist if is_mbid(artist) else "")
            first[artist] = (first[artist][0], first[artist][1] or mbid) if artist in first else (name, mbid)
            if name and artist not in (name, BY_NAME + name):
                exact[name].add(artist)
                loose[folded(name)].add(artist)
        self.about: dict[str, About] = {}
        self._final: dict[str, str] = {}
        self.merged = 0  # names that took an id
        for artist, (name, mbid) in first.items():
            same = artist
            bearers = exact.get(name) or loose.get(folded(name), set())
            if artist.startswith(BY_NAME) and len(bearers) == 1:
                [same] = bearers
                (name, mbid), self.merged = first[same], self.merged + 1
            named = same.startswith(BY_NAME) or (same == mbid and len(exact[name]) == 1)
            final = name if by_name and named else same
            self.about[final] = About(name, mbid, len(bearers) > 1)
            if final != artist:
                self._final[artist] = final

    def final(self, ids: pa.Array) -> pa.Array:
        return _renamed(ids, self._final)


def _renamed(ids: pa.Array, names: dict[str, str]) -> pa.Array:
    if not names:
        return ids
    places = pc.index_in(ids, value_set=pa.array(list(names), pa.string()))
    return pc.coalesce(pa.array(list(names.values()), pa.string()).take(places), ids)


def aligned(inputs: Sequence[pa.Array]) -> tuple[list[pa.Array], int]:
    """Several inputs' names in the spelling of the last, where each has just one like it; and how many changed."""
    result, changed = list(inputs), 0
    for place in reversed(range(len(inputs) - 1)):
        own, later = inputs[place], pc.unique(pa.concat_arrays(result[place + 1 :]))
        strangers = own.filter(pc.invert(pc.is_in(own, value_set=later))).to_pylist()
        alike = defaultdict(list)
        for name in later.filter(pc.invert(pc.is_in(later, value_set=own))).to_pylist() if strangers else ():
            alike[folded(name)].append(name)
        spelled = {name: same[0] for name in strangers if len(same := alike.get(folded(name), [])) == 1}
        result[place], changed = _renamed(own, spelled), changed + len(spelled)
    return result, changed
