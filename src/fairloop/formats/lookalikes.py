"""Columns that no field took, but that look like the count or the score. None is passed over."""

from collections.abc import Callable, Collection, Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from fairloop.core.errors import FairloopError
from fairloop.formats.batch import blank, matches
from fairloop.formats.columns import Shape, plain, words

_LIKE = {
    "plays": "count cnt plays played streams listens listened scrobbles repeat repeats times freq frequency weight "
    "rating label relevance rel score clicks click clicked interactions",
    "score": "score rating pred prediction predicted prob probability proba logit similarity sim affinity confidence "
    "weight relevance value est estimate distance dist",
    "rank": "rank rnk position pos place slot order",
}
_NOT_OF_THE_PAIR = {"id", "ms", "sec", "seconds", "duration", "at", "date", "time", "timestamp"}
_NUMBER = r"^[ +\-.,\deE]*(\d|inf|nan)[ +\-.,\deE]*$"
_GRADES = ("label", "relevance", "rel", "rating")  # of a held-out item, where 0 is no hit


def suspects(
    shape: Shape, located: Collection[str], unused: Collection[str], named: Mapping[str, str]
) -> dict[str, str]:
    """Each unused column whose name suggests a field that the input lacks, with that field."""
    fields = ("plays",) if shape.is_plays else ("score", "rank") if shape.role == "recs" else ()
    return {
        name: field
        for field in fields
        if field in shape.may and field not in located and named.get(field) != ""
        for name in unused
        if words(name) & set(_LIKE[field].split()) and not words(name) & _NOT_OF_THE_PAIR
    }


def settle(
    where: str, shape: Shape, suspected: Mapping[str, str], scan: Callable[[str], Iterable[pa.Array]]
) -> dict[str, str]:
    """The field of a suspect whose values leave no doubt. Any other that holds only numbers is refused.

    `scan` gives a column of the whole input, piece by piece.
    """

    def only(pattern: str, name: str) -> bool:
        has_values = False
        for piece in scan(name):
            filled = ~blank(piece)
            if not matches(pc.unique(piece.filter(filled)).cast(pa.string()), pattern).all():
                return False
            has_values |= bool(filled.any())
        return has_values

    numeric = [name for name in suspected if only(_NUMBER, name)]
    for name in (name for name in numeric if suspected[name] == "plays"):
        if is_grade(shape, name) or (plain(name) == "label" and only(r"^[01](\.0)?$", name)):
            return {"plays": name}
    for name in numeric:
        raise refusal(where, name, suspected[name])
    return {}


def is_grade(shape: Shape, name: str) -> bool:
    return shape.role == "test" and plain(name) in _GRADES


def refusal(where: str, name: str, field: str) -> FairloopError:
    what, use = {
        "plays": ("count", f"--columns plays={name}"),
        "rank": ("rank", f"--columns rank={name}"),
        "score": ("score", f"--columns score={name} (or, if lower is better, rank={name},score= and --ranks order)"),
    }[field]
    return FairloopError(
        f"{where}: the column {name} looks like the {what}. If it is, add {use}; if not, add --columns {field}="
    )
