"""A policy as a table of offsets, which any serving engine can add to its scores."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from math import prod

import numpy as np
import pyarrow as pa

from fairloop.core.block import Block, ListIndex
from fairloop.core.errors import FairloopError
from fairloop.core.groups import SURFACE
from fairloop.core.limits import MAX_OFFSETS
from fairloop.data.dimensions import OTHERS, UNKNOWN
from fairloop.data.labels.lookup import ItemLookup
from fairloop.data.spellings import value_key
from fairloop.formats.columns import column_key
from fairloop.goals.bounds import Bounds
from fairloop.strategies.context import Context
from fairloop.strategies.offsets.rule import Offsets, layout_of
from fairloop.strategies.reranking import Reranking
from fairloop.strategies.rules import Rule


def offset_table(
    rules: Sequence[Rule], lookup: ItemLookup, context: Context, more_ids: Iterable[str] = ()
) -> Iterator[pa.Table]:
    """A piece for each combination of the columns that matter. Each has all items that the labels know.

    `rules` has one for all surfaces, or one for each.
    """
    fitted = [rule for rule in rules if isinstance(rule, Offsets)]
    if len(fitted) < len(rules):
        raise FairloopError("Only target and spread go by a table of offsets. If this is one of them, fit it again.")
    bounds = fitted[0].bounds
    ids = sorted({*lookup.ids(), *filter(lookup.knows, more_ids)})
    columns = {name: _values(name, bounds) for name in bounds.columns}
    if (rows := len(ids) * prod(map(len, columns.values()))) > MAX_OFFSETS:
        raise FairloopError(
            f"The table would have {rows:,} rows, past the limit of {MAX_OFFSETS:,}. Use Policy or the SQL."
        )
    if any(rule.tie_spreads for rule in fitted):
        logging.getLogger("fairloop").warning(
            "Many of these lists tie, so the policy gives each listener slightly different offsets. The table holds "
            "their middle, which may miss the goals. Policy and the SQL give the exact lists."
        )
    items, id_column = np.array([[lookup[text] for text in ids]], np.int32), pa.array(ids, pa.string())
    for values in product(*columns.values()):
        cell = dict(zip(map(column_key, columns), values, strict=True))
        rule = fitted[bounds.surface_of(cell) if len(fitted) > 1 else 0]
        offsets = _offsets(rule, items, replace(context, cells=[cell]))
        said = {name: pa.repeat(value, len(ids)) for name, value in zip(columns, values, strict=True)}
        yield pa.table({"item": id_column, **said, "offset": offsets + 0.0})


def _values(column: str, bounds: Bounds) -> list[str]:
    """Those that the goals tell apart; then that of a blank, and one that stands for all others."""
    values = bounds.values_named(column)
    if column == SURFACE and bounds.by_surface:
        return values
    named = {value_key(value): value for value in values}
    return [*sorted(named.values()), UNKNOWN, OTHERS]


def _offsets(rule: Offsets, items: np.ndarray, context: Context) -> np.ndarray:
    """As for one list of all items, whose scores are 0."""
    terms, cells = context.terms(rule.bounds), np.zeros(1, np.int32)
    kinds = terms.kinds_of(items, cells)
    block = Block(ListIndex.of(range(1)), [""], items, np.zeros(items.shape), items.size, cells)
    of_artists = rule.model_copy(update={"by_score": True}).values(Reranking(block, context), kinds)
    return (of_artists + layout_of(rule.bounds, context).offsets(np.array(rule.multipliers))[0, kinds])[0]
