"""Fitting `spread`: the goals of `target`, with the gain shared among more artists.

Each labelled artist gets an offset that is larger the less exposure the artist ends up with: the gradient of a
concave welfare (Do et al., 2021). The multipliers are then found again on top, so the goals are met just as exactly.

The artists' offsets are multiples of the multipliers that `target` needs. So they follow the scale of the scores, and
vanish where a goal is already met.
"""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import entr

from fairloop.exposure import exposure
from fairloop.goals.bounds import Bounds
from fairloop.strategies.context import Context
from fairloop.strategies.offered import Lined, Offered
from fairloop.strategies.offsets.rule import Offsets
from fairloop.strategies.offsets.shape import LIFTED, OTHER, Shape, Table, sides
from fairloop.strategies.offsets.target import fit_target, solved
from fairloop.strategies.reranking import Reranking

STRENGTH = 0.3
_STEPS = 8
_SLACK = 6  # of the windows, while the shape is sought
# Picked on three real data sets, for the most breadth at a loss of accuracy.
_GAIN = 1.8
_FLOOR = 0.02  # of a side's mean exposure; it bounds the offset of an artist who has none, and rises with S
_OTHERS = 0.75  # just enough that the other side keeps its small artists


def fit_spread(offered: Offered, bounds: Bounds, strength: float) -> Offsets:
    target = fit_target(offered, bounds)
    if not strength:
        return target

    def fit() -> Offsets:
        rule = _ShapeSearch(offered.sample, target, strength).best()
        return solved(offered, rule) if any(rule.shape_sizes) else rule

    return offered.once(("spread", bounds.key, strength), fit)


def with_shape(target: Offsets, shape: Shape) -> Offsets:
    """A bound that is out of reach has no multiplier to go by, and gets no artists' offsets."""
    sizes = np.array(target.multipliers[: len(target.bounds.bounds)])
    sizes[list(target.strained)] = 0
    return target.model_copy(update={"shape": shape, "shape_sizes": tuple(sizes.tolist())})


class _Draft(Shape):
    """A step of the search. It knows its artists by number, since spelling out their ids takes longer than a step.

    Its `exposure` stays empty, so only its `table` may be used until it is `finished`.
    """

    artists: Any
    amounts: Any  # of their exposure
    catalogue: Any

    @cached_property
    def _table(self) -> Table:
        return self.table_of(self.artists, self.amounts, self.catalogue)

    def table(self, context: Context) -> Table:
        return self._table

    def finished(self) -> Shape:
        ids = self.catalogue.artists.ids.ids.take(self.artists).to_pylist()
        fields = {name: getattr(self, name) for name in Shape.model_fields}
        return Shape(**fields | {"exposure": dict(zip(ids, self.amounts.tolist(), strict=True))})


class _ShapeSearch:
    """On a sample of the lists. Arrays are by the catalogue's artists."""

    def __init__(self, sample: Offered, target: Offsets, strength: float) -> None:
        self._sample, self._target, self._strength = sample, target, strength
        key = "sides", sample.context.kinds(target.bounds.goals), *(goal.floor for goal in target.bounds.goals)
        # Goals by sides by artists: whether an artist is a candidate on that side.
        self._on_side = sample.once(key, lambda: np.any(sample.map(partial(_artists_by_side, target)), axis=0))

    def best(self) -> Offsets:
        """Start from the lists of `target`. The exposure is averaged over the steps, or it would swing for ever."""
        mean = first = last = self._exposure(self._target, self._sample.lined_up(self._target))
        rule = with_shape(self._target, draft := self._draft(mean, _GAIN))
        if any(rule.shape_sizes):
            for step in range(_STEPS):
                shaped_by = mean
                rule, last = self._tried(rule, draft := self._draft(mean, _GAIN))
                mean = mean + (last - mean) * 2 / (step + 3)
            # Where all lists are alike, they all turn to the same few artists at once, and less is more.
            for part in 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32, 0:
                if self._breadth(last, rule) >= self._breadth(first, rule):
                    break
                rule, last = self._tried(rule, draft := self._draft(shaped_by, part * _GAIN))
        return rule.model_copy(update={"shape": draft.finished()})

    def _tried(self, rule: Offsets, shape: Shape) -> tuple[Offsets, np.ndarray]:
        """The rule that meets the goals with this shape, and the exposure that it gives."""
        rule = rule.model_copy(update={"shape": shape})
        parts = self._sample.lined_up(rule)
        rule = solved(self._sample, rule, _SLACK, parts=parts)
        return rule, self._exposure(rule, parts)

    def _exposure(self, rule: Offsets, parts: Sequence[Lined]) -> np.ndarray:
        """In millionths of all."""
        blocks = (Reranking(self._sample.lists.read(number), self._sample.context) for number in range(len(parts)))
        by_artist = np.sum([_artists_exposure(rule, *pair) for pair in zip(parts, blocks, strict=True)], axis=0)
        return 1e6 * by_artist / (by_artist.sum() or 1)

    def _draft(self, by_artist: np.ndarray, gain: float) -> _Draft:
        means = self._on_side @ by_artist / np.maximum(1, self._on_side.sum(axis=2))
        exposed = np.flatnonzero(by_artist.round(3) * self._on_side.any(axis=(0, 1)))
        return _Draft(
            strength=self._strength,
            gain=gain,
            floor=max(_FLOOR, _FLOOR ** (STRENGTH / self._strength)),
            others=(_OTHERS * self._strength,) * len(means),
            means=np.where(means > 0, means, 1).tolist(),
            exposure={},
            artists=exposed,
            amounts=by_artist[exposed].round(3),
            catalogue=self._sample.context.catalogue,
        )

    def _breadth(self, by_artist: np.ndarray, rule: Offsets) -> float:
        """The entropy of the exposure over the artists whom a goal lifts."""
        goals = [bound.goal for bound, size in zip(rule.bounds.bounds, rule.shape_sizes, strict=True) if size]
        lifted = by_artist[self._on_side[goals, LIFTED].any(axis=0)]
        return float(entr(lifted / (lifted.sum() or 1)).sum())


def _artists_of(items: np.ndarray, lists: Reranking) -> np.ndarray:
    """-1 where there is none, and for the negative numbers that are no item."""
    context = lists.context
    artists = context.once("artists", lambda: np.append(context.catalogue.first_artists, [-1, -1]).astype(np.int32))
    return artists.take(items)


def _artists_by_side(rule: Offsets, lists: Reranking) -> np.ndarray:
    """Among the candidates that could come into a list."""
    block, context = lists.block, lists.context
    terms, contenders = context.terms(rule.bounds), rule.contenders(lists, block.length)
    rows, columns = contenders.candidates()
    artists, kinds = (
        _artists_of(block.items[rows, columns], lists),
        terms.kinds_of(block.items, block.cells)[rows, columns],
    )
    occurs = np.zeros((terms.kinds.count, len(context.catalogue.artists.ids) + 1), bool)
    occurs[kinds, artists] = True
    return np.stack([(sides(terms) == side) @ occurs[:, :-1] for side in (LIFTED, OTHER)], axis=1)


def _artists_exposure(rule: Offsets, part: Lined, lists: Reranking) -> np.ndarray:
    context = lists.context
    items = np.take_along_axis(lists.block.items, rule.order_of(part.contenders, lists), 1)
    return exposure(
        _artists_of(items, lists),
        context.place_weights.of_lists(lists.block.cells, items.shape[1]),
        len(context.catalogue.artists.ids),
    )
