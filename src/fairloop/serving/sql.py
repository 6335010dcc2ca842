"""A rule as a query, for those who re-rank in a warehouse."""

from collections.abc import Sequence
from typing import NamedTuple

from fairloop.core.errors import FairloopError
from fairloop.core.groups import PROMOTED, UNLABELLED
from fairloop.data.catalogue import canonical, is_gendered
from fairloop.data.labels import CROSS
from fairloop.strategies.rules import Balanced, Keep, Minimums, Offsets, Quota, Rule, Shift


class Tables(NamedTuple):
    recs: str
    labels: str
    attribute: str  # the labels' column of groups
    artist: str  # and that of artists


def _text(value: str) -> str:
    return "'" + value.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def _name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _double(value: float) -> str:
    """As text, since a bare literal is a decimal, and rounds."""
    return f"'{value!r}'::DOUBLE"


def _is_among(names: Sequence[str], attribute: str) -> str:
    gendered = is_gendered(attribute)
    wanted = ", ".join(f"lower({_text(canonical(name, gendered))})" for name in names)
    if "," in attribute:
        return f"list_has_any(list_append(string_split(label, {_text(CROSS)}), label), [{wanted}])"
    return f"label IN ({wanted})"


def query(rule: Rule, tables: Tables, promote: Sequence[str], max_per_artist: int | None) -> str:
    """`kind` numbers the groups that the rule lifts, and then all other labelled ones; the unlabelled have none."""
    names, attribute = rule.lifts() or (PROMOTED,), tables.attribute
    promoted = _is_among(promote, attribute)
    apart = _is_among([UNLABELLED, "", *["mixed"] * (is_gendered(attribute))], attribute)
    tests = (promoted if name == PROMOTED else _is_among([name], attribute) for name in names)
    kinds = " ".join(f"WHEN {test} THEN {kind}" for kind, test in enumerate(tests))
    shape = rule.shape if isinstance(rule, Offsets) else None
    artist = f", {_name(tables.artist)}::VARCHAR AS artist" if shape or max_per_artist else ""
    recs, labels = (".".join(map(_name, table.split("."))) for table in (tables.recs, tables.labels))
    kept = ""
    if max_per_artist:
        kept = (
            '\n    QUALIFY artist IS NULL OR row_number() OVER (PARTITION BY "user", artist ORDER BY rank) <= '
            f"{max_per_artist}"
        )
    score = "score::DOUBLE" if isinstance(rule, Offsets) and rule.by_score else "NULL::DOUBLE"
    return f"""WITH known AS (
    SELECT item, lower({_name(attribute)}) AS label{artist} FROM {labels}
), kept AS (
    SELECT "user", item, rank, {score} AS score, known.* EXCLUDE (item)
    FROM {recs} LEFT JOIN known USING (item){kept}
), tagged AS (
    SELECT * REPLACE (row_number() OVER (PARTITION BY "user" ORDER BY rank) AS rank),
        CASE WHEN label IS NULL OR ({apart} AND NOT {promoted}) THEN NULL {kinds} ELSE {len(names)} END AS kind
    FROM kept
), counted AS (
    SELECT *,
        row_number() OVER (PARTITION BY "user" ORDER BY rank) AS old_place,
        row_number() OVER (PARTITION BY "user", kind ORDER BY rank) AS nth
    FROM tagged WHERE kind IS NOT NULL
), placed AS (
    {_placed(rule)}
)
SELECT moved."user", moved.item, slot.rank
FROM placed AS moved JOIN placed AS slot ON slot."user" = moved."user" AND slot.old_place = moved.new_place
UNION ALL
SELECT "user", item, rank FROM tagged WHERE kind IS NULL
"""


def _placed(rule: Rule) -> str:
    """The labelled items with their new places."""
    source = "counted"
    if isinstance(rule, Offsets):
        order, source = _by_offsets(rule)
    elif isinstance(rule, Keep):
        order = "rank"
    elif isinstance(rule, Shift):
        order = f"CASE kind WHEN 0 THEN {_double(rule.places)} ELSE 0 END - (old_place - 1) DESC, rank"
    else:  # the nth promoted item follows so many others
        order = f"CASE kind WHEN 0 THEN {_place_due(rule)} - nth + 0.5 ELSE nth END, rank"
    return f'SELECT *, row_number() OVER (PARTITION BY "user" ORDER BY {order}) AS new_place\n    FROM {source}'


def _place_due(rule: Rule) -> str:
    if isinstance(rule, Balanced):
        return "2 * nth - 1"
    if isinstance(rule, Minimums):
        return f"least(old_place, nullif(list_position({list(rule.minimums)}, nth), 0))"
    if isinstance(rule, Quota) and len(rule.shares) == 1:
        top, bottom = next(iter(rule.shares.values())).as_integer_ratio()
        return f"least(old_place, (nth::HUGEINT * {bottom} + {top} - 1) // {top})" if top else "old_place"
    raise FairloopError("calibrated, and quota for several groups, have no SQL. Use `rerank` or `Policy`.")


def _by_offsets(rule: Offsets) -> tuple[str, str]:
    """The order, and the table to take it from."""
    value, source = "score" if rule.by_score else "1 / log2(rank + 1)", "counted"
    if rule.shape:
        others = " ".join(f"WHEN {kind} THEN {_double(other)}" for kind, other in enumerate(rule.shape.others))
        artists = ", ".join(map(_text, rule.shape.artists))
        offsets = ", ".join(f"'{offset!r}'" for offset in rule.shape.artists.values())
        value = f"({value} + {_double(rule.unit)} * coalesce(own, CASE kind {others} END))"
        source += f" LEFT JOIN (\n        SELECT unnest([{artists}]::VARCHAR[]) AS artist,\n"
        source += f"            unnest([{offsets}]::DOUBLE[]) AS own\n    ) USING (artist)"
    cases = []
    for kind, one in enumerate(rule.offsets):
        if one.fraction < 1:
            prefix = _text(f"{rule.seed}:{one.group}:")
            digits = f'left(md5({prefix} || "user"), 13)'
            lucky = f"('0x' || {digits})::BIGINT / pow(16, 13) < {_double(one.fraction)}"
            cases.append(
                f"WHEN {kind} THEN CASE WHEN {lucky} THEN {_double(one.offset)} ELSE {_double(one.otherwise)} END"
            )
        else:
            cases.append(f"WHEN {kind} THEN {_double(one.offset)}")
    return f"\n        {value} + CASE kind {' '.join(cases)} ELSE 0 END DESC,\n        {value} DESC, rank\n    ", source
