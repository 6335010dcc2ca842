"""The rule of `target` and `spread`: add an offset to every score, and sort."""

from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from fairloop.core.errors import FairloopError
from fairloop.goals.bounds import Bounds
from fairloop.strategies.context import Context
from fairloop.strategies.offsets.contenders import Contenders
from fairloop.strategies.offsets.multipliers import Multipliers, held_attributes, tie_numbers
from fairloop.strategies.offsets.shape import Shape
from fairloop.strategies.reranking import Reordered, Reranking
from fairloop.strategies.rules import Rule

TIES = "ties"  # what the listeners' hashes are for


class ScoredRule(Rule):
    """A rule that adds offsets, which are in the units of the scores that it was fitted on."""

    by_score: bool
    """False where the offsets are added to rank weights."""
    seed: int

    def check_scores(self, scored: bool) -> None:
        if self.by_score and not scored:
            raise FairloopError(
                "The policy was fitted on scores, and these lists have none that follow their order. "
                "Give scores, or fit again."
            )


class Offsets(ScoredRule):
    kind: Literal["goals"] = "goals"
    bounds: Bounds
    multipliers: tuple[float, ...]
    """Laid out as `Multipliers` says."""
    units: tuple[PositiveFloat, ...]
    """For each surface, the usual range of a list's scores."""
    tie_spreads: tuple[NonNegativeFloat, ...] = ()
    """Where lists tie, each listener's multipliers are lower by up to these, so that they do not all turn at once."""
    strained: tuple[int, ...] = ()
    """The bounds whose multipliers have grown past all scores, as where they cannot be met."""
    unheld: NonNegativeFloat = 0
    """The largest part of itself by which the unlabelled items' exposure moved, when it was fitted."""
    missing: tuple[float, ...] = ()
    """For each bound, the share of its lists' exposure whose label was missing then."""
    shape: Shape | None = None
    """The artists' own offsets, under `spread`."""
    shape_sizes: tuple[float, ...] = Field(default=())
    """For each bound, what those are multiples of: the multiplier that `target` needs there."""

    @model_validator(mode="after")
    def _fit_the_bounds(self) -> Offsets:
        bounds, surfaces = len(self.bounds.bounds), len(self.bounds.surfaces)
        holds = surfaces * (1 + max(held_attributes(self.bounds)))
        shaped = (bounds, len(self.bounds.goals)) if self.shape else (0, 0)
        sizes = (
            len(self.multipliers),
            len(self.units),
            len(self.shape_sizes),
            len(self.shape.means) if self.shape else 0,
        )
        if sizes != (bounds + holds, surfaces, *shaped) or len(self.tie_spreads) not in (0, bounds + holds):
            raise ValueError("the multipliers, the units and the shape do not fit the bounds")
        if len(self.missing) not in (0, bounds):
            raise ValueError("missing needs a share for each bound")
        return self

    def lifts(self) -> tuple[str, ...]:
        return ()

    def acts(self) -> list[bool]:
        """For each bound, whether it changes any score."""
        sizes = self.shape_sizes or (0,) * len(self.bounds.bounds)
        return [bool(multiplier or size) for multiplier, size in zip(self.multipliers, sizes, strict=False)]

    def contenders(self, lists: Reranking, length: int) -> Contenders:
        """They do not depend on the multipliers."""
        self.check_scores(lists.block.scores is not None)
        block, terms = lists.block, lists.context.terms(self.bounds)

        def line_up() -> Contenders:
            kinds = lists.shared(terms.kinds, lambda: terms.kinds_of(block.items, block.cells))
            values, places = self.values(lists, kinds), lists.places(length)
            falling = not any(self.shape_sizes)
            contenders = Contenders.of(kinds, values, terms.kinds.count, places, block.length, block.pinned, falling)
            unserved = block.unserved(places)
            return contenders if unserved is None else contenders.without(unserved)

        return line_up() if any(self.shape_sizes) else lists.shared((terms.kinds, self.by_score, length), line_up)

    def values(self, lists: Reranking, kinds: np.ndarray) -> np.ndarray:
        """The candidates' scores, with any offsets of their artists."""
        scores, terms = lists.scores(self.by_score), lists.context.terms(self.bounds)
        if self.shape is None or not any(self.shape_sizes):
            return scores
        sizes = np.append(self.shape_sizes, 0)[terms.bound_of_scope[terms.scope_of_cell[lists.block.cells]]]
        return self.shape.added_to(scores, lists.block.items, kinds, sizes, terms, lists.context)

    def reorder(self, lists: Reranking, length: int) -> Reordered:
        return Reordered(self.order_of(self.contenders(lists, length), lists))

    def order_of(self, contenders: Contenders, lists: Reranking) -> np.ndarray:
        """Lists by places: the column of the contender that goes there."""
        layout, ties = layout_of(self.bounds, lists.context), None
        scopes = layout.terms.scope_of_cell[lists.block.cells]
        if self.tie_spreads:
            key = TIES, self.seed, layout.term_count
            numbers = lists.shared(key, lambda: tie_numbers(lists.hashes(self.seed, TIES), layout.term_count))
            ties = layout.tie_offsets(np.array(self.tie_spreads), scopes, numbers)
        return contenders.placed(*with_ties(layout.offsets_of_rule(self.multipliers), scopes, ties)).columns


def with_ties(offsets: np.ndarray, scopes: np.ndarray, ties: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """From the offsets of scopes by kinds, rows of offsets and each list's row."""
    return (
        (offsets, scopes) if ties is None else (offsets.take(scopes, 0) + ties, np.arange(len(scopes), dtype=np.int32))
    )


def layout_of(bounds: Bounds, context: Context) -> Multipliers:
    return context.of_cells(("multipliers", bounds.key), lambda: Multipliers(context.terms(bounds)))
