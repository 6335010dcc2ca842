"""The rule of `target` and `spread` in policies of formats 1 and 2. It is only ever applied as stored."""

from functools import cached_property
from typing import Annotated, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from fairloop.core.config.options import Options
from fairloop.goals.bounds import Bounds
from fairloop.goals.goal import Goal
from fairloop.strategies.context import Context
from fairloop.strategies.offsets.contenders import Contenders
from fairloop.strategies.offsets.rule import ScoredRule
from fairloop.strategies.reranking import Reordered, Reranking


class GroupOffset(Options):
    group: str
    offset: float = Field(ge=0)
    fraction: float = Field(1.0, ge=0, le=1)
    """The listeners whose hash is below this get `offset`."""
    otherwise: float = Field(0.0, ge=0)
    """The offset of the others."""


class ArtistOffsets(Options):
    """In multiples of the rule's `unit`."""

    strength: float = Field(gt=0)
    artists: dict[str, float]
    others: tuple[float, ...]
    """For an artist who is not named: by the rule's groups, and last for all other labelled ones."""


class FormerOffsets(ScoredRule):
    """Sort the labelled items by score, plus any offset of the artist, plus that of the group. The others stay."""

    kind: Literal["offsets"] = "offsets"
    offsets: tuple[GroupOffset, ...] = Field(min_length=1)
    unit: float = Field(0.0, ge=0)
    shape: ArtistOffsets | None = None
    goal: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(default_factory=dict)
    """Each group's least exposure. A policy of format 1 knows it only from its strategy's name."""

    @model_validator(mode="after")
    def _fit_the_groups(self) -> FormerOffsets:
        if self.shape and len(self.shape.others) != len(self.offsets) + 1:
            raise ValueError("shape.others needs one number for each group, and one more")
        if self.goal and set(self.goal) != set(self.lifts()):
            raise ValueError("the goal must name the groups that the offsets lift")
        return self

    @cached_property
    def bounds(self) -> Bounds:
        return Bounds.on_all_lists([Goal.floor_of(group, self.goal[group]) for group in self.lifts()])

    def lifts(self) -> tuple[str, ...]:
        return tuple(offset.group for offset in self.offsets)

    def acts(self) -> list[bool]:
        """For each group, whether its goal changes any score."""
        return [bool(group.offset or self.unit) for group in self.offsets]

    def at_most(self, number: int) -> FormerOffsets:
        """With all candidates of one group first."""
        offsets = (
            GroupOffset(group=group, offset=1e300 * (place == number)) for place, group in enumerate(self.lifts())
        )
        return FormerOffsets(offsets=tuple(offsets), by_score=self.by_score, seed=self.seed)

    def _by_item(self, shape: ArtistOffsets, context: Context) -> np.ndarray:
        artists = context.catalogue.artists.ids
        rows = artists.index(pa.array(list(shape.artists), pa.string()))
        named = np.full(len(artists) + 1, np.nan)  # the last is for a track without an artist
        named[rows[rows >= 0]] = np.array(list(shape.artists.values()))[rows >= 0]
        named, classes = named[context.catalogue.first_artists], context.classes(self.lifts())[context.groups.codes]
        return self.unit * np.where(np.isnan(named), np.array(shape.others)[classes], named)

    def reorder(self, lists: Reranking, length: int) -> Reordered:
        self.check_scores(lists.block.scores is not None)
        block, context, values, shape = lists.block, lists.context, lists.scores(self.by_score), self.shape
        if shape:
            by_item = context.once(("former shape", self.offsets, self.unit), lambda: self._by_item(shape, context))
            values = values + by_item.take(block.items, mode="clip")
        offsets = np.tile([*(group.offset for group in self.offsets), 0.0], (len(block.items), 1))
        for number, group in enumerate(self.offsets):
            if group.fraction < 1:
                offsets[lists.hashes(self.seed, group.group) >= group.fraction, number] = group.otherwise
        classes = context.item_classes(self.lifts()).take(block.items)
        contenders = Contenders.of(classes, values, offsets.shape[1], lists.places(length), block.length)
        return Reordered(contenders.placed(offsets, np.arange(len(offsets), dtype=np.int32)).columns)
