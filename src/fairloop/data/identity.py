"""One id for each artist, whichever way the rows and the inputs spell them."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from fairloop.core.names import POINT_ZERO, folded
from fairloop.data.keys import BY_NAME, distinct_rows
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


NOTHING = About()


class Identities:
    """Rows with an id and rows with only a name are one artist, where the name has only one id.

        read as       name    becomes   with `by_name`
        m1            Ada     m1        Ada
        name:Ada      Ada     m1        Ada
        m2, m3        Nova    m2, m3    m2, m3
        name:Nova     Nova    as read   Nova, who is joined to no label

    `by_name` is for files whose `artist` column holds the names, so that those stay the ids.
    """

    def __init__(self, mentioned: Sequence[pa.Table], by_name: bool) -> None:
        self.about: dict[str, About] = {}
        self._final: dict[str, str] = {}
        self.merged = 0  # names that took an id
        if not mentioned:
            return
        rows = distinct_rows(pa.concat_tables(mentioned))
        numbered = pc.and_(
            pc.invert(pc.starts_with(rows["artist"], BY_NAME)), pc.not_equal(rows["artist"], rows["name"])
        )
        bearers = _Bearers(rows.filter(pc.and_(numbered, pc.not_equal(rows["name"], ""))))
        stated = {field: pc.if_else(pc.equal(rows[field], ""), None, rows[field]) for field in ("name", "mbid")}
        least = pa.table({"artist": rows["artist"], **stated}).group_by("artist", use_threads=False)
        least = least.aggregate([("name", "min"), ("mbid", "min")])
        artists, names, mbids = (least[field].fill_null("").to_pylist() for field in ("artist", "name_min", "mbid_min"))
        known = dict(
            zip(artists, map(About, names, mbids, map(bearers.shared.__contains__, names), strict=True), strict=True)
        )
        for artist, about in known.items():
            same = artist
            if artist.startswith(BY_NAME) and (others := bearers.of(about.name)):
                same = others[0] if len(others) == 1 else artist
                about = known[same] if len(others) == 1 else about._replace(namesake=True)
                self.merged += len(others) == 1
            if by_name and about.name and (same.startswith(BY_NAME) or (same == about.mbid and not about.namesake)):
                same = about.name
            self.about[same] = about
            if same != artist:
                self._final[artist] = same

    def final(self, ids: pa.Array) -> pa.Array:
        return _renamed(ids, self._final)


class _Bearers:
    """The ids that go by each name."""

    def __init__(self, rows: pa.Table) -> None:
        self._rows = distinct_rows(rows.select(["name", "artist"]))
        counts = pc.value_counts(self._rows["name"])
        self.shared = set(counts.field("values").filter(pc.greater(counts.field("counts"), 1)).to_pylist())

    @cached_property
    def _by_folded(self) -> dict[str, list[tuple[str, str]]]:
        alike = defaultdict(list)
        for name, artist in zip(self._rows["name"].to_pylist(), self._rows["artist"].to_pylist(), strict=True):
            alike[folded(name)].append((name, artist))
        return alike

    def of(self, name: str) -> list[str]:
        """Those of just this spelling, or else of any."""
        alike = self._by_folded.get(folded(name), [])
        return [artist for row_of_artist, artist in alike if row_of_artist == name] or list(
            {artist for _, artist in alike}
        )


def _renamed(ids: pa.Array, names: dict[str, str]) -> pa.Array:
    if not names:
        return ids
    places = pc.index_in(ids, value_set=pa.array(list(names), pa.string()))
    return pc.coalesce(pa.array(list(names.values()), pa.string()).take(places), ids)


def aligned(inputs: Sequence[pa.Array]) -> tuple[list[pa.Array], int]:
    """Several inputs' names in the spelling of the last, where each has just one like it; and how many changed."""
    result, changed = list(inputs), 0
    for place in reversed(range(len(inputs) - 1)):
        ids_of_input, later = inputs[place], pc.unique(pa.concat_arrays(result[place + 1 :]))
        strangers = ids_of_input.filter(pc.invert(pc.is_in(ids_of_input, value_set=later))).to_pylist()
        alike = defaultdict(list)
        for name in later.filter(pc.invert(pc.is_in(later, value_set=ids_of_input))).to_pylist() if strangers else ():
            alike[folded(name)].append(name)
        spelled = {name: same[0] for name in strangers if len(same := alike.get(folded(name), [])) == 1}
        result[place], changed = _renamed(ids_of_input, spelled), changed + len(spelled)
    return result, changed
