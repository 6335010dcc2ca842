"""What the templates beside this file need to know of a policy and of the user's tables."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import jinja2

from fairloop.core import block, names
from fairloop.core.dataset import JoinKey
from fairloop.core.errors import FairloopError
from fairloop.core.groups import PROMOTED, SURFACE
from fairloop.data import spellings
from fairloop.data.dimensions import OTHERS, UNKNOWN, is_period
from fairloop.data.labels import genders
from fairloop.data.labels import reading as labels
from fairloop.data.labels.grouping import canonical
from fairloop.formats.columns import column_key
from fairloop.goals.goal import Goal
from fairloop.goals.membership import is_further
from fairloop.serving.policy import SavedPolicy
from fairloop.serving.sql import words
from fairloop.strategies.offsets import multipliers
from fairloop.strategies.offsets.rule import TIES, ScoredRule
from fairloop.strategies.rules import Calibrated, Quota


class Tables(NamedTuple):
    recs: str
    labels: Sequence[str]
    items: str | None
    listeners: str | None


class _LabelFile(NamedTuple):
    table: str
    ids: list[str]  # columns, of which the first that it has names a row
    other_ids: list[str]  # those by which `rerank` might also find a row
    headings: dict[str, str]  # of its attributes, by `column_key`
    of_artists: bool  # whether it is joined to a track's artist
    needs_map: bool  # whether it was, when the policy was fitted, and no map is named now


class _Attribute(NamedTuple):
    label: str  # the query's column for it
    name: str
    columns: list[str]  # two, where they are crossed

    @property
    def gendered(self) -> bool:
        return "gender" in map(column_key, self.columns)

    def spelled(self, groups: Sequence[str]) -> list[str]:
        return [canonical(group, self.gendered) for group in groups]


def query(policy: SavedPolicy, tables: Tables) -> str:
    rule, bounds, attribute = policy.rule, policy.bounds, ",".join(policy.attribute)
    if isinstance(rule, Calibrated) or (isinstance(rule, Quota) and len(rule.shares) > 1):
        raise FairloopError("calibrated, and quota for several groups, have no SQL. Use `rerank` or `Policy`.")
    if policy.mixed != "apart":
        raise FairloopError(f"--mixed {policy.mixed} has no SQL. Use `rerank`, `Policy` or the table of offsets.")
    goals = bounds.goals if bounds else ()
    named = [value for goal in goals for values in goal.on.values() for value in values]
    if bounds and any(map(is_period, [*named, *(bound.segment or "" for bound in bounds.bounds)])):
        raise FairloopError("A goal that goes by dates has no SQL. Use `rerank`.")
    further = dict.fromkeys(str(goal.attribute) for goal in goals if is_further(goal, attribute))
    attributes = [_Attribute("label_0", attribute, list(policy.attribute))]
    attributes += [_Attribute(f"label_{number}", name, [name]) for number, name in enumerate(further, 1)]

    def attribute_of(goal: Goal) -> _Attribute:
        return attributes[1 + list(further).index(str(goal.attribute)) if is_further(goal, attribute) else 0]

    written = (
        _templates()
        .get_template("query.sql")
        .render(
            policy=policy,
            rule=rule,
            scored=isinstance(rule, ScoredRule),
            bounds=bounds,
            goals=goals,
            tables=tables,
            files=_label_files(policy, tables),
            attributes=attributes,
            attribute_of=attribute_of,
            columns=bounds.columns if bounds else [],
            same=lambda column: spellings.Spellings.of(column, policy.same).joined,
        )
    )
    return written.strip() + "\n"


def _label_files(policy: SavedPolicy, tables: Tables) -> list[_LabelFile]:
    stored = list(policy.keys) or [JoinKey(through_map=policy.through_map)]
    if len(tables.labels) == 1:  # which must then hold the columns of all files
        headings = {field: heading for key in reversed(stored) for field, heading in key.headings.items()}
        stored = [stored[0].model_copy(update={"headings": headings})]
    if len(tables.labels) != len(stored):
        raise FairloopError(
            f"The policy was fitted with {len(stored)} label files. Name a table for each, or one for all."
        )
    files = []
    for table, key in zip(tables.labels, stored, strict=True):
        field, needs_map = key.column or "item", key.through_map and not tables.items
        ids = (
            ["item", "track"]
            if needs_map
            else [key.headings.get(field, field), field, "artist" if key.through_map else "item"]
        )
        other_ids = [
            key.headings.get(field, field) for field in labels.KEYS if field in ("mbid", "name", *key.headings)
        ]
        headings = {column_key(field): heading for field, heading in key.headings.items()}
        files.append(_LabelFile(table, ids, other_ids, headings, key.through_map and not needs_map, needs_map))
    return files


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("fairloop.serving.sql")
    environment = jinja2.Environment(
        loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    quoting = words.text, words.texts, words.keys, words.name, words.table, words.double, words.doubles
    environment.filters |= {function.__name__: function for function in (*quoting, column_key)}
    typography = sorted(names.TYPOGRAPHY.items(), key=lambda pair: not pair[1])  # those that are dropped come last
    environment.globals |= {
        "block": block,
        "names": names,
        "labels": labels,
        "genders": genders,
        "spellings": spellings,
        "multipliers": multipliers,
    }
    environment.globals |= {
        "PROMOTED": PROMOTED,
        "SURFACE": SURFACE,
        "OTHERS": OTHERS,
        "UNKNOWN": UNKNOWN,
        "TIES": TIES,
    }
    environment.globals["TYPOGRAPHY"] = (
        "".join(chr(code) for code, _ in typography),
        "".join(str(plain) for _, plain in typography),
    )
    return environment
