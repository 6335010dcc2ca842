"""Catching joins that would go wrong and look right."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.core.errors import FairloopError
from fairloop.core.vocabulary import index_in


def _loose(ids: pa.Array) -> pa.Array:
    if not pc.all(pc.string_is_ascii(ids)).as_py():
        ids = pc.utf8_normalize(ids, "NFKD")
    ids = pc.utf8_lower(pc.utf8_trim_whitespace(ids))
    if pc.any(pc.match_substring(ids, "  ")).as_py():
        ids = pc.replace_substring_regex(ids, " +", " ")
    if pc.any(pc.or_(pc.match_substring(ids, ".0"), pc.match_substring(ids, ",0"))).as_py():
        ids = pc.replace_substring_regex(ids, r"^(-?\d+)[.,]0+$", r"\1")
    return ids


def _near(these: pa.Array, those: pa.Array, zeros: bool) -> tuple[int, str, str] | None:
    """How many of these ids are among those but for their spelling, and one such pair."""
    if not len(these) or not len(those):
        return None
    a, b = (pc.utf8_ltrim(_loose(ids), "0") if zeros else _loose(ids) for ids in (these, those))
    places = np.asarray(pc.index_in(a, value_set=b).fill_null(-1))
    near = np.flatnonzero(places >= 0)
    return (len(near), these[near[0]].as_py(), those[places[near[0]]].as_py()) if len(near) else None


def check_join(what: str, these: pa.Array, here: str, those: pa.Array, there: str, may_differ: float = 0) -> list[str]:
    """Refuse two sets of ids that share none, or that miss each other only by their spelling.

    Where the nearly equal id has an exact partner too, they may really be two, and a note says so.
    Up to `may_differ` ids may all be new.
    """
    strangers = these.filter(pa.array(index_in(these, those) < 0))
    if not len(strangers):
        return []
    if near := _near(strangers, those.filter(pc.invert(pc.is_in(those, value_set=these))), zeros=False):
        raise FairloopError(
            f"The {what} {near[1]!r} in {here} is {near[2]!r} in {there}; {near[0]:,} ids differ only by "
            "letter case, spaces, Unicode form or .0. Ids must match exactly: write them the same way in both."
        )
    if len(strangers) == len(these) and len(these) > may_differ:
        raise FairloopError(
            f"No {what} in {here} (such as {these[0].as_py()!r}) matches one in {there} (such as "
            f"{those[0].as_py() if len(those) else ''!r}). Check that both use the same ids."
        )
    if near := _near(strangers, those, zeros=True):
        example = "" if what == "user" else f" ({near[1]!r} and {near[2]!r})"  # notes go into the run folder
        return [
            f"{near[0]:,} {what} ids in {here} differ from one in {there} only by letter case, spaces or "
            f"zeros{example}. They were kept apart."
        ]
    return []


def refuse_lists_as_text(items: pa.Array, here: str, known: Sequence[pa.Array]) -> None:
    """Where most ids are several of the `known` ones in a row, as in `m1,m2` or `['m1', 'm2']`."""
    with_separator = items.filter(pc.match_substring_regex(items, "[,;|]"))
    if not (known and len(with_separator) and 2 * len(with_separator) >= len(items)):
        return
    ids = pa.concat_arrays(known)
    cells = with_separator.filter(pc.invert(pc.is_in(with_separator, value_set=ids)))
    pieces = pc.split_pattern_regex(cells, r"\s*[,;|:=\[\](){}'\"]+\s*")
    matched = pc.and_(pc.is_in(pieces.flatten(), value_set=ids), pc.not_equal(pieces.flatten(), ""))
    lists = cells.filter(np.bincount(pc.list_parent_indices(pieces).filter(matched), minlength=len(cells)) > 1)
    if 2 * len(lists) >= len(items):
        raise FairloopError(
            f"The cells of {here} hold lists as text, such as {pc.min(lists).as_py()[:60]!r}. Give a row for each "
            "item, or save it as JSON lines or Parquet, which keep a list as a list."
        )


def refuse_levels(a: str, a_level: str | None, b: str, b_level: str | None) -> None:
    if a_level and b_level and a_level != b_level:
        raise FairloopError(
            f"{a} names {a_level}s and {b} names {b_level}s, so equal ids would be a coincidence. Give the "
            "map from tracks to artists with --items FILE, and choose what to recommend with --level."
        )
