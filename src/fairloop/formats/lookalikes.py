"""Columns that no field took, but that look like the count or the score. None is passed over."""

from collections.abc import Collection, Mapping

import pyarrow as pa

from fairloop.core.errors import FairloopError
from fairloop.formats.batch import as_text
from fairloop.formats.columns import Shape, plain, words

_LIKE = {
    "plays": "count cnt plays played streams listens listened scrobbles repeat repeats times freq frequency weight "
    "rating label relevance rel score clicks interactions",
    "score": "score rating pred prediction predicted prob probability proba logit similarity sim affinity confidence "
    "weight relevance value est estimate distance dist",
    "rank": "rank rnk position pos place slot order",
}
_NOT_OF_THE_PAIR = {"id", "ms", "sec", "seconds", "duration", "at", "date", "time", "timestamp"}
_GRADES = ("label", "relevance", "rel", "rating")  # of a held-out item, where 0 is no hit


def suspects(shape: Shape, found: Collection[str], unused: Collection[str], named: Mapping[str, str]) -> dict[str, str]:
    """Each unused column whose name suggests a field that the input lacks, with that field."""
    fields = ("plays",) if shape.is_plays else ("score", "rank") if shape.role == "recs" else ()
    return {
        name: field
        for field in fields
        if field in shape.may and field not in found and named.get(field) != ""
        for name in unused
        if words(name) & set(_LIKE[field].split()) and not words(name) & _NOT_OF_THE_PAIR
    }


def settle(where: str, shape: Shape, suspected: Mapping[str, str], samples: Mapping[str, pa.Array]) -> dict[str, str]:
    """The field of a suspect whose values leave no doubt. Any other that holds numbers is refused."""
    values = {name: set(as_text(column[:1000]).to_pylist()) - {""} for name, column in samples.items()}
    numeric = [name for name in suspected if values.get(name) and all(map(_is_number, values[name]))]
    for name in numeric:
        flags = plain(name) == "label" and values[name] <= {"0", "1", "0.0", "1.0"}
        if suspected[name] == "plays" and (flags or (shape.role == "test" and plain(name) in _GRADES)):
            return {"plays": name}
    for name in numeric:
        raise refusal(where, name, suspected[name])
    return {}


def refusal(where: str, name: str, field: str) -> FairloopError:
    what, use = {
        "plays": ("count", f"--columns plays={name}"),
        "rank": ("rank", f"--columns rank={name}"),
        "score": ("score", f"--columns score={name} (or, if lower is better, rank={name},score= and --ranks order)"),
    }[field]
    return FairloopError(
        f"{where}: the column {name} looks like the {what}. If it is, add {use}; if not, add --columns {field}="
    )


def _is_number(text: str) -> bool:
    return text.strip(" +-.,0123456789eE") in ("", "inf", "nan") and text != "e"
